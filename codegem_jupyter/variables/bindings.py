"""The names that a `python` call has left for later ones. The kernel never loads their pickle."""

import os
import tempfile
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO


class Saved:
    """A file for a call to write to, which lasts as long as this object."""

    def __init__(self, folder: Path | None) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix=".codegem-", dir=folder)
        self.file = os.fdopen(descriptor, "rb")
        weakref.finalize(self, _remove, self.file, self.path)
        self._reading = threading.Lock()

    def read(self, start: int, size: int) -> bytes:
        with self._reading:
            self.file.seek(start)
            return self.file.read(size)


@dataclass(frozen=True)
class Bindings:
    """Values that were pickled together, so that one object stays one."""

    names: tuple[str, ...]
    saved: Saved
    start: int
    sizes: tuple[int, ...]  # of the pickle, and then of each array
    is_large: bool
    turn: str
    confined: bool


def _remove(file: IO[bytes], path: str) -> None:
    file.close()
    with suppress(OSError):
        Path(path).unlink()
