"""The changes to the kernel's own notebook that wait for Accept or Reject, and its out-of-date cells.

All is read from the undo records, so only the list of turns is kept here. The browser holds a copy of that
list: it outlasts a restart there, and a reload here.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from codegem_jupyter.agent.background import Job
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.browser import Document
from codegem_jupyter.jupyter.in_cells.runs import Runs
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.text import counted
from codegem_jupyter.workspace.undo.review import Pending, by_cell, unsettled
from codegem_jupyter.workspace.undo.store import TurnFolder

SETTLING_SECONDS = 0.1  # in which a burst of changes or runs makes one look


class Author(NamedTuple):
    """A turn, or with no `session` a prompt in a cell."""

    folder: str  # of its undo records
    notebook: str  # as it was named then
    session: str
    is_scripted: bool


class Review:
    """Only `look_soon` may be called from any thread; the rest runs on the agents' one."""

    def __init__(self, state: KernelState) -> None:
        assert state.editor.link
        self._state, self._link, self._runs = state, state.editor.link, state.part(Runs)
        self._authors: dict[str, Author] = {}  # by folder, oldest first
        self._is_due = False
        self._lock = asyncio.Lock()
        self._runs.on_run = self.look_soon

    def add(self, author: Author) -> None:
        self._authors[author.folder] = author
        self.look_soon()

    def resume(self, authors: Iterable[Sequence[Any]]) -> None:
        """Take the browser's copy of the list, and report afresh."""
        known = {author.folder: author for author in map(Author._make, authors)}
        self._authors = known | self._authors
        self.look_soon()

    def note_change(self, notebook: Path, ids: Iterable[str]) -> None:
        """Outside a turn, the change is the user's own wish, such as an undo."""
        self._runs.note_change(ids)
        if self._state.is_busy and (turns := self._state.pool.latest().turns):
            turn = turns[-1]
            self.add(Author(str(turn.changes.folder.path), str(notebook), turn.session, turn.scripted))
        self.look_soon()

    def look_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            Job(self._look()).start()

    async def accept(self, ids: Sequence[str]) -> None:
        async with self._lock:
            for name, pending in self._pending().items():
                if name in ids:
                    pending.settle("accepted")
        self.look_soon()

    async def reject(self, document: Document, ids: Sequence[str]) -> None:
        """A cell in whose changed lines the user has typed stays as it is."""
        if self._state.is_busy:
            raise CodeGemError("CodeGem is still working. Wait for it, or stop it, and then reject.")
        stuck = 0
        async with self._lock:
            for name, pending in reversed(self._pending().items()):
                if name not in ids:
                    continue
                reversal = pending.reversal(await document.cells(outputs=False))
                if reversal.obstacles:
                    stuck += 1
                    continue
                await document.apply(reversal.changes)
                pending.settle("rejected")
                self._tell_model(name, pending)
        self._state.pool.changed()
        if stuck:
            raise CodeGemError(f"Kept {counted(stuck, 'cell')} in which you have edited the changed lines.")

    def _tell_model(self, name: str, pending: Pending) -> None:
        outcome = "It is gone again" if pending.original is None else "It is as it was before"
        for session in {author.session for author in self._authors_of(pending)} - {""}:
            conversation = self._state.pool.agent(session).conversation
            with suppress(CodeGemError):  # another process has it now
                conversation.claim(may_fork=False)
                conversation.add_news(f"The user rejected your change to cell [{name}]. {outcome}.")

    def _authors_of(self, pending: Pending) -> list[Author]:
        return [self._authors[str(record.folder.path)] for record in pending.records]

    def _pending(self) -> dict[str, Pending]:
        records = []
        for author in list(self._authors.values()):
            if own := list(unsettled(TurnFolder(Path(author.folder)), Path(author.notebook))):
                records += own
            else:
                del self._authors[author.folder]
        return by_cell(records)

    async def _look(self) -> None:
        await asyncio.sleep(SETTLING_SECONDS)
        async with self._lock:
            self._is_due = False
            with suppress(CodeGemError):  # the tab has gone; it asks again when it is back
                await self._publish()

    async def _publish(self) -> None:
        was_busy, pending, shown = self._state.is_busy, self._pending(), set[str]()
        for document in (copies := await self._link.copies(self._link.running, is_notebook=True)):
            cells = await document.cells(outputs=False)
            changes = [view for name, each in pending.items() if (view := self._view(name, each, cells))]
            shown |= {change["id"] for change in changes}
            self._link.publish(
                "cell:review",
                documents=[each.id for each in (document, *document.twins)],
                changes=changes,
                outdated=self._runs.outdated(cells),
                authors=list(self._authors.values()),
            )
        # What the user has taken back by hand must not return. A turn records a change before it makes it.
        for name in pending.keys() - shown if copies and not was_busy else ():
            pending[name].settle("accepted")

    def _view(self, name: str, pending: Pending, cells: Sequence[Cell]) -> JSONObject | None:
        """`cell` is where it is shown: for one that was deleted, the cell above; or None at the top."""
        reversal = pending.reversal(cells)
        cell = next((cell for cell in cells if cell.id == reversal.ids.get(name, name)), None)
        if not (reversal.changes or (cell and reversal.obstacles)):
            return None
        # Against what Reject would leave, the user's typing is no part of the diff.
        original = reversal.changes[-1].new if reversal.changes else pending.original
        if cell is None or original is None:
            verb = "Added" if cell else "Deleted"
        else:
            is_moved = original == cell.source and cell.kind == pending.records[0].change.kind
            verb = "Moved" if is_moved else "Changed"
        is_scripted = any(author.is_scripted for author in self._authors_of(pending))
        return {
            "id": name,
            "cell": cell.id if cell else reversal.changes[0].after,
            "verb": verb,
            "original": original,
            "is_scripted": is_scripted,
            "is_stuck": bool(reversal.obstacles),
        }
