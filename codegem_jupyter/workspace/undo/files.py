"""Taking back changes to files. What the user has written since is merged, or else left alone."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Editor
from codegem_jupyter.notebook.file import NotebookFile, is_notebook
from codegem_jupyter.three_way import merge
from codegem_jupyter.workspace import storage
from codegem_jupyter.workspace.undo.store import (
    FOLDER,
    FileWrite,
    NotNowError,
    TurnFolder,
    content_of,
    digest,
)

CHANGED_SINCE = "It was changed or removed after the agent wrote it."


@dataclass(frozen=True)
class Joined(FileWrite):
    between: tuple[str | None, ...] = ()  # a crash may have left the file as any of these


class FileUndo:
    """Reverts the changes of `turn`, and records what it does in `counter`, for a redo."""

    def __init__(self, turn: TurnFolder, counter: TurnFolder, editor: Editor | None) -> None:
        self._turn, self._counter, self._editor = turn, counter, editor

    async def check(self, write: FileWrite) -> tuple[str | None, bytes | None]:
        """The name and bytes of what is there now. Raises where it may not be touched."""
        path, editor = write.path, self._editor
        if editor and editor.running == path:
            raise ToolError("It is the running notebook, whose file is never rewritten.")
        if editor and is_notebook(path) and await editor.cells(path) is not None:
            raise NotNowError("It is open in an editor, which would overwrite it. Close it and undo again.")
        was_link = stat.S_ISLNK(write.before_mode) or stat.S_ISLNK(write.after_mode)
        if path.parent.resolve() != path.parent or (path.is_symlink() and not was_link):
            raise ToolError("It has been replaced by a link since.")
        name, data = content_of(path)
        if data is not None and not path.is_symlink():
            data = await storage.read(path, editor)
            name = None if data is None else digest(data)
        if write.before is None and name not in (None, *_written(write)):
            raise ToolError(CHANGED_SINCE)
        return name, data

    async def revert(self, write: FileWrite) -> None:
        path, (name, data) = write.path, await self.check(write)
        mode = path.lstat().st_mode if name else 0
        has_old_mode = mode == write.before_mode or write.before_mode == write.after_mode
        if name == write.before and (has_old_mode or not write.before_mode):
            return  # a crash came before the write, or the user has reverted it
        if name == FOLDER and any(path.iterdir()):
            if write.before is None:
                return  # it has other files by now
            raise ToolError("A folder with files in it has taken its place.")
        wanted, old = write.before, self._turn.copy(write.before) if write.before else None
        if old is None and wanted not in (None, FOLDER) and not self._has_large(str(wanted)):
            raise ToolError("The copy of its earlier content is lost, or none could be kept.")
        if name not in (write.before, *_written(write)):
            old = self._merged(write, data, old)
        if old is not None:
            wanted = self._counter.keep(old)
        self._counter.keep_file(path, is_leaving=True) if data is None else self._counter.keep(data)
        with self._counter.recording(FileWrite(path, name, wanted, 0, mode, write.before_mode)):
            await self._put(replace(write, before=wanted), name, data, old)

    def _has_large(self, name: str) -> bool:
        return name.startswith("large") and (self._turn.path / name).exists()

    def _merged(self, write: FileWrite, now: bytes | None, old: bytes | None) -> bytes:
        written = self._turn.copy(write.after) if write.after else None
        if now is None or old is None or written is None or b"\0" in now + old + written:
            raise ToolError(CHANGED_SINCE)
        if (text := merge(*(it.decode("latin-1") for it in (written, now, old)))) is None:
            raise ToolError("You have changed the same lines since.")
        if is_notebook(write.path):
            NotebookFile(text.encode("latin-1"), write.path)  # raises unless the merge is still one
        return text.encode("latin-1")

    async def _put(self, write: FileWrite, name: str | None, data: bytes | None, old: bytes | None) -> None:
        path, is_link = write.path, stat.S_ISLNK(write.before_mode)
        is_plain = old is not None and not is_link
        if name == FOLDER and write.before != FOLDER:
            path.rmdir()
        elif name not in (None, FOLDER) and (data is None or path.is_symlink()):
            path.unlink()
        elif data is not None and not is_plain:
            await storage.write(path, data, None, self._editor)
        if write.before is None:
            with suppress(OSError):
                for folder in path.parents[: write.new_folders]:
                    folder.rmdir()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if write.before == FOLDER:
            path.mkdir(exist_ok=True)
        elif old is None:
            (self._turn.path / write.before).rename(path)
        elif is_link:
            path.symlink_to(os.fsdecode(old))
        else:
            await storage.write(path, data if path.exists() else None, old, self._editor)
        if write.before_mode not in (0, write.after_mode) and not is_link:
            path.chmod(stat.S_IMODE(write.before_mode))
        files.drop_bytecode(path)


def joined(writes: Sequence[tuple[str, FileWrite]]) -> list[tuple[list[str], FileWrite]]:
    """One path's successive writes as one, with their keys, unless someone else changed it in between."""
    runs: list[tuple[list[str], FileWrite]] = []
    for key, write in writes:
        if runs and (last := runs[-1][1]).after == write.before:
            before_mode = last.before_mode or (write.before_mode if last.before else 0)
            ends = last.before, write.after, last.new_folders, before_mode, write.after_mode
            whole = Joined(write.path, *ends, _written(last))
            runs[-1] = [*runs[-1][0], key], whole
        else:
            runs.append(([key], write))
    return runs


def _written(write: FileWrite) -> tuple[str | None, ...]:
    return write.after, *(write.between if isinstance(write, Joined) else ())
