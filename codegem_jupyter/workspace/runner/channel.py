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
