"""Showing and taking back a turn's changes. Whatever the user has changed since stays."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from codegem_jupyter import diffs, files
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.notebook import view
from codegem_jupyter.notebook.cells import Cell, CellChange, Editor
from codegem_jupyter.notebook.file import NotebookFile, is_notebook
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.workspace import undo_cells
from codegem_jupyter.workspace.undo_store import (
    Change,
    FileWrite,
    LiveEdit,
    Record,
    TurnFolder,
    digest,
    prune,
    store_of,
)


@dataclass(frozen=True)
class Conflict:
    path: Path
    reason: str


@dataclass(frozen=True)
class UndoReport:
    restored: list[Path] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)


class _NotNowError(ToolError):
    """An obstacle that the user can remove, so the turn is still there to undo."""


class Undo:
    """One turn's changes."""

    def __init__(self, root: Path, turn_id: str, editor: Editor | None = None) -> None:
        self._root, self._editor = root, editor
        self._turn = TurnFolder(store_of(root), turn_id)

    def recording_write(self, path: Path, before: bytes | None, after: bytes) -> AbstractContextManager[None]:
        turn = self._turn_to_record()
        new_folders = len(list(takewhile(lambda folder: not folder.exists(), path.parents)))
        copy = None if before is None else turn.keep(before)
        return turn.recording(FileWrite(path, copy, turn.keep(after), new_folders))

    def recording_cells(self, path: Path, changes: Sequence[CellChange]) -> AbstractContextManager[None]:
        return self._turn_to_record().recording(LiveEdit(path, tuple(changes)))

    def _turn_to_record(self) -> TurnFolder:
        if not self._turn.path.exists():
            threading.Thread(target=prune, args=(self._turn.path,), daemon=True).start()
        return self._turn

    def changed(self) -> list[Path]:
        """The files and notebooks that the turn changed, whether or not it has been undone."""
        return list(dict.fromkeys(record.change.path for record in self._turn.records()))

    def texts(self, suffix: str = "") -> Iterator[tuple[Path, str | None, str]]:
        """Each changed file with this suffix, and its text before and after."""
        for change in _joined([record.change for record in self._turn.records()]):
            for before, after in _texts(self._turn, change) if change.path.name.endswith(suffix) else ():
                yield change.path, before, after

    def count(self) -> int:
        """How many changes the turn has made so far."""
        return len(self._turn.records())

    async def retract(self, keep: int) -> bool:
        """Take back all but a running turn's first `keep` changes, without trace. False if any remains."""
        for record in reversed(self._turn.records()[keep:]):
            try:
                await self._take_back(record.change)
                record.file.unlink()
            except (ToolError, OSError):
                return False
        return True

    def is_undone(self) -> bool:
        """Whether `undo` has done all that it can for the turn."""
        return self._turn.undo_mark.exists()

    def diff(self, secrets: Secrets) -> str:
        """The turn's changes as a unified diff, masked. Notebooks appear as cells."""
        parts = []
        for path, before, after in self.texts():
            name = (path.relative_to(self._root) if path.is_relative_to(self._root) else path).as_posix()
            secrets.learn_file(path, before or "", after)
            parts.append(diffs.unified(name, before and secrets.mask(before), secrets.mask(after)))
        return "".join(parts)

    async def undo(self) -> UndoReport:
        """Take back each change, latest first, for as long as its file still holds it."""
        turn, report = self._turn, UndoReport()
        if not (records := [record for record in turn.records() if not record.is_undone]):
            return report
        if not os.access(turn.path, os.W_OK):
            raise CodeGemError(f"Nothing was undone: {turn.path} is read-only. Make it writable first.")
        is_finished = True
        for path in dict.fromkeys(record.change.path for record in records):
            own = [record for record in reversed(records) if record.change.path == path]
            if errors := await self._take_back_all(own):
                report.conflicts.append(Conflict(path, " ".join(dict.fromkeys(map(str, errors)))))
            else:
                report.restored.append(path)
            is_finished &= not any(isinstance(error, _NotNowError) for error in errors)
        if is_finished:
            with suppress(OSError):  # on a full disk; the only harm is that the turn is offered again
                turn.undo_mark.touch()
        return report

    async def _take_back_all(self, records: Sequence[Record]) -> list[ToolError]:
        """Why some of one file's changes remain."""
        errors: list[ToolError] = []
        undone = 0
        for record in records:
            try:
                await self._take_back(record.change)
                record.mark_undone()
                undone += 1
            except OSError as error:
                errors.append(_NotNowError(f"{error.strerror or error}. Put that right and undo again."))
            except ToolError as error:
                errors.append(error)
            if errors and isinstance(record.change, FileWrite):  # earlier writes lie under this one
                break
        return [*errors, ToolError("Its other changes were taken back.")] if errors and undone else errors

    async def _take_back(self, change: Change) -> None:
        path, editor = change.path, self._editor
        live = await editor.cells(path) if editor and is_notebook(path) else None
        if isinstance(change, LiveEdit):
            await undo_cells.revert(change, editor, lambda *_: nullcontext())
        elif editor and editor.running == path:
            raise ToolError("It is the running notebook, whose file is never rewritten.")
        elif live is not None:
            raise _NotNowError("It is open in an editor, which would overwrite it. Close it and undo again.")
        elif path.resolve() != path:
            raise ToolError("It has been replaced by a link since.")
        else:
            _revert_write(self._turn, change)


def _revert_write(turn: TurnFolder, write: FileWrite) -> None:
    data = files.read_bytes(write.path)
    current = None if data is None else digest(data)
    if current == write.before:  # a crash came before the write, or the user has reverted it
        return
    if current != write.after:
        raise ToolError("It was changed or removed after the agent wrote it.")
    if write.before is None:
        files.remove_file(write.path)
        with suppress(OSError):  # a folder that has other files by now stays
            for folder in write.path.parents[: write.new_folders]:
                folder.rmdir()
    elif (copy := turn.copy(write.before)) is not None:
        files.replace_file(write.path, copy)
    else:
        raise ToolError("The copy of its earlier content is lost.")


def _joined(changes: Sequence[Change]) -> list[Change]:
    """Successive writes of a file as one, unless someone else changed it in between."""
    by_path: dict[Path, list[Change]] = {}
    for change in changes:
        earlier = by_path.setdefault(change.path, [])
        last = earlier[-1] if earlier else None
        if isinstance(change, FileWrite) and isinstance(last, FileWrite) and last.after == change.before:
            earlier[-1] = replace(last, after=change.after)
        else:
            earlier.append(change)
    return [change for group in by_path.values() for change in group]


def _texts(turn: TurnFolder, change: Change) -> Iterator[tuple[str | None, str]]:
    """The texts to compare, before and after."""

    def text(name: str) -> str:
        if (data := turn.copy(name)) is None:
            raise CodeGemError(f"The copy of {change.path} in {turn.path} is lost, so there is no diff.")
        if is_notebook(change.path):
            return view.sources(NotebookFile(data, change.path).cells)
        return files.decode(data, change.path)

    def cell(edit: CellChange, source: str | None) -> str:
        return "" if source is None else view.cell_text(Cell(edit.id, edit.kind, source))

    if isinstance(change, FileWrite):
        yield change.before and text(change.before), text(change.after)
    else:
        yield from ((cell(edit, edit.old), cell(edit, edit.new)) for edit in change.cells)
