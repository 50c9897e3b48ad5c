"""Carrying what a confined command wrote to its overlay into the project: all of it, or nothing."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.survey import CACHES
from codegem_jupyter.workspace.undo.store import FOLDER, KEPT_BYTES, LARGEST_COPY, FileWrite, content_of

JOURNALS = ("-wal", "-shm", "-journal", ".wal")


class Staging:
    """`refusal` says why the changes may not be made. `dropped` are databases that are in use elsewhere."""

    def __init__(self, overlay: Path, began: int, context: TurnContext) -> None:
        self._began, self._context = began, context
        found = [(path, new) for path, new in _entries(overlay, context.root) if self._differs(path, new)]
        in_use = files.held_files() if found else set()
        # The system takes as long to list its locks as a command does to start.
        if any(_may_touch_a_database(path, new, in_use) for path, new in found):
            in_use |= _locked_files()
        self.dropped = [path for path, _ in found if _is_in_use(path, in_use)]
        self.changes = [(path, new) for path, new in found if path not in self.dropped]
        self.refusal = next(self._objections(), "")

    def apply(self) -> None:
        folder = self._context.undo.folder
        writes = [
            FileWrite(
                path,
                folder.keep_file(path) if _mode(path) else None,
                folder.keep_file(new) if new else None,
                0,
                _mode(path),
                _mode(new),
            )
            for path, new in self.changes
        ]
        with folder.recording(*writes):
            for write in reversed(writes):  # the deepest first
                if write.before == FOLDER and write.after != FOLDER:
                    shutil.rmtree(write.path)  # only caches are left in it
                elif write.before not in (None, FOLDER) and write.after in (None, FOLDER):
                    files.remove_file(write.path)
            for path, new in self.changes:
                if new:
                    _put(new, path)

    def _differs(self, path: Path, new: Path | None) -> bool:
        """Opening a file to write copies it to the overlay, even if nothing is then written."""
        if new is None or not os.path.lexists(path) or _is_behind_link(path):
            return new is not None or (os.path.lexists(path) and not _is_behind_link(path))
        if self._has_changed(path):
            return new.lstat().st_mtime_ns > self._began
        return _mode(new) != _mode(path) or content_of(new)[0] != content_of(path)[0]

    def _has_changed(self, path: Path) -> bool:
        """By other hands, since the command began."""
        return stat.S_ISREG(_mode(path)) and self._began < path.lstat().st_ctime_ns <= time.time_ns()

    def _objections(self) -> Iterator[str]:
        context, size = self._context, 0
        managed = context.survey().managed if self.changes else []
        for path, new in self.changes:
            name, now = context.name(path), path.lstat() if _mode(path) else None
            size += now.st_size if now else 0
            if not context.may_write(path) or any(map(path.is_relative_to, managed)):
                yield f"{name} counts as outside the project"
            elif path == context.notebook:
                yield f"{name} is the running notebook, which only `edit` can change"
            elif new and not (new.is_symlink() or new.is_file() or new.is_dir()):
                yield f"{name} is no ordinary file"
            elif now and (now.st_size > LARGEST_COPY or size > KEPT_BYTES):
                yield f"{name} is too much to keep a copy of"
            elif self._has_changed(path):
                yield f"{name} was changed by someone else meanwhile"


def _entries(overlay: Path, folder: Path, *, is_opaque: bool = False) -> Iterator[tuple[Path, Path | None]]:
    """Each path with what takes its place, parents first. An opaque folder hides all that was there."""
    new = {entry.name: entry for entry in overlay.iterdir() if entry.name not in CACHES}
    for name in sorted({*new, *(_names_in(folder) if is_opaque else ())}):
        path, entry = folder / name, new.get(name)
        if entry is None or stat.S_ISCHR(_mode(entry)):  # the overlay's mark of a removal
            yield from ((each, None) for each in _tree(path))
        elif stat.S_ISDIR(_mode(entry)):
            yield path, entry
            yield from _entries(
                entry, path, is_opaque=is_opaque or "user.overlay.opaque" in _attributes(entry)
            )
        elif not stat.S_ISSOCK(_mode(entry)):
            yield path, entry
            yield from ((each, None) for each in _tree(path) if each != path)


def _tree(path: Path) -> Iterator[Path]:
    yield path
    for name in _names_in(path):
        yield from _tree(path / name)


def _names_in(folder: Path) -> list[str]:
    is_folder = stat.S_ISDIR(_mode(folder))
    return sorted(entry.name for entry in folder.iterdir() if entry.name not in CACHES) if is_folder else []


def _attributes(path: Path) -> list[str]:
    if sys.platform != "linux":
        return []
    return os.listxattr(path)


def _is_behind_link(path: Path) -> bool:
    return path.parent.resolve() != path.parent


def _mode(path: Path | None) -> int:
    """Zero where nothing is, which includes all that only a link leads to."""
    with suppress(OSError):
        return path.lstat().st_mode if path and not _is_behind_link(path) else 0
    return 0


def _put(new: Path, path: Path) -> None:
    mode = _mode(new)
    if stat.S_ISDIR(mode):
        path.mkdir(exist_ok=True)
    elif stat.S_ISREG(mode) and stat.S_ISREG(_mode(path)) and new.stat().st_size <= LARGEST_COPY:
        path.chmod(_mode(path) | stat.S_IWUSR)
        files.replace_file(path, new.read_bytes(), sync=False)  # it keeps the file's owner and links
    else:
        draft = path.with_name(f".codegem-{os.urandom(6).hex()}.tmp")
        if new.lstat().st_nlink > 1:
            shutil.copy2(new, draft, follow_symlinks=False)
        else:
            shutil.move(new, draft)
        draft.replace(path)
    if not stat.S_ISLNK(mode):
        path.chmod(mode & 0o3777 if stat.S_ISDIR(mode) else mode & 0o777)


def _may_touch_a_database(path: Path, new: Path | None, held: set[files.Identity]) -> bool:
    """Only text that takes the place of text, or of nothing, does not."""
    if path.name.endswith(JOURNALS) or not new or not _is_text(new):
        return True
    # Opening a file that the kernel holds would release its locks.
    return bool(_mode(path)) and (files.identity(path.lstat()) in held or not _is_text(path))


def _is_text(path: Path) -> bool:
    if stat.S_ISREG(_mode(path)):
        with suppress(OSError), path.open("rb") as file:
            return b"\0" not in (file.read(512) or b"\0")
    return False


def _locked_files() -> set[files.Identity]:
    found: set[files.Identity] = set()
    if sys.platform != "linux":
        return found
    with suppress(OSError, ValueError):
        for line in Path("/proc/locks").read_text().splitlines():
            major, minor, inode = line.split()[-3].split(":")
            found.add((os.makedev(int(major, 16), int(minor, 16)), int(inode)))
    return found


def _is_in_use(path: Path, in_use: set[files.Identity]) -> bool:
    """A database's journal counts as the database."""
    names = {path.name.removesuffix(suffix) or path.name for suffix in ("", *JOURNALS)}
    return any(_mode(it) and files.identity(it.lstat()) in in_use for it in map(path.with_name, names))
