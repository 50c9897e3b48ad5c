"""Large values are copied once in a turn, to sealed files in memory that each child maps for itself."""

import ctypes
import math
import os
import sys
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import psutil
import xxhash

from codegem_jupyter.tools.python.channel import MOST_FILES, PARTS, block_size, padded, write_all
from codegem_jupyter.variables.bindings import Bindings

IS_POSSIBLE = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "memfd_create")
CONTAINER_MEMORY = Path("/sys/fs/cgroup")
LARGE, PAGE = 2**24, 2**16  # bytes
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

    def chunks(self, start: int = 0, stop: int = sys.maxsize) -> Iterator[bytes | memoryview]:
        position, stop = 0, min(stop, block_size(self.sizes))
        for part in padded(self.buffers):
            yield part[max(start - position, 0) : max(stop - position, 0)]
            position += len(part)
        if isinstance(saved := self.source, Bindings):
            for at in range(start, stop, LARGE):
                yield saved.saved.read(saved.start + at, min(LARGE, stop - at))

    def parts(self) -> list[Iterator[bytes | memoryview]]:
        step = math.ceil(block_size(self.sizes) / PARTS / PAGE) * PAGE
        return [self.chunks(at * step, (at + 1) * step) for at in range(PARTS)]

    def key(self) -> Hashable:
        """Any thread may have changed any variable, so only a look at every byte can tell."""
        if isinstance(self.source, Bindings):
            return self.source
        with ThreadPoolExecutor(PARTS) as threads:
            return tuple(threads.map(_digest, self.parts()))


class Sealed:
    def __init__(self, block: Block) -> None:
        self.size, self.files = sum(block.sizes), list[int]()
        weakref.finalize(self, _close, self.files)
        self.files.extend(_memory_file() for _ in range(PARTS))
        with ThreadPoolExecutor(PARTS) as threads:
            list(threads.map(_fill, self.files, block.parts()))


class Cache:
    def __init__(self) -> None:
        self._copies: dict[Hashable, Sealed] = {}

    @property
    def size(self) -> int:
        return sum(copy.size for copy in list(self._copies.values()))

    def share(self, blocks: Sequence[Block]) -> dict[int, Sealed]:
        """The copies of those of `blocks` that get one, by position."""
        large = (at for at, block in enumerate(blocks) if sum(block.sizes) >= LARGE)
        keys = {at: blocks[at].key() for at in islice(large, MOST_FILES // PARTS if IS_POSSIBLE else 0)}
        copies = self._copies
        if new := {key: blocks[at] for at, key in keys.items() if key not in copies}:
            copies = self._copies = {key: copies[key] for key in keys.values() if key in copies}
            # A child that changes all of it needs as much again.
            if 2 * sum(sum(block.sizes) for block in new.values()) < spare_memory():
                with suppress(OSError):
                    copies |= {key: Sealed(block) for key, block in new.items()}
        return {at: copies[key] for at, key in keys.items() if key in copies}

    def clear(self) -> None:
        self._copies = {}


def spare_memory() -> int:
    """Most of the machine's available bytes, or fewer in a container such as Binder's or JupyterHub's."""
    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):
        limit = int((CONTAINER_MEMORY / "memory.max").read_text())
        used = dict(line.split() for line in (CONTAINER_MEMORY / "memory.stat").read_text().splitlines())
        free = min(free, limit - int(used["anon"]) - int(used["shmem"]))
    return free * 3 // 4


def _memory_file() -> int:
    if (file := ctypes.CDLL(None).memfd_create(b"codegem", _CLOSED_ON_EXEC_AND_SEALABLE)) < 0:
        raise OSError("this system refuses files in memory")
    return int(file)


def _fill(file: int, chunks: Iterable[bytes | memoryview]) -> None:
    with open(file, "wb", buffering=0, closefd=False) as stream:
        for chunk in chunks:
            write_all(stream, chunk)
    if ctypes.CDLL(None).fcntl(file, _ADD_SEALS, _ALL_SEALS):
        raise OSError("the file could not be sealed")


def _close(files: Iterable[int]) -> None:
    for file in files:
        os.close(file)


def _digest(chunks: Iterable[bytes | memoryview]) -> bytes:
    digest = xxhash.xxh3_128()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()
