"""Which source each cell ran with, and so which cells a change of CodeGem's has put out of date."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from IPython.core.interactiveshell import ExecutionResult

from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.dependencies import outdated
from codegem_jupyter.notebook.prompts import own_code


@dataclass(frozen=True)
class Run:
    source: str
    at: int
    since: int  # its first run with this source
    earlier: str | None  # the source that it ran with before that


class Runs:
    def __init__(self, state: KernelState) -> None:
        self.on_run: Callable[[], None] = lambda: None
        self._runs: dict[str, Run] = {}
        self._changed: dict[str, int] = {}  # when CodeGem changed each; the user's own edits mark nothing
        self._clock = count()
        state.shell.events.register("post_run_cell", self._note)

    def note_change(self, ids: Iterable[str]) -> None:
        self._changed |= dict.fromkeys(ids, next(self._clock))

    def outdated(self, cells: Sequence[Cell]) -> list[str]:
        """The ids of the cells to run again, in the notebook's order."""
        runs = dict(self._runs)  # a cell may be running
        now = [
            replace(cell, source=own_code(cell.source), execution_count=int(cell.id in runs))
            for cell in cells
            if cell.kind == "code"
        ]
        due: set[str] = set()
        for name, changed_at in list(self._changed.items()):
            run, cell = runs.get(name), next((cell for cell in now if cell.id == name), None)
            has_run = run and cell and run.source == cell.source
            was = None if run is None else run.earlier if has_run else run.source
            since = run.since if run and has_run else math.inf if cell else changed_at
            before = [each for each in now if each.id != name]
            before += [] if was is None else [Cell(name, "code", was, execution_count=1)]
            if found := {each for each in outdated(before, now) if runs[each].at < since}:
                due |= found if has_run else {name, *found}
            elif has_run or not cell:
                del self._changed[name]
        return [cell.id for cell in now if cell.id in due]

    def _note(self, result: ExecutionResult | None) -> None:
        if not (result and result.info and (cell := getattr(result.info, "cell_id", None))):
            return
        source, at, last = own_code(result.info.raw_cell or ""), next(self._clock), self._runs.get(cell)
        is_same = last and last.source == source
        self._runs[cell] = (
            replace(last, at=at) if last and is_same else Run(source, at, at, last.source if last else None)
        )
        if self._changed:
            self.on_run()
