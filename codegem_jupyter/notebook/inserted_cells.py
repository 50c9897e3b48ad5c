"""When a prompt cell runs again, its new cells replace those of its earlier attempt."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from codegem_jupyter.notebook.cells import Cell, CellChange, Editor
from codegem_jupyter.text import digest


class InsertionTracker:
    """An `Editor` that remembers the cells which one turn inserts in the running notebook."""

    def __init__(self, editor: Editor, earlier: Mapping[str, str]) -> None:
        self._editor = editor
        self._earlier = dict(earlier)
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

    async def apply(self, path: Path, changes: Sequence[CellChange]) -> None:
        if path != self.running:
            return await self._editor.apply(path, changes)
        inserts = any(change.old is None for change in changes)
        outdated = await self._untouched(path, changes) if inserts and self._earlier else []
        await self._editor.apply(path, [*changes, *outdated])
        for change in changes:
            is_ours = self._earlier.pop(change.id, None) is not None or change.id in self._own
            if change.new is not None and (is_ours or change.old is None):
                self._own[change.id] = digest(change.new)
        if inserts:
            self._earlier.clear()
        return None

    async def _untouched(self, path: Path, changes: Sequence[CellChange]) -> list[CellChange]:
        """Deletions of the earlier attempt's cells that neither the user nor `changes` have altered."""
        changed = {change.id for change in changes}
        return [
            CellChange(cell.id, cell.kind, cell.source, None)
            for cell in await self._editor.cells(path) or ()
            if self._earlier.get(cell.id) == digest(cell.source) and cell.id not in changed
        ]
