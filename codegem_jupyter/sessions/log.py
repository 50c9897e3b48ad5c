"""A file of JSON lines that only grows, and that one process at a time may write."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from codegem_jupyter.folders import make_private, storing
from codegem_jupyter.messages import JSONObject

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: BaseFileLock | None = None
        self._file: BinaryIO | None = None
        self._may_be_torn = True

    def lines(self) -> list[bytes]:
        with storing(self.path):
            data = self.path.read_bytes() if self.path.exists() else b""
        return [line for line in data.split(b"\n") if line.strip()]

    def claim(self) -> bool:
        """Become the only writer, unless a living process is. The claim ends with this process."""
        from filelock import FileLock, Timeout

        if self._lock is None:
            lock = FileLock(self.path.with_suffix(".lock"), thread_local=False)
            with storing(self.path):
                make_private(self.path.parent)
                try:
                    lock.acquire(timeout=0.25)  # a killed writer's child holds it until it has started
                except Timeout:
                    return False
            self._lock = lock
        return True

    def append(self, record: JSONObject, *, sync: bool = False) -> None:
        """Write one record. It then survives this process; with `sync`, also a power cut."""
        self.append_lines([json.dumps(record, separators=(",", ":")).encode()], sync=sync)

    def append_lines(self, lines: list[bytes], *, sync: bool = False) -> None:
        with storing(self.path):
            self._file = self._file or open(self.path, "a+b", buffering=0, opener=_open_private)  # noqa: SIM115
            start = b"\n" if self._may_be_torn and _lacks_final_newline(self._file) else b""
            data = start + b"".join(line + b"\n" for line in lines)
            self._may_be_torn = True
            while data:
                data = data[self._file.write(data) :]
            self._may_be_torn = False
            if sync:
                os.fsync(self._file.fileno())

    def delete(self) -> None:
        self.close()
        with storing(self.path):
            self.path.unlink(missing_ok=True)

    def close(self) -> None:
        if self._file:
            self._file.close()
        if self._lock:
            self._lock.release()
        self._file = self._lock = None


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _lacks_final_newline(file: BinaryIO) -> bool:
    if file.seek(0, os.SEEK_END) == 0:
        return False
    file.seek(-1, os.SEEK_END)
    return file.read(1) != b"\n"
