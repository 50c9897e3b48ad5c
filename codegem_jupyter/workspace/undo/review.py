"""Accepting and rejecting changes cell by cell. Verdicts are kept with the undo records, so the two agree."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from codegem_jupyter.notebook.cells import Cell, CellChange
from codegem_jupyter.text import digest
from codegem_jupyter.three_way import merge
from codegem_jupyter.workspace.undo.cells import Reversal
from codegem_jupyter.workspace.undo.store import Change, LiveEdit, TurnFolder

Verdict = Literal["accepted", "rejected"]


@dataclass(frozen=True)
class Recorded:
    folder: TurnFolder
    mark: str  # its name in the turn's lists of verdicts
    change: CellChange


@dataclass
class Pending:
    """All that was done to one cell and still waits for a verdict, oldest first."""

    records: list[Recorded] = field(default_factory=list)
    superseded: list[Recorded] = field(default_factory=list)  # the user has rewritten their lines since
    original: str | None = None  # the source without them, but with what was typed between them

    def add(self, record: Recorded) -> None:
        found = record.change.old
        if not self.records:
            self.original = found
        elif found != (left := self.records[-1].change.new):
            merged = (
                None if left is None or self.original is None else merge(left, found or "", self.original)
            )
            if merged is None or found is None:
                self.superseded, self.records = [*self.superseded, *self.records], []
            self.original = merged if self.records else found
        self.records.append(record)

    def reversal(self, cells: Sequence[Cell]) -> Reversal:
        first, *others = (record.change for record in self.records)
        later = (replace(change, outline=None) for change in others)
        return Reversal([replace(first, old=self.original), *later], cells)

    def settle(self, verdict: Verdict) -> None:
        for records, name in ((self.records, verdict), (self.superseded, "accepted")):
            for record in records:
                record.folder.set_note(name, [*record.folder.note(name, []), record.mark])


def unsettled(folder: TurnFolder, notebook: Path) -> Iterator[Recorded]:
    """One turn's changes to the cells of `notebook` that are neither judged nor undone."""
    judged, undone = {*folder.note("accepted", []), *folder.note("rejected", [])}, folder.undone()
    for key, edit in folder.changes().items():
        if isinstance(edit, LiveEdit) and edit.path == notebook and key not in undone:
            for change in edit.cells:
                if (mark := _mark(key, change)) not in judged:
                    yield Recorded(folder, mark, replace(change, outline=edit.cells[0].outline))


def by_cell(records: Iterable[Recorded]) -> dict[str, Pending]:
    found: dict[str, Pending] = {}
    for record in records:
        found.setdefault(record.change.id, Pending()).add(record)
    return found


def without_rejected(folder: TurnFolder) -> dict[str, Change]:
    """A turn's changes, less those that Reject has taken back."""
    changes, rejected = folder.changes(), set(folder.note("rejected", []))
    for key, edit in list(changes.items()):
        if not (rejected and isinstance(edit, LiveEdit)):
            continue
        if left := [change for change in edit.cells if _mark(key, change) not in rejected]:
            changes[key] = replace(edit, cells=(replace(left[0], outline=edit.cells[0].outline), *left[1:]))
        else:
            del changes[key]
    return changes


def _mark(key: str, change: CellChange) -> str:
    """The key alone would not do: a try that is taken back leaves its keys to the next."""
    return digest(repr((key, change.id, change.old, change.new)))
