"""A hash of a variable's contents that stays the same from one kernel to the next.

A pickle would not do: its bytes depend on hash seeds, on which equal objects happen to be one object,
on how a frame's columns lie in memory, and on the file name that IPython gave a cell.
"""

import copyreg
import hashlib
import marshal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from codegem_jupyter.variables.kinds import (
    class_name,
    derives_from,
    global_names,
    is_a,
    is_installed,
)

MAX_OBJECTS = 200_000  # visited one by one; runs of plain values and arrays do not count
BATCH = 100_000
WIDE = 1_000  # columns, beyond which taking them one by one is slow
PLAIN = {type(None), type(...), bool, int, float, complex, str, bytes}
CONTAINERS = {list, tuple, dict}
EXACT_REPR = {"datetime.date", "datetime.datetime", "datetime.time", "datetime.timedelta", "decimal.Decimal"}
EXACT_REPR |= {"pandas.Timestamp", "pandas.NAType", "pandas.NaTType", "uuid.UUID"}
# What Python adds to a class by itself, and varies with its place in a cell or with its use.
CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
CLASS_BOOKKEEPING |= {"__dataclass_fields__", "__dataclass_params__", "__doc__"}

Parts = Iterable[Any]
Splitter = Callable[[Any], Parts]


class _UnknowableError(Exception):
    """The value's contents are elsewhere, or too many to visit."""


def fingerprint(value: object) -> str | None:
    """Equal for equal contents, and different otherwise. None where that cannot be told."""
    try:
        return _Hasher().digest(value).hex()
    except Exception:  # noqa: BLE001  # an object may refuse to be taken apart in any way it likes
        return None


class _Hasher:
    def __init__(self) -> None:
        # By id. Holding each object keeps its id from being reused.
        self._seen: dict[int, tuple[object, bytes]] = {}
        self._splitter: Callable[[type], Splitter] = cache(_splitter)

    def digest(self, value: Any) -> bytes:
        if type(value) in PLAIN:
            return hashlib.sha256(_plain(value)).digest()
        if type(value) is memoryview:
            return hashlib.sha256(value if value.c_contiguous else value.tobytes()).digest()
        if self._splitter(type(value)) is _array:  # often a temporary one, and too large to hold on to
            return self._digest_parts(value)
        if id(value) not in self._seen:
            if len(self._seen) >= MAX_OBJECTS:
                raise _UnknowableError
            self._seen[id(value)] = value, b"cycle %d" % len(self._seen)
            self._seen[id(value)] = value, self._digest_parts(value)
        return self._seen[id(value)][1]

    def _digest_parts(self, value: Any) -> bytes:
        digest = hashlib.sha256(class_name(type(value)).encode())
        if type(value) in {set, frozenset}:
            digest.update(b"".join(sorted(map(self.digest, value))))
        else:
            for part in self._splitter(type(value))(value):
                digest.update(self.digest(part))
        return digest.digest()


def _plain(value: Any) -> bytes:
    return marshal.dumps(value, 2)  # the last version that ignores object identity


def _splitter(kind: type) -> Splitter:
    """The function that takes values of this class apart."""
    if kind in {list, tuple}:
        return _items
    if kind is dict:
        return lambda mapping: chain(_items(list(mapping)), _items(list(mapping.values())))
    return next((split for base, split in _SPLITTERS.items() if derives_from(kind, base)), _object)


def _items(items: Sequence[Any]) -> Parts:
    """Batches of simple values go in one piece, which is many times faster."""
    for start in range(0, len(items), BATCH):
        batch = list(items[start : start + BATCH])
        if set(map(type, batch)) <= PLAIN:
            yield from ("plain", _plain(batch))
        elif _has_exact_repr(batch):
            yield from ("repr", repr(batch))
        else:
            yield from ("objects", *batch)


def _has_exact_repr(level: list[Any]) -> bool:
    """Whether these are only records, as from JSON or a database: simple values in a few containers."""
    for _ in range(4):
        others = set(map(type, level)) - PLAIN - CONTAINERS
        if not {class_name(kind) for kind in others} <= EXACT_REPR:
            return False
        containers = [item for item in level if type(item) in CONTAINERS]
        if not containers or sum(map(len, containers)) > 50 * BATCH:
            return not containers
        level = [*chain(*containers), *chain(*(item.values() for item in containers if type(item) is dict))]
    return False


def _object(value: Any) -> Parts:
    if is_a(value, "polars.LazyFrame") or hasattr(type(value), "__dask_graph__"):
        raise _UnknowableError
    reducer = copyreg.dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(recipe, str):  # known by name, as a built-in or a cached function is
        return type(value), recipe, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _array(array: Any) -> Parts:
    numpy = sys.modules["numpy"]
    yield str(array.dtype), array.shape
    if is_a(array, "numpy.ma.MaskedArray"):
        yield numpy.ma.getmaskarray(array)
    array = numpy.asarray(array)
    if array.dtype.names:
        yield from (array[name] for name in array.dtype.names)
    elif array.dtype.hasobject:
        yield from _items(array.ravel())
    else:
        yield from _raw_bytes(array)


def _raw_bytes(array: Any) -> Parts:
    """The elements in row order, a few megabytes at a time, whatever their order in memory."""
    if array.nbytes <= 2**22 or array.size == 1:
        yield memoryview(array.ravel().view("u1"))
    elif len(array) == 1:
        yield from _raw_bytes(array[0])
    else:
        yield from _raw_bytes(array[: len(array) // 2])
        yield from _raw_bytes(array[len(array) // 2 :])


def _pandas_frame(frame: Any) -> Parts:
    yield from (frame.index, frame.columns)
    kinds = set(frame.dtypes)
    if frame.shape[1] > WIDE and len(kinds) == 1 and is_a(kinds.pop(), "numpy.dtype"):
        yield from (
            frame.iloc[:, start : start + WIDE].to_numpy() for start in range(0, frame.shape[1], WIDE)
        )
        return
    for _, column in frame.items():  # noqa: PERF102  # no dictionary
        yield from _pandas_values(column)


def _pandas_index(index: Any) -> Parts:
    yield list(index.names)
    if is_a(index, "pandas.RangeIndex"):
        yield range(index.start, index.stop, index.step)
        return
    for level in range(index.nlevels):
        yield from _pandas_values(index.get_level_values(level))


def _pandas_values(column: Any) -> Parts:
    array, numpy = column.array, sys.modules["numpy"]
    yield str(column.dtype)
    if is_a(column.dtype, "numpy.dtype"):
        yield column.to_numpy()
    elif is_a(array, "pandas.Categorical"):
        yield from (array.codes, array.categories, array.ordered)
    elif hasattr(array, "asi8"):  # times with a zone, and periods
        yield array.asi8
    else:
        missing = numpy.asarray(array.isna())
        yield missing
        yield from _items(numpy.asarray(array[~missing] if missing.any() else array).tolist())


def _polars_series(series: Any) -> Parts:
    yield series.name, str(series.dtype)
    if series.dtype.is_float():  # 0.0 and -0.0 have one hash
        yield from (series.is_null().to_numpy(), series.to_numpy())
    elif (
        series.dtype.is_numeric() or series.dtype.is_temporal() or str(series.dtype) in {"String", "Boolean"}
    ):
        yield from (series.is_null().to_numpy(), series.hash(seed=0).to_numpy())
    else:  # the hashes of categories and objects differ between processes
        yield from _items(series.to_list())


def _tensor(tensor: Any) -> Parts:
    elements = tensor.detach().cpu().contiguous().flatten().view(sys.modules["torch"].uint8)
    return str(tensor.dtype), tuple(tensor.shape), elements.numpy()


def _function(function: FunctionType) -> Parts:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    if module and module.__name__ != "__main__":
        return module, function.__qualname__, cells
    names = sorted(function.__globals__.keys() & global_names(function.__code__))
    referred = {name: function.__globals__[name] for name in names}
    return function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), cells, referred


def _code(code: CodeType) -> Parts:
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_exceptiontable, code.co_consts, arguments, names


def _class(kind: type) -> Parts:
    if kind.__module__ != "__main__":
        return sys.modules.get(kind.__module__), kind.__qualname__
    members = {name: member for name, member in vars(kind).items() if name not in CLASS_BOOKKEEPING}
    return kind.__qualname__, kind.__bases__, members


def _module(module: ModuleType) -> Parts:
    file = vars(module).get("__file__") or ""
    is_own = file and not is_installed(Path(file))
    return module.__name__, Path(file).read_bytes() if is_own else str(vars(module).get("__version__"))


_SPLITTERS: dict[str, Splitter] = {
    "numpy.ndarray": _array,
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": lambda series: [series.name, series.index, *_pandas_values(series)],
    "pandas.Index": _pandas_index,
    "polars.DataFrame": lambda frame: frame.get_columns(),
    "polars.Series": _polars_series,
    "torch.Tensor": _tensor,
    "types.FunctionType": _function,
    "types.CodeType": _code,
    "types.ModuleType": _module,
    "types.MappingProxyType": lambda proxy: [dict(proxy)],
    "builtins.type": _class,
    "builtins.property": lambda member: (member.fget, member.fset, member.fdel),
    "functools.cached_property": lambda member: [member.func],
    "builtins.staticmethod": lambda member: [member.__func__],
    "builtins.classmethod": lambda member: [member.__func__],
}
