"""The records from which a turn's changes are taken back. docs/formats.md gives the format."""

import json
import os
import re
import shutil
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

from codegem_jupyter.errors import CodeGemError, ToolError, refuse_newer
from codegem_jupyter.files import MB, read_start, replace_file
from codegem_jupyter.folders import make_private, state_folder
from codegem_jupyter.notebook.cells import CellChange

VERSION = 2
KEPT_TURNS = 200
KEPT_DAYS = 30
KEPT_BYTES = 1024 * MB
LARGEST_COPY = 100 * MB


@dataclass(frozen=True)
class FileWrite:
    """A change to a file, a link or a folder."""

    path: Path
    before: str | None  # the name of a copy; None if nothing was there
    after: str | None
    new_folders: int = 0  # how many of its parents were made for it
    before_mode: int = 0  # with the type; 0 for a plain file whose permissions do not matter
    after_mode: int = 0

    @property
    def is_of_folder(self) -> bool:
        return {self.before, self.after} <= {None, FOLDER}


@dataclass(frozen=True)
class LiveEdit:
    path: Path
    cells: tuple[CellChange, ...]


Change = FileWrite | LiveEdit
FOLDER, LOST = "folder", "lost"  # in place of a copy's name


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def content_of(path: Path) -> tuple[str | None, bytes | None]:
    """The name that a copy of `path` has, and its bytes unless it is a folder or too large."""
    if not os.path.lexists(path):
        return None, None
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode):
        return FOLDER, None
    if status.st_size > LARGEST_COPY or not (stat.S_ISREG(status.st_mode) or path.is_symlink()):
        return large_name(status), None
    data = os.fsencode(path.readlink()) if path.is_symlink() else read_start(path, LARGEST_COPY)
    return digest(data), data


def stamp(status: os.stat_result) -> str:
    """A program can set the time of modification back, but not `ctime`."""
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def large_name(status: os.stat_result) -> str:
    return f"large-{status.st_size}-{status.st_mtime_ns}"


class TurnFolder:
    """One turn's records and copies. Each is a file that appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, root: Path, turn_id: str) -> "TurnFolder":
        return cls(
            store_of(root) / (turn_id if re.fullmatch(r"[\w-]{1,64}", turn_id) else digest(turn_id.encode()))
        )

    def keep(self, data: bytes, *, sync: bool = True) -> str:
        name = digest(data)
        with self._storing():
            if not (self.path / name).exists():
                replace_file(self.path / name, data, sync=sync)
        return name

    def keep_file(self, path: Path, *, is_leaving: bool = False) -> str | None:
        """A file that is too large to copy is kept only if it `is_leaving`, and then by a link."""
        name, data = content_of(path)
        if data is not None:
            self.keep(data, sync=False)  # a command may change thousands
        elif is_leaving and name not in (None, FOLDER):
            with self._storing(), suppress(OSError):
                os.link(path, self.path / str(name))
        return name

    def copy(self, name: str) -> bytes | None:
        """None if the copy is lost, damaged or too large to read."""
        with suppress(OSError):
            if not name.startswith("large") and digest(data := (self.path / name).read_bytes()) == name:
                return data
        return None

    @contextmanager
    def recording(self, *changes: Change) -> Iterator[None]:
        """Record `changes` before the block makes them, so that a crash in between loses nothing."""
        with self._storing():
            if not any(self.path.glob("0*.json")):
                threading.Thread(target=prune, args=(self.path,), daemon=True).start()
            file = self.path / f"{max((int(it.stem) for it in self.record_files()), default=0) + 1:06}.json"
            listing = [asdict(change) | {"path": str(change.path)} for change in changes]
            replace_file(file, json.dumps({"version": VERSION, "changes": listing}).encode())
        try:
            yield
        except Exception:  # it failed for certain, which is not known of a change that was cancelled
            if len(changes) == 1:
                file.unlink(missing_ok=True)
            raise

    def record_files(self) -> list[Path]:
        return sorted(self.path.glob("[0-9]" * 6 + ".*"))

    def changes(self, start: int = 0) -> dict[str, Change]:
        """Those of the records from `start` on, each under a key that lasts."""
        files = self.record_files()[start:]
        return {
            f"{file.stem}.{at}": change for file in files for at, change in enumerate(_read_changes(file))
        }

    def undone(self) -> set[str]:
        """The keys of the changes that have been taken back. Version 1 renamed their records."""
        return {*self.note("undone", []), *(f"{file.stem}.0" for file in self.path.glob("*.undone"))}

    def note(self, name: str, default: Any) -> Any:
        with suppress(OSError, ValueError):
            return json.loads((self.path / f"{name}.json").read_bytes())
        return default

    def set_note(self, name: str, value: object) -> None:
        with suppress(OSError):  # on a full disk; the only harm is that the turn is offered again
            replace_file(self.path / f"{name}.json", json.dumps(value).encode())

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            make_private(self.path)
            yield
        except OSError as error:
            raise NotNowError(
                f"Nothing was changed, because no undo copy could be kept in {self.path.parent}: "
                f"{error.strerror or error}. Make room there, or set CODEGEM_HOME to a writable folder."
            ) from None


class NotNowError(ToolError):
    """An obstacle that the user can remove."""


def _read_changes(file: Path) -> list[Change]:
    try:
        record = json.loads(file.read_bytes())
        refuse_newer(file, version := record.pop("version"), VERSION)
        return [
            LiveEdit(Path(fields["path"]), tuple(CellChange(**cell) for cell in fields["cells"]))
            if "cells" in fields
            else FileWrite(**fields | {"path": Path(fields["path"])})
            for fields in ([record] if version == 1 else record["changes"])
        ]
    except (OSError, ValueError, LookupError, TypeError):
        raise CodeGemError(
            f"The undo record {file} is damaged. Remove it to use the turn's others."
        ) from None


def store_of(root: Path) -> Path:
    return state_folder(root) / "undo"


def prune(current: Path) -> None:
    """Delete the turns that are beyond the limits, but never `current`."""
    store = next(folder for folder in current.parents if folder.name == "undo")
    with suppress(OSError):  # another kernel may be pruning too
        for turn in chain(_expired(store), _surplus(store)):
            if not current.is_relative_to(turn):
                shutil.rmtree(turn, ignore_errors=True)


def _expired(store: Path) -> Iterator[Path]:
    """In every project, since one that is never opened again would keep its copies for ever."""
    turns = store.parent.parent.glob(f"*/{store.name}/*/")
    return (turn for turn in turns if time.time() - turn.stat().st_mtime > KEPT_DAYS * 86_400)


def _surplus(store: Path) -> Iterator[Path]:
    size = 0
    for count, turn in enumerate(sorted(store.glob("*/"), key=os.path.getmtime, reverse=True), 1):
        size += sum(map(os.path.getsize, turn.rglob("*")))
        if count > KEPT_TURNS or (size > KEPT_BYTES and count > 2):
            yield turn
