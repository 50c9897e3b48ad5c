"""When a prompt cell runs again, its new cells replace those of its earlier attempt."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from codegem_jupyter.notebook.cells import Cell, CellChange, Editor, OpenNotebook, OpenText
from codegem_jupyter.text import digest


class InsertionTracker:
    """An `Editor` that remembers the cells which one turn inserts in the running notebook."""

    def __init__(self, editor: Editor, earlier: Mapping[str, str]) -> None:
        self._editor = editor
        self._earlier = dict(earlier)
        self._replaceable = earlier  # for the whole turn, since a try that is taken back restores them
        self._own: dict[str, str] = {}

    @property
    def inserted(self) -> dict[str, str]:
        """The cells that the next attempt may replace, by id. Digests, since a source may hold a secret."""
        return self._earlier | self._own

    @property
    def running(self) -> Path | None:
        return self._editor.running

    @property
    def prompt_cell(self) -> str | None:
        return self._editor.prompt_cell

    @property
    def only_offers(self) -> bool:
        return self._editor.only_offers

    async def cells(self, path: Path) -> list[Cell] | None:
        return await self._editor.cells(path)

    async def open_notebooks(self) -> list[OpenNotebook]:
        return await self._editor.open_notebooks()

    async def open_texts(self, path: Path, *, only_unsaved: bool) -> list[OpenText]:
        return await self._editor.open_texts(path, only_unsaved=only_unsaved)

    def without_outdated(self, before: Sequence[Cell], after: Sequence[Cell]) -> list[Cell]:
        """If `after` adds a cell, it drops those of the earlier attempt that nobody has altered."""
        adds = {cell.id for cell in after} - {cell.id for cell in before}
        outdated = [cell for cell in before if adds and self._replaceable.get(cell.id) == digest(cell.source)]
        return [cell for cell in after if cell not in outdated or cell.id in self._own]

    async def apply(self, path: Path, changes: Sequence[CellChange]) -> None:
        await self._editor.apply(path, changes)
        if path != self.running:
            return
        existing = {change.id for change in changes if change.old is not None}  # moving is not inserting
        ours = self.inserted
        for change in changes:
            self._earlier.pop(change.id, None)
            if change.new is not None and (change.id in ours or change.id not in existing):
                self._own[change.id] = digest(change.new)
        if any(change.id not in existing for change in changes):
            self._earlier.clear()
