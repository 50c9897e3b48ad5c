"""The records from which a turn's changes are taken back. docs/undo.md gives the format."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from itertools import chain
from pathlib import Path

from codegem_jupyter.errors import CodeGemError, ToolError, refuse_newer
from codegem_jupyter.files import MB, replace_file
from codegem_jupyter.folders import make_private, state_folder
from codegem_jupyter.notebook.cells import CellChange

VERSION = 1
KEPT_TURNS = 200
KEPT_DAYS = 30
KEPT_BYTES = 1024 * MB


@dataclass(frozen=True)
class FileWrite:
    path: Path
    before: str | None  # the SHA-256 that names a copy; None if there was no file
    after: str
    new_folders: int = 0  # how many of the file's parents were made for it


@dataclass(frozen=True)
class LiveEdit:
    path: Path
    cells: tuple[CellChange, ...]


Change = FileWrite | LiveEdit


@dataclass(frozen=True)
class Record:
    file: Path
    change: Change

    @property
    def is_undone(self) -> bool:
        return self.file.suffix == ".undone"

    def mark_undone(self) -> None:
        self.file.rename(self.file.with_suffix(".undone"))


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


class TurnFolder:
    """One turn's records and copies. Each is a file that appears whole or not at all."""

    def __init__(self, store: Path, turn_id: str) -> None:
        is_plain = re.fullmatch(r"[\w-]{1,64}", turn_id)
        self.path = store / (turn_id if is_plain else digest(turn_id.encode()))
        self.undo_mark = self.path / "undo-was-run"

    def keep(self, data: bytes) -> str:
        name = digest(data)
        with self._storing():
            if not (self.path / name).exists():
                replace_file(self.path / name, data)
        return name

    def copy(self, name: str) -> bytes | None:
        """None if the copy is lost or damaged."""
        with suppress(OSError):
            if digest(data := (self.path / name).read_bytes()) == name:
                return data
        return None

    @contextmanager
    def recording(self, change: Change) -> Iterator[None]:
        """Record `change` before the block makes it, so that a crash in between loses nothing."""
        fields = {"version": VERSION, **asdict(change), "path": str(change.path)}
        with self._storing():
            number = max((int(file.stem) for file in self._record_files()), default=0) + 1
            file = self.path / f"{number:06}.json"
            replace_file(file, json.dumps(fields, indent=1).encode())
        try:
            yield
        except Exception:  # it failed for certain, which is not known of a change that was cancelled
            file.unlink(missing_ok=True)
            raise

    def records(self) -> list[Record]:
        return [Record(file, _read_change(file)) for file in self._record_files()]

    def _record_files(self) -> list[Path]:
        return sorted(self.path.glob("[0-9]" * 6 + ".*"))

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            make_private(self.path)
            yield
        except OSError as error:
            raise ToolError(
                f"Nothing was changed, because no undo copy could be kept in {self.path.parent}: "
                f"{error.strerror or error}. Make room there, or set CODEGEM_HOME to a writable folder."
            ) from None


def _read_change(file: Path) -> Change:
    try:
        fields = json.loads(file.read_bytes())
        refuse_newer(file, fields["version"], VERSION)
        path = Path(fields["path"])
        if "cells" in fields:
            return LiveEdit(path, tuple(CellChange(**cell) for cell in fields["cells"]))
        return FileWrite(path, fields["before"], fields["after"], int(fields["new_folders"]))
    except (OSError, ValueError, LookupError, TypeError):
        raise CodeGemError(
            f"The undo record {file} is damaged. Remove it to use the turn's others."
        ) from None


def store_of(root: Path) -> Path:
    return state_folder(root) / "undo"


def prune(current: Path) -> None:
    """Delete the turns that are beyond the limits, but never `current`."""
    with suppress(OSError):  # another kernel may be pruning too
        for turn in chain(_expired(current.parent), _surplus(current.parent)):
            if turn != current:
                shutil.rmtree(turn, ignore_errors=True)


def _expired(store: Path) -> Iterator[Path]:
    """In every project, since one that is never opened again would keep its copies for ever."""
    turns = store.parent.parent.glob(f"*/{store.name}/*/")
    return (turn for turn in turns if time.time() - turn.stat().st_mtime > KEPT_DAYS * 86_400)


def _surplus(store: Path) -> Iterator[Path]:
    size = 0
    for count, turn in enumerate(sorted(store.glob("*/"), key=os.path.getmtime, reverse=True), 1):
        size += sum(map(os.path.getsize, turn.iterdir()))
        if count > KEPT_TURNS or size > KEPT_BYTES:
            yield turn
