"""Taking back a change to the cells of a notebook that was open in an editor."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook import outline
from codegem_jupyter.notebook.cells import Cell, CellChange, Editor, OpenNotebook
from codegem_jupyter.notebook.file import NotebookFile, notebook_cells
from codegem_jupyter.three_way import merge
from codegem_jupyter.workspace import storage
from codegem_jupyter.workspace.undo.store import LiveEdit

Recording = Callable[[Path, Sequence[CellChange]], AbstractContextManager[None]]


async def revert(edit: LiveEdit, editor: Editor | None, recording: Recording) -> None:
    """Raises `ToolError` with the reason why any of it remains. What is done, is done inside `recording`."""
    opened = await editor.open_notebooks() if editor else []
    path = await _present_path(edit, opened)
    copies = [copy for copy in opened if copy.path == path]
    if editor and editor.running == path and not copies:
        raise ToolError(
            "Without the JupyterLab extension its cells cannot be changed. Delete new ones yourself."
            if editor.only_offers
            else "Its tab is closed, or does not answer. Open it and undo again."
        )
    copies = copies or [_ClosedNotebook(path, await storage.read(path, editor), editor)]
    # Windows that do not share a notebook have a copy each, and any of them may hold the change.
    plans = [(copy, Reversal(edit.cells, await copy.cells())) for copy in copies]
    plans.sort(key=lambda pair: -len(pair[1].changes))
    holders = [(copy, plan) for copy, plan in plans if plan.changes]
    for number, (copy, plan) in enumerate(holders):
        extras = await copy.extras([change.id for change in plan.changes])
        changes = outline.undoable(plan.changes, plan.cells, extras)
        with nullcontext() if number else recording(path, changes):
            await copy.apply(changes)
    if obstacles := [reason for _, plan in holders or plans for reason in plan.obstacles]:
        raise ToolError(" ".join(dict.fromkeys(obstacles)))
    if not holders and path.is_file() and Reversal(edit.cells, notebook_cells(path)).changes:
        raise ToolError(
            "The change is in the saved file, but not in the open notebook. "
            "Reload that from disk, or save it, and undo again."
        )


async def _present_path(edit: LiveEdit, opened: Sequence[OpenNotebook]) -> Path:
    """Where the notebook is now. After a rename it is known by its cells."""
    before, after = outline.before_and_after(edit.cells)

    async def outline_at(path: Path) -> outline.Outline:
        with suppress(ToolError):
            copy = next((copy for copy in opened if copy.path == path), None)
            return outline.outline_of(await copy.cells() if copy else notebook_cells(path))
        return {}

    def is_it(now: outline.Outline) -> bool:
        return outline.resembles(after, now) or outline.resembles(before, now)

    is_there = edit.path.exists() or any(copy.path == edit.path for copy in opened)
    now = await outline_at(edit.path)
    if is_there and (not before or is_it(now) or now.keys() & (before | after)):
        return edit.path
    neighbours = [path.resolve() for path in sorted(edit.path.parent.glob("*.ipynb"))]
    others = dict.fromkeys([*(copy.path for copy in opened), *neighbours])
    found = [path for path in others if is_it(await outline_at(path))]
    if is_there:  # under its name is another notebook, or itself rewritten; a closed copy proves neither
        found = [path for path in found if any(copy.path == path for copy in opened)]
    if len(found := [path for path in found if any(copy.path == path for copy in opened)] or found) == 1:
        return found[0]
    if is_there:
        return edit.path
    if found:
        names = " or ".join(path.name for path in found)
        raise ToolError(f"It has been renamed, and may be {names}. Open only the right one and undo again.")
    raise ToolError("It has been moved or deleted. If it was moved, open it and undo again.")


class _ClosedNotebook:
    def __init__(self, path: Path, data: bytes | None, editor: Editor | None) -> None:
        self.path, self._data, self._editor = path, data, editor
        self._file = NotebookFile(data or b"", path)

    async def cells(self) -> list[Cell]:
        return self._file.cells

    async def extras(self, ids: Sequence[str]) -> dict[str, JSONObject]:
        return self._file.extras(ids)

    async def apply(self, changes: Sequence[CellChange]) -> None:
        after = files.encode(self._file.changed(changes), self._data)
        await storage.write(self.path, self._data, after, self._editor)


class Reversal:
    """The `changes` that take the `made` ones back in `cells`, and the `obstacles` to the rest."""

    def __init__(self, made: Sequence[CellChange], cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.changes: list[CellChange] = []
        self.obstacles: list[str] = []
        before, after = outline.before_and_after(made)
        self.ids = outline.identify(before, after, outline.outline_of(cells))
        self._order = [cell.id for cell in cells]
        self._earlier_order = list(before)
        by_cell: dict[str, list[CellChange]] = {}
        for change in reversed(made):
            by_cell.setdefault(change.id, []).insert(0, change)
        # Those that have to find their place again are no landmarks until they have.
        self._displaced = {name for name, own in by_cell.items() if own[0].new is None}
        present = {cell.id: cell for cell in cells}
        places = {name: place for place, name in enumerate(before)}
        for name in sorted(by_cell, key=lambda name: places.get(name, -1)):
            first, last = by_cell[name][0], by_cell[name][-1]
            self._revert_cell(first, last, present.get(self.ids.get(name, name)))
            self._displaced.discard(name)

    def _revert_cell(self, first: CellChange, last: CellChange, cell: Cell | None) -> None:
        if cell is None:
            if first.old is not None and last.new is None:
                self._insert(first, first.id, first.old, first.old_extras)
            elif first.old is not None:
                self.obstacles.append(f"Cell [{first.id}] has been deleted since.")
        elif first.old is None:
            if cell.source == last.new:
                self._delete(cell)
            else:
                self.obstacles.append(f"The added cell [{cell.id}] has been changed since, and stays.")
        elif last.new is not None:
            if (source := merge(last.new, cell.source, first.old)) is None:
                self.obstacles.append(f"The same lines of cell [{cell.id}] have been changed since.")
            else:
                self._restore(first, last, cell, source)

    def _restore(self, first: CellChange, last: CellChange, cell: Cell, source: str) -> None:
        if cell.kind == last.kind != first.kind:
            self._delete(cell)
            self._insert(first, cell.id, source, first.old_extras)
            return
        if first.id in self._displaced and self._above(cell.id) != self._place(first, cell.id):
            self._delete(cell)  # it takes along the outputs and metadata that it has now
            self._insert(replace(first, kind=cell.kind), cell.id, cell.source, None)
        if source != cell.source:
            self.changes.append(
                CellChange(cell.id, cell.kind, cell.source, source, new_extras=first.old_extras)
            )

    def _above(self, cell_id: str) -> str | None:
        return [None, *self._order][self._order.index(cell_id)]

    def _delete(self, cell: Cell) -> None:
        self.changes.append(CellChange(cell.id, cell.kind, cell.source, None, self._above(cell.id)))
        self._order.remove(cell.id)

    def _insert(self, first: CellChange, cell_id: str, source: str, extras: JSONObject | None) -> None:
        above = self._place(first, cell_id)
        self.changes.append(CellChange(cell_id, first.kind, None, source, above, new_extras=extras))
        self._order.insert(self._order.index(above) + 1 if above else 0, cell_id)
        self.ids[first.id] = cell_id

    def _place(self, first: CellChange, cell_id: str) -> str | None:
        """The cell to go below: its neighbour above, or else the one above its neighbour below."""
        order, earlier = [name for name in self._order if name != cell_id], self._earlier_order
        if first.id not in earlier:  # a record of version 1 knows one neighbour
            return first.after if first.after in (None, *order) else next(reversed(order), None)
        index = earlier.index(first.id)
        settled = {name: self.ids.get(name) for name in earlier if name not in self._displaced}
        above, below = (
            [found for name in names if (found := settled.get(name)) and found in order]
            for names in (earlier[:index], earlier[index + 1 :])
        )
        if index and below and (not above or settled.get(earlier[index - 1]) != above[-1]):
            return [None, *order][order.index(below[0])]
        return above[-1] if above else None
