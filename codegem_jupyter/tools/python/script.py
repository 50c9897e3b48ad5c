"""What passes between the kernel and the process that runs the code."""

import mmap
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedReader
from typing import IO

from codegem_jupyter.tools.python.channel import lend, write_all
from codegem_jupyter.variables.bindings import Bindings

HUGE = 2**21


@dataclass
class Copies:
    """One pickle a name. They share a memo, so what is one object in the kernel stays one."""

    names: list[str] = field(default_factory=list)
    pickles: list[bytes] = field(default_factory=list)
    buffers: list[memoryview] = field(default_factory=list)
    cells: dict[str, list[str]] = field(default_factory=dict)  # the source of functions, for tracebacks
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by name


@dataclass(frozen=True)
class Script:
    """Goes first down the pipe. The buffers follow it, and then one pickle for each of `names`."""

    code: str
    report: str  # the file for what the code shows, one JSON object a line
    names: Sequence[str]
    buffer_sizes: Sequence[int]
    submodules: Sequence[str]
    cells: dict[str, list[str]]
    state: str  # the file for the values that it leaves
    carried: Sequence[Sequence[str]]  # the names to take from each pickle of an earlier call


def send(pipe: IO[bytes], script: Script, copies: Copies, carried: Sequence[Bindings]) -> None:
    # If the process has ended, its output or its exit code says why.
    with suppress(OSError), pipe:
        write_all(pipe, pickle.dumps(script))
        for buffer in copies.buffers:
            write_all(pipe, lend(pipe, buffer))
        for data in copies.pickles:
            write_all(pipe, data)
        for each in carried:
            start, end = each.span
            each.saved.file.seek(start)
            for position in range(start, end, HUGE):
                write_all(pipe, each.saved.file.read(min(HUGE, end - position)))


def receive_buffer(pipe: BufferedReader, size: int) -> bytearray | mmap.mmap:
    buffer: bytearray | mmap.mmap
    if sys.platform == "linux" and size >= HUGE and hasattr(mmap, "MADV_HUGEPAGE"):
        # With small pages, faulting the memory in takes longer than copying the data.
        buffer = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(OSError):
            buffer.madvise(mmap.MADV_HUGEPAGE)
    else:
        buffer = bytearray(size)
    if pipe.readinto(buffer) < size:
        raise EOFError
    return buffer


def make_immortal(build: Callable[..., object], arguments: Sequence[object]) -> object:
    """With a reference that is never given back, its `__del__` never runs."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value := build(*arguments)))
    return value
