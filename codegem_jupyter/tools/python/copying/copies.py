"""Packing the kernel's variables for another process.

Arrays are not copied here: pickle's protocol 5 lends their memory.
"""

import functools
import io
import linecache
import marshal
import pickle
import sys
import threading
from collections.abc import Mapping
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any

from codegem_jupyter.tools.python.copying import snapshots
from codegem_jupyter.tools.python.copying.cache import Cache, spare_memory
from codegem_jupyter.tools.python.copying.pickling import CellPickler
from codegem_jupyter.tools.python.script import Copies, make_immortal
from codegem_jupyter.variables.databases import DUCKDB, is_database
from codegem_jupyter.variables.kinds import is_a, library_of

# A pickled byte is held here, and unpickled into an object that is usually several times larger.
PICKLE_COST = 4
_DATABASE_LIBRARIES = {"sqlite3", "duckdb", "_duckdb", "psycopg", "psycopg2", "pymysql", "MySQLdb", "pyodbc"}


def pack(values: Mapping[str, object], cache: Cache, cancelled: threading.Event) -> Copies:
    """Copy what can be copied, and name the rest."""
    left_out: dict[str, str] = {}
    while not cancelled.is_set():
        packer = _Packer(spare_memory() + cache.size, cancelled)
        try:
            for name in [name for name in values if name not in left_out]:
                packer.add(name, values[name])
        except Exception as error:  # noqa: BLE001  # an object may refuse in any way it likes
            left_out[name] = str(error) or type(error).__name__  # the memo is spoilt, so begin again
        else:
            return replace(packer.copies, left_out=left_out | packer.copies.left_out)
    return Copies()


class _Packer(CellPickler):
    def __init__(self, room: int, cancelled: threading.Event) -> None:
        self.copies, self._name = Copies(), ""
        self._room, self._spent, self._cancelled = room, 0, cancelled
        super().__init__(self, protocol=5, buffer_callback=self._lend)

    def add(self, name: str, value: object) -> None:
        self._name = name
        self.dump(value)
        self.copies.names.append(name)

    def write(self, data: bytes) -> None:
        """Called every 64 KB, which also lets other threads run."""
        self._spend(len(data) * PICKLE_COST)
        self.copies.pickles.append(data)

    def _lend(self, buffer: pickle.PickleBuffer) -> None:
        self._spend(buffer.raw().nbytes)
        self.copies.buffers.setdefault(self._name, []).append(buffer.raw())

    def _spend(self, size: int) -> None:
        self._check(size)
        self._spent += size

    def _check(self, size: int) -> None:
        if self._cancelled.is_set():
            raise InterruptedError
        if self._spent + size > self._room:
            raise MemoryError(f"a copy would not fit in the {self._room // 10**6:,} MB that can be spared")

    def reducer_override(self, value: Any) -> Any:
        self._check(_size_while_pickling(value))
        if issubclass(type(value), io.IOBase) and type(value) not in (io.BytesIO, io.StringIO):
            raise TypeError("an open file stays in the kernel. Open it anew by its name")
        if is_a(value, "tempfile._TemporaryFileWrapper", "weakref.finalize"):
            raise TypeError("the kernel's own is deleted when it is closed")
        if is_database(value) or _is_tied_to_a_database(value):
            return self._snapshot(value)
        if isinstance(value, CodeType):  # cloudpickle would drop the file name, which tracebacks need
            self.copies.cells[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, value.cache_parameters())
        if hasattr(type(value), "__del__") and not issubclass(type(value), io.IOBase):
            return _without_finaliser(value.__reduce_ex__(5))
        return _lendable(value) or super().reducer_override(value)

    def _snapshot(self, value: Any) -> snapshots.Recipe:
        if not is_database(value):
            raise TypeError(f"it is tied to a database connection. {snapshots.USE_RUN}")
        if is_a(value, DUCKDB):  # whether it has any cannot be asked without disturbing it
            unseen = f"any uncommitted rows, temporary tables and settings of {self._name}"
            self.copies.left_out[unseen] = "the `run` tool sees them"
        return snapshots.recipe(value, self._check)


def _is_tied_to_a_database(value: Any) -> bool:
    kind = type(value)
    is_handle = library_of(kind) in _DATABASE_LIBRARIES and kind.__name__.lower().endswith(
        ("connection", "cursor", "relation")
    )
    return is_handle or is_a(value, "sqlalchemy.orm.Session", "sqlalchemy.engine.CursorResult")


def _without_finaliser(recipe: Any) -> Any:
    """What a finaliser would delete or close belongs to the original."""
    return recipe if isinstance(recipe, str) else (make_immortal, recipe[:2], *recipe[2:])


def _lendable(value: Any) -> tuple[Any, ...] | None:
    """NumPy does not lend dates or slices, and would copy them three times on their way."""
    numpy = sys.modules.get("numpy")
    if numpy and type(value) is numpy.ndarray and not value.dtype.hasobject:
        if value.dtype.kind in "mM":
            return numpy.ndarray.view, (value.view("i8"), value.dtype)
        if not value.flags.forc:
            return numpy.asarray, (value.copy(),)
    return None


def _size_while_pickling(value: Any) -> int:
    """The memory that pickling would take here, before any of it could be counted."""
    if is_a(value, "numpy.ndarray"):
        is_lent = type(value) is sys.modules["numpy"].ndarray and value.flags.forc
        return int(value.nbytes) * (1 if is_lent else PICKLE_COST)
    if is_a(value, "polars.DataFrame", "polars.Series"):
        return int(value.estimated_size()) * PICKLE_COST
    if is_a(value, "torch.Tensor") and not value.is_sparse:
        return int(value.untyped_storage().nbytes()) * PICKLE_COST
    return 0


def _cached(function: FunctionType, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)
