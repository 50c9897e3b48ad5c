"""A bounded look at a variable's contents, for when the user attaches it with `@name`."""

import inspect
import math
import reprlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from codegem_jupyter.variables.databases import is_database, schema
from codegem_jupyter.variables.descriptions import describe
from codegem_jupyter.variables.kinds import bases_of, class_name, is_a
from codegem_jupyter.variables.profiles import profile
from codegem_jupyter.variables.tables import (
    LONGEST_SECRET,
    Mask,
    is_table,
    masked_start,
    masked_table,
    table_text,
    tabulate,
)

MAX_ITEMS = 20
# The columns and types of what must not be computed for a look. Some of these would do so in `repr`.
_LAZY: dict[str, Callable[[Any], Iterable[tuple[object, object]]]] = {
    "polars.LazyFrame": lambda frame: frame.collect_schema().items(),
    "dask.dataframe.DataFrame": lambda frame: frame.dtypes.items(),
    "duckdb.DuckDBPyRelation": lambda frame: zip(frame.columns, frame.types, strict=True),
}
FEW_CELLS = 40  # such a table is mostly a result, and no longer than its profile


def sample(value: object, limit: int, mask: Mask, prompt: str = "") -> str:
    """The description of `value`, then its contents, in `limit` characters at most."""
    heading = describe(value)
    try:
        if is_table(value):
            return masked_start(_table(value, prompt, limit, mask), limit, mask)
        if columns := next((read for kind, read in _LAZY.items() if is_a(value, kind)), None):
            listing = ", ".join(f"{name!r} {kind}" for name, kind in columns(value))
            return masked_start(f"{class_name(type(value))} (lazy, not computed): {listing}", limit, mask)
        room = max(limit - len(heading) - 1, 1)
        contents = schema(value, room, prompt) if is_database(value) else _contents(value, room, mask)
    except Exception as error:  # noqa: BLE001  # the user's own `__repr__` may raise anything
        reason = f": {masked_start(str(error), 200, mask)}" if is_database(value) else ""
        contents = f"(showing it raised {type(error).__name__}{reason})"
    return masked_start(f"{heading}\n{contents}", limit, mask)


def _table(table: Any, prompt: str, limit: int, mask: Mask) -> str:
    if math.prod(table.shape) <= FEW_CELLS:
        whole = f"{describe(table)}\n{table_text(masked_table(tabulate(table, FEW_CELLS), mask))}"
        if len(whole) <= limit:
            return whole
    return profile(table, prompt, limit, mask)


def _contents(value: Any, limit: int, mask: Mask) -> str:
    if isinstance(value, str):
        return masked_start(value, limit, mask)
    if is_a(value, "numpy.ndarray"):
        return str(sys.modules["numpy"].array2string(value, threshold=100, separator=", "))
    if is_a(value, "matplotlib.figure.Figure"):
        return "\n".join(map(repr, value.axes[:MAX_ITEMS]))
    if inspect.isroutine(value) or inspect.isclass(value):
        return _source(value)
    return _MaskingRepr(limit, mask).repr(value)


def _source(value: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(value)
    if not inspect.isclass(value):
        return inspect.getdoc(value) or ""
    # A class defined in a cell has no source on record, but its methods have.
    fields = [
        f"    {name}: {inspect.formatannotation(kind)}\n"
        for name, kind in inspect.get_annotations(value).items()
    ]
    methods = [_source(member) for member in vars(value).values() if inspect.isfunction(member)]
    bases = ", ".join(base.__name__ for base in bases_of(value))
    return "".join([f"class {value.__name__}{f'({bases})' if bases else ''}:\n", *fields, *methods])


class _MaskingRepr(reprlib.Repr):
    """Like `reprlib`, which bounds the work, but masking each part before it is shortened."""

    def __init__(self, limit: int, mask: Mask) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdeque = MAX_ITEMS
        self._limit, self._mask = limit, mask

    def repr1(self, x: Any, level: int) -> str:
        is_top = level == self.maxlevel
        width = self._limit if is_top else 100
        if isinstance(x, str):
            return repr(masked_start(x, width, self._mask))
        if isinstance(x, bytes | bytearray):
            return masked_start(repr(x[: width + LONGEST_SECRET]), width, self._mask)
        if isinstance(x, dict):
            return self.repr_dict(x, level)
        if is_table(x) or is_a(x, *_LAZY):
            return f"<{describe(x)}>"
        if hasattr(self, f"repr_{type(x).__name__}"):
            return super().repr1(x, level)
        text = repr(x)
        if text == object.__repr__(x) and hasattr(x, "__dict__"):
            text = f"{type(x).__name__}({self.repr_dict(vars(x), level)})"
        return masked_start(text, width, self._mask)

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        """In the dictionary's own order: `reprlib` would sort all of its keys."""
        shown = list(islice(x.items(), MAX_ITEMS if level > 0 else 0))
        items = [f"{self.repr1(key, level - 1)}: {self.repr1(item, level - 1)}" for key, item in shown]
        return "{" + ", ".join(items + ["..."] * (len(x) > len(shown))) + "}"
