"""Large values are copied once in a turn, to sealed files in memory that each child maps for itself."""

import ctypes
import mmap
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from codegem_jupyter.tools.python.channel import MOST_FILES, block_size, padding, split, write_all
from codegem_jupyter.variables.bindings import Bindings

CONTAINER_MEMORY = Path("/sys/fs/cgroup")
LARGE = 2**24  # bytes
# By number, since a Python that was built for old systems, as conda's is, lacks the names.
_CLOSED_ON_EXEC_AND_SEALABLE, _ADD_SEALS, _ALL_SEALS = 3, 1033, 15


@dataclass(frozen=True)
class Block:
    """The arrays of one of the kernel's variables, or all that an earlier call has saved together."""

    source: str | Bindings
    buffers: Sequence[memoryview] = ()

    @property
    def sizes(self) -> Sequence[int]:
        return self.source.sizes if isinstance(self.source, Bindings) else [*map(len, self.buffers)]

    def chunks(self) -> Iterator[bytes | memoryview]:
        for buffer in self.buffers:
            yield from (buffer, padding(len(buffer)))
        if isinstance(self.source, Bindings):
            file, size = self.source.saved.file, block_size(self.sizes)
            file.seek(self.source.start)
            yield from (file.read(min(LARGE, size - done)) for done in range(0, size, LARGE))


class Sealed:
    def __init__(self, block: Block) -> None:
        if sys.platform != "linux":
            raise OSError("only Linux has sealed files")
        import fcntl

        if (descriptor := ctypes.CDLL(None).memfd_create(b"codegem", _CLOSED_ON_EXEC_AND_SEALABLE)) < 0:
            raise OSError("this system refuses files in memory")
        with open(descriptor, "wb", buffering=0) as file:  # noqa: PTH123
            for chunk in block.chunks():
                write_all(file, chunk)
            fcntl.fcntl(file, _ADD_SEALS, _ALL_SEALS)
            self._bytes = mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)
            self.descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self.descriptor)
        self.sizes = block.sizes

    def holds(self, block: Block) -> bool:
        """Any thread may have changed any value, so only a look at every byte can tell."""
        if self.sizes != block.sizes:
            return False
        pairs = zip(split(self._bytes, self.sizes), block.buffers, strict=False)
        starts = ((old, new, at) for old, new in pairs for at in range(0, len(new), LARGE))
        parts = [(old[at : at + LARGE], new[at : at + LARGE]) for old, new, at in starts]
        with ThreadPoolExecutor(4) as threads:
            return all(threads.map(_are_equal, parts))


class Cache:
    def __init__(self) -> None:
        self._files: dict[str | Bindings, Sealed] = {}

    @property
    def size(self) -> int:
        return sum(sum(file.sizes) for file in list(self._files.values()))

    def share(self, blocks: Sequence[Block]) -> dict[int, Sealed]:
        """The files for those of `blocks` that get one, by position."""
        large = {at: it for at, it in enumerate(blocks[:MOST_FILES]) if sum(it.sizes) >= LARGE}
        known = ((it, self._files.get(it.source)) for it in large.values())
        current = {it.source: file for it, file in known if file and file.holds(it)}
        if len(current) < len(large):
            self._files = current  # the others make room
            needed = sum(sum(it.sizes) for it in large.values() if it.source not in current)
            with suppress(OSError):
                for block in (
                    large.values() if 2 * needed < spare_memory() else ()
                ):  # a child may change it all
                    current[block.source] = current.get(block.source) or Sealed(block)
        return {at: current[it.source] for at, it in large.items() if it.source in current}

    def clear(self) -> None:
        self._files = {}


def spare_memory() -> int:
    """Most of the machine's available bytes, or fewer in a container such as Binder's or JupyterHub's."""
    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):
        limit = int((CONTAINER_MEMORY / "memory.max").read_text())
        used = dict(line.split() for line in (CONTAINER_MEMORY / "memory.stat").read_text().splitlines())
        free = min(free, limit - int(used["anon"]) - int(used["shmem"]))
    return free * 3 // 4


def _are_equal(pair: tuple[memoryview, memoryview]) -> bool:
    """`==` takes thirty times as long."""
    import numpy as np  # ctypes cannot give the address of read-only memory

    one, other = (ctypes.c_void_p(np.frombuffer(view, "u1").ctypes.data) for view in pair)
    return not ctypes.CDLL(None).memcmp(one, other, ctypes.c_size_t(len(pair[0])))
