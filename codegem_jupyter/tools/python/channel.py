"""How bytes reach a child: down a stream or, on Linux, as files in memory that it maps."""

import mmap
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from io import BufferedReader
from typing import IO

MOST_FILES = 200  # one message carries little more
# Files to a block. Only one thread can write to each, and alone it takes four times as long as `df.copy()`.
PARTS = 4
MAP_FIXED = 0x10
ALIGNMENT = 64  # for arrays


def open_channel() -> tuple[int, int]:
    """Its reading and its writing end."""
    if sys.platform == "win32":
        return os.pipe()
    reading, writing = socket.socketpair()  # macOS has tiny pipes, and no pipe carries a file
    writing.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**21)
    return reading.detach(), writing.detach()


def write_all(channel: IO[bytes], data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[channel.write(rest) :]


def send_files(channel: IO[bytes], files: Sequence[int]) -> None:
    """They go before all else."""
    if sys.platform == "linux":
        with socket.socket(fileno=os.dup(channel.fileno())) as end:
            socket.send_fds(end, [b"."], files)


def receive_files(channel: BufferedReader) -> list[mmap.mmap]:
    if sys.platform != "linux":
        return []
    with socket.socket(fileno=os.dup(channel.fileno())) as end:
        files = socket.recv_fds(end, 1, MOST_FILES)[1]
    blocks = [_mapped(files[at : at + PARTS]) for at in range(0, len(files), PARTS)]
    for file in files:
        os.close(file)
    return blocks


def _mapped(files: Sequence[int]) -> mmap.mmap:
    """As one stretch of memory. What this process writes there, it alone sees."""
    if sys.platform != "linux":
        raise OSError("only Linux has files in memory")
    import ctypes

    sizes, place = [os.fstat(file).st_size for file in files], ctypes.CDLL(None).mmap
    place.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long
    place.restype = ctypes.c_void_p
    whole = mmap.mmap(-1, sum(sizes), mmap.MAP_PRIVATE)
    at = ctypes.addressof(ctypes.c_char.from_buffer(whole))
    for file, size in zip(files, sizes, strict=True):
        if place(at, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | MAP_FIXED, file, 0) != at:
            raise OSError("a copy could not be mapped")
        at += size
    return whole


def receive(channel: BufferedReader, size: int) -> bytearray:
    if channel.readinto(block := bytearray(size)) < size:
        raise EOFError
    return block


def padding(size: int) -> bytes:
    """What follows a piece of this size in a block."""
    return bytes(-size % ALIGNMENT)


def padded(buffers: Sequence[memoryview]) -> Iterator[bytes | memoryview]:
    for buffer in buffers:
        yield from (buffer, padding(len(buffer)))


def block_size(sizes: Sequence[int]) -> int:
    return sum(size + len(padding(size)) for size in sizes)


def split(block: bytearray | mmap.mmap, sizes: Sequence[int]) -> Iterator[memoryview]:
    start = 0
    for size in sizes:
        yield memoryview(block)[start : start + size]
        start += size + len(padding(size))
