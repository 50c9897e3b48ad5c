"""Showing a turn's changes, taking them back, and making them again."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from codegem_jupyter import diffs, files
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.folders import make_private
from codegem_jupyter.notebook import view
from codegem_jupyter.notebook.cells import Cell, CellChange, Editor
from codegem_jupyter.notebook.file import NotebookFile, is_notebook
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.workspace.undo.cells import revert as revert_cells
from codegem_jupyter.workspace.undo.files import FileUndo, joined
from codegem_jupyter.workspace.undo.review import without_rejected
from codegem_jupyter.workspace.undo.store import (
    FOLDER,
    Change,
    FileWrite,
    LiveEdit,
    NotNowError,
    TurnFolder,
    stamp,
)

LARGEST_DIFFED = files.MB
Step = tuple[list[str], Change]  # with the keys of the recorded changes that it stands for


@dataclass(frozen=True)
class Conflict:
    path: Path
    reason: str
    is_passing: bool = False  # the user can remove the obstacle


@dataclass(frozen=True)
class UndoReport:
    restored: list[Path] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)  # those of `restored` that are gone again
    unrecorded: list[str] = field(default_factory=list)


class Undo:
    """One turn's changes."""

    def __init__(self, root: Path, turn_id: str, editor: Editor | None = None) -> None:
        self._root, self._editor = root, editor
        self.folder = TurnFolder.of(root, turn_id)
        self._counter = TurnFolder(self.folder.path / "counter")  # what `undo` did, which `redo` takes back

    def recording_write(self, path: Path, before: bytes | None, after: bytes) -> AbstractContextManager[None]:
        new_folders = len(list(takewhile(lambda folder: not folder.exists(), path.parents)))
        copy = None if before is None else self.folder.keep(before)
        return self.folder.recording(FileWrite(path, copy, self.folder.keep(after), new_folders))

    def recording_cells(self, path: Path, changes: Sequence[CellChange]) -> AbstractContextManager[None]:
        return self.folder.recording(LiveEdit(path, tuple(changes)))

    def note_unrecorded(self, text: str) -> None:
        with suppress(OSError):
            make_private(self.folder.path)
        self.folder.set_note("unrecorded", list({*self.unrecorded(), text}))

    def unrecorded(self) -> list[str]:
        return list(self.folder.note("unrecorded", []))

    def changed(self) -> list[Path]:
        """The files and notebooks that the turn changed, whether or not it has been undone."""
        steps = (change for _, change in _steps(self.folder.changes()))
        return list(dict.fromkeys(it.path for it in steps if isinstance(it, LiveEdit) or not it.is_of_folder))

    def texts(self, suffix: str = "") -> Iterator[tuple[Path, str | None, str]]:
        """Each changed file with this suffix, and its text before and after."""
        for _, change in _steps(self.folder.changes()):
            for before, after in self._texts(change) if change.path.name.endswith(suffix) else ():
                yield change.path, before, after

    def diff(self, secrets: Secrets) -> str:
        """The turn's changes as a unified diff, masked. Notebooks appear as cells."""
        parts = []
        for path, before, after in self.texts():
            name = (path.relative_to(self._root) if path.is_relative_to(self._root) else path).as_posix()
            secrets.learn_file(path, before or "", after)
            parts.append(diffs.unified(name, before and secrets.mask(before), secrets.mask(after)))
        return "".join(parts)

    def is_undone(self) -> bool:
        undone = self.folder.undone()
        return bool(undone or self.folder.note("rejected", [])) and not self._left(undone)

    def is_left(self) -> bool:
        """Whether anything remains to be undone."""
        return bool(self._left(self.folder.undone()))

    def is_stuck(self) -> bool:
        """Whether the last try ended in conflicts, and their files are still as they were."""
        stuck: dict[str, str] = self.folder.note("conflicts", {})
        return bool(stuck) and all(_stamp(Path(path)) == known for path, known in stuck.items())

    def undone_at(self) -> float:
        """Zero where there is nothing to redo."""
        return max((file.stat().st_mtime for file in self._counter.record_files()), default=0)

    async def undo(self) -> UndoReport:
        undone = self.folder.undone()
        if (steps := self._left(undone)) and not os.access(self.folder.path, os.W_OK):
            raise CodeGemError(
                f"Nothing was undone: {self.folder.path} is read-only. Make it writable first."
            )
        report = await self._revert(steps, self.folder, self._counter, undone)
        self.folder.set_note("undone", sorted(undone))
        lasting = [] if any(it.is_passing for it in report.conflicts) else report.conflicts
        self.folder.set_note("conflicts", {str(it.path): _stamp(it.path) for it in lasting})
        report.unrecorded.extend(self.unrecorded())
        return report

    async def redo(self) -> UndoReport:
        redone = self._counter.undone()
        steps = _steps({key: it for key, it in self._counter.changes().items() if key not in redone})
        report = await self._revert(steps, self._counter, self._spare(), redone)
        self._counter.set_note("undone", sorted(redone))
        if report.restored:
            self.folder.set_note("undone", [])
            self.folder.set_note("conflicts", {})
        if not report.conflicts:
            shutil.rmtree(self._counter.path)
        return report

    def count(self) -> int:
        """How many records the turn has made so far."""
        return len(self.folder.record_files())

    async def retract(self, keep: int) -> bool:
        """Take back all but a running turn's first `keep` records, without trace. False if any remains."""
        report = await self._revert(_steps(self.folder.changes(keep)), self.folder, self._spare(), set())
        for file in [] if report.conflicts else self.folder.record_files()[keep:]:
            file.unlink()
        return not report.conflicts

    def _spare(self) -> TurnFolder:
        """For records that nothing will take back. Large files that are removed are kept here."""
        return TurnFolder(self.folder.path / "spare")

    def _left(self, undone: set[str]) -> list[Step]:
        return _steps({key: it for key, it in without_rejected(self.folder).items() if key not in undone})

    async def _revert(
        self, steps: list[Step], turn: TurnFolder, counter: TurnFolder, done: set[str]
    ) -> UndoReport:
        """New files go last, and only if all else came back: they may hold the only copy of moved code."""
        undo, conflicts = FileUndo(turn, counter, self._editor), dict[Path, Conflict]()
        writes = [change for _, change in steps if isinstance(change, FileWrite)]
        were_files = {it.path for it in writes if it.before not in (None, FOLDER)}
        new = [step for step in steps if isinstance(step[1], FileWrite) and step[1].before is None]
        new.sort(key=lambda step: step[1].path, reverse=True)
        in_the_way = [step for step in new if not were_files.isdisjoint(step[1].path.parents)]
        new = [step for step in new if were_files.isdisjoint(step[1].path.parents)]
        others = [step for step in reversed(steps) if isinstance(step[1], LiveEdit) or step[1].before]
        others.sort(key=lambda step: len(step[1].path.parts))

        async def attempt(keys: list[str], change: Change, *, is_dry: bool = False) -> None:
            try:
                if isinstance(change, LiveEdit):
                    await revert_cells(change, self._editor, lambda *it: counter.recording(_edit(*it)))
                elif change.path in conflicts:  # it lies under a later write that remains
                    return
                else:
                    await (undo.check if is_dry else undo.revert)(change)
                done.update(() if is_dry else keys)
            except OSError as error:
                reason = f"{error.strerror or error}. Put that right and undo again."
                conflicts.setdefault(change.path, Conflict(change.path, reason, is_passing=True))
            except ToolError as error:
                conflicts.setdefault(
                    change.path, Conflict(change.path, str(error), type(error) is NotNowError)
                )

        for step in (*in_the_way, *others):
            await attempt(*step)
        for step in new[len(new) * bool(conflicts) :]:
            await attempt(*step, is_dry=True)
        for step in new[len(new) * bool(conflicts) :]:
            await attempt(*step)
        return _report(steps, done, conflicts)

    def _texts(self, change: Change) -> Iterator[tuple[str | None, str]]:
        """The texts to compare, before and after."""

        def text(name: str) -> str:
            if (data := self.folder.copy(name)) is None:
                return "" if name == FOLDER else f"[No copy to show: {name[:24]}]\n"
            with suppress(ToolError):
                if is_notebook(change.path):
                    return view.sources(NotebookFile(data, change.path).cells)
                if len(data) <= LARGEST_DIFFED:
                    return files.decode(data, change.path)
            return f"[{len(data):,} bytes, {name[:8]}]\n"

        def cell(edit: CellChange, source: str | None) -> str:
            return "" if source is None else view.cell_text(Cell(edit.id, edit.kind, source))

        if isinstance(change, LiveEdit):
            yield from ((cell(edit, edit.old), cell(edit, edit.new)) for edit in change.cells)
        elif not change.is_of_folder:
            yield change.before and text(change.before), text(change.after) if change.after else ""


def _steps(changes: Mapping[str, Change]) -> list[Step]:
    """Path by path, oldest first, without writes that cancel out."""
    by_path: dict[Path, list[tuple[str, Change]]] = {}
    for key, change in changes.items():
        by_path.setdefault(change.path, []).append((key, change))
    steps: list[Step] = []
    for own in by_path.values():
        writes = joined([(key, it) for key, it in own if isinstance(it, FileWrite)])
        found: list[Step] = [([key], it) for key, it in own if isinstance(it, LiveEdit)]
        found += [
            (keys, it) for keys, it in writes if (it.before, it.before_mode) != (it.after, it.after_mode)
        ]
        steps += sorted(found, key=lambda step: step[0])
    return steps


def _report(steps: list[Step], done: set[str], conflicts: dict[Path, Conflict]) -> UndoReport:
    shown = [(keys, it) for keys, it in steps if isinstance(it, LiveEdit) or not it.is_of_folder]
    for path in (change.path for keys, change in shown if not done.issuperset(keys)):
        conflicts.setdefault(path, Conflict(path, "It is new, and stays until the rest can be taken back"))
    restored = list(dict.fromkeys(it.path for _, it in shown if it.path not in conflicts))
    new = {it.path for _, it in shown if isinstance(it, FileWrite) and it.before is None}
    return UndoReport(
        restored, [conflicts[path] for path in sorted(conflicts)], sorted(new.intersection(restored))
    )


def _edit(path: Path, changes: Sequence[CellChange]) -> LiveEdit:
    return LiveEdit(path, tuple(changes))


def _stamp(path: Path) -> str:
    return stamp(path.lstat()) if os.path.lexists(path) else ""
