"""The quickest way that each system has to send a large frame to a child."""

import os
import socket
import sys
from contextlib import suppress
from typing import IO

LARGE = 2**20


def open_channel() -> tuple[int, int]:
    """Its reading and its writing end."""
    if sys.platform == "darwin":  # its pipes are tiny
        reading, writing = socket.socketpair()
        writing.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * LARGE)
        return reading.detach(), writing.detach()
    reader, writer = os.pipe()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # a limit on pipes only slows it down
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, LARGE)
    return reader, writer


def write_all(channel: IO[bytes], data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[channel.write(rest) :]


def lend(channel: IO[bytes], data: memoryview) -> memoryview:
    """On Linux, put the pages themselves into the pipe, so that the reader's copy is the only one.

    A plain write takes six times as long as `df.copy()`, which is twice what a step may.
    They must stay alive until the reader has them. Returns what is left to write.
    """
    while sys.platform == "linux" and len(data) >= LARGE:
        import ctypes

        import numpy as np  # ctypes cannot give the address of read-only memory

        span = (ctypes.c_size_t * 2)(np.frombuffer(data, "u1").ctypes.data, len(data))
        if (lent := ctypes.CDLL(None).vmsplice(channel.fileno(), span, ctypes.c_size_t(1), 0)) <= 0:
            break
        data = data[lent:]
    return data
