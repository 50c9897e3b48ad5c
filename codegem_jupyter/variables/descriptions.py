"""One line about a variable: its type and shape, and never its values.

This runs unasked on everything in the kernel, so it must not run the user's code. Subclasses are
therefore read through their base class, whose properties they cannot have overridden.
"""

import builtins
import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from codegem_jupyter.variables.kinds import bases_of, class_name, is_a

MAX_LENGTH = 600
MAX_COLUMNS = 30
SIZED = ("str", "bytes", "bytearray", "list", "tuple", "set", "frozenset", "dict")


def describe(value: object) -> str:
    line = class_name(type(value))
    describer = next((describer for kind, describer in _DESCRIBERS.items() if is_a(value, kind)), None)
    if describer:
        with suppress(Exception):  # a half-built object still has a type
            line += describer(value)
    line = " ".join(line.split())
    return line if len(line) <= MAX_LENGTH else line[: MAX_LENGTH - 1] + "…"


def _pandas_frame(value: Any) -> str:
    base = sys.modules["pandas"].DataFrame
    frame = value if type(value) is base else base(value, copy=False)
    first = frame.iloc[:0, :MAX_COLUMNS] if frame.shape[1] > MAX_COLUMNS else frame
    columns = (f"{_label(name)} {dtype}" for name, dtype in zip(first.columns, first.dtypes, strict=True))
    index = ", ".join(_label(name) for name in frame.index.names if name is not None)
    return f" {frame.shape}" + (f" indexed by {index}" if index else "") + _listing(columns, frame.shape[1])


def _pandas_series(value: Any) -> str:
    base = sys.modules["pandas"].Series
    series = value if type(value) is base else base(value, copy=False)
    return f" {series.shape} {series.dtype}"  # not its name, which for a row is a value of the index


def _polars_frame(value: Any) -> str:
    base = sys.modules["polars"].DataFrame
    shape = base.shape.fget(value)
    first = (base.to_series(value, position) for position in range(min(shape[1], MAX_COLUMNS)))
    # The full name of an Enum lists its values.
    return f" {shape}" + _listing((f"{_label(s.name)} {s.dtype.base_type()}" for s in first), shape[1])


def _polars_series(value: Any) -> str:
    base = sys.modules["polars"].Series
    return f" {base.shape.fget(value)} {base.dtype.fget(value).base_type()}"


def _relation(value: Any) -> str:
    columns = (f"{_label(name)} {kind.id}" for name, kind in zip(value.columns, value.types, strict=True))
    return f" (lazy){_listing(columns, len(value.columns))}"


def _dask_frame(value: Any) -> str:
    empty = vars(vars(value)["_expr"])[
        "_meta"
    ]  # if it is not there yet, inferring it may run the user's code
    columns = (f"{_label(name)} {kind}" for name, kind in empty.dtypes.items())
    return f" (lazy){_listing(columns, empty.shape[1])}"


def _class(kind: type) -> str:
    bases = ", ".join(map(class_name, bases_of(kind)))
    return f" {class_name(kind)}" + (f"({bases})" if bases else "")


def _array(value: Any) -> str:
    base = sys.modules["numpy"].ndarray
    return f" {base.shape.__get__(value)} {base.dtype.__get__(value)}"


def _tensor(value: Any) -> str:
    with sys.modules["torch"]._C.DisableTorchFunction():
        base = sys.modules["torch"].Tensor
        shape, dtype, device = (field.__get__(value) for field in (base.shape, base.dtype, base.device))
    return f" {tuple(shape)} {dtype} on {device}"


def _function(function: FunctionType) -> str:
    wrapped = vars(function).get("__wrapped__")
    if type(wrapped) is FunctionType:
        function = wrapped
    # A bare twin has no annotations to evaluate, and no defaults to give away.
    twin = FunctionType(function.__code__, {}, closure=function.__closure__)
    twin.__defaults__ = (...,) * len(function.__defaults__ or ())
    twin.__kwdefaults__ = dict.fromkeys(function.__kwdefaults__ or (), ...)
    return str(inspect.signature(twin)).replace("=Ellipsis", "=...")


def _module(module: ModuleType) -> str:
    return f" {_label(object.__getattribute__(module, '__dict__')['__name__'])}"


def _sized(value: Any) -> str:
    base = next(getattr(builtins, name) for name in SIZED if is_a(value, f"builtins.{name}"))
    length = f" of length {base.__len__(value)}"
    if base in {str, bytes, bytearray}:
        return length
    items = dict.values(value) if base is dict else base.__iter__(value)
    kinds = dict.fromkeys(class_name(type(item)) for item in islice(items, 20))
    return length + (f", holding {', '.join(kinds)}" if kinds else "")


def _label(name: Any) -> str:
    if type(name) is tuple:
        return f"({', '.join(map(_label, name))})"
    if type(name) is str:
        # Left out whole, since half of a secret could no longer be masked.
        return (name if name.isidentifier() else repr(name)) if len(name) <= 100 else "<long name>"
    is_plain = class_name(type(name)).startswith(("numpy.", "pandas.", "datetime."))
    return str(name) if is_plain or type(name) in {int, float, bool} else f"<{class_name(type(name))}>"


def _listing(columns: Iterable[str], count: int) -> str:
    """As many whole columns as fit on the line, and the number of the others."""
    shown: list[str] = []
    room = MAX_LENGTH - 150
    for column in columns:
        if (room := room - len(column) - 2) < 0:
            break
        shown.append(column)
    if len(shown) < count:
        shown.append(f"and {count - len(shown):,} more")
    return f": {', '.join(shown)}" if shown else ""


_DESCRIBERS: dict[str, Callable[[Any], str]] = {
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": _pandas_series,
    "polars.DataFrame": _polars_frame,
    "polars.Series": _polars_series,
    "duckdb.DuckDBPyRelation": _relation,
    "dask.dataframe.DataFrame": _dask_frame,
    "numpy.ndarray": _array,
    "torch.Tensor": _tensor,
    "types.FunctionType": _function,
    "types.ModuleType": _module,
    "builtins.type": _class,
    **{f"builtins.{name}": _sized for name in SIZED},
}
