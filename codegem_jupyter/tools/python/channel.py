"""How bytes reach a child: down a stream or, on Linux, as files in memory that it maps."""

import mmap
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from io import BufferedReader
from typing import IO

MOST_FILES = 200  # one message carries little more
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


def receive_files(channel: BufferedReader) -> Iterator[mmap.mmap]:
    """What the child writes to these, it alone sees."""
    if sys.platform == "linux":
        with socket.socket(fileno=os.dup(channel.fileno())) as end:
            for file in socket.recv_fds(end, 1, MOST_FILES)[1]:
                yield mmap.mmap(file, 0, mmap.MAP_PRIVATE)
                os.close(file)


def receive(channel: BufferedReader, size: int) -> bytearray:
    if channel.readinto(block := bytearray(size)) < size:
        raise EOFError
    return block


def padding(size: int) -> bytes:
    """What follows a piece of this size in a block."""
    return bytes(-size % ALIGNMENT)


def block_size(sizes: Sequence[int]) -> int:
    return sum(size + len(padding(size)) for size in sizes)


def split(block: bytearray | mmap.mmap, sizes: Sequence[int]) -> Iterator[memoryview]:
    start = 0
    for size in sizes:
        yield memoryview(block)[start : start + size]
        start += size + len(padding(size))
