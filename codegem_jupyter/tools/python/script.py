"""What passes between the kernel and the process that runs the code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass
class Copies:
    """One pickle a name. They share a memo, so what is one object in the kernel stays one."""

    names: list[str] = field(default_factory=list)
    pickles: list[bytes] = field(default_factory=list)
    buffers: dict[str, list[memoryview]] = field(default_factory=dict)  # by name
    cells: dict[str, list[str]] = field(default_factory=dict)  # the source of functions, for tracebacks
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by name


@dataclass(frozen=True)
class Script:
    """Goes first down the pipe. The blocks that are not shared follow it, and then a pickle for each name."""

    code: str
    report: str  # the file for what the code shows, one JSON object a line
    names: Sequence[str]
    submodules: Sequence[str]
    cells: dict[str, list[str]]
    state: str  # the file for the values that it leaves
    carried: Sequence[Sequence[str]]  # the names to take from each of the last blocks
    blocks: Sequence[Sequence[int]] = ()  # the sizes of each one's pieces
    shared: Sequence[int] = ()  # the blocks that have come as files


def make_immortal(build: Callable[..., object], arguments: Sequence[object]) -> object:
    """With a reference that is never given back, its `__del__` never runs."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value := build(*arguments)))
    return value
