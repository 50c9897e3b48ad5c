"""What the JupyterLab extension calls, and where its messages go."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.jupyter.browser import Link
from codegem_jupyter.jupyter.in_cells.runs import Runs
from codegem_jupyter.jupyter.shell import identity, patches
from codegem_jupyter.jupyter.state import KernelState, state_of
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import CellChange

if TYPE_CHECKING:
    from codegem_jupyter.jupyter.in_cells.service import CellService


def connect(shell: InteractiveShell) -> bool:
    """Executed when a kernel starts, and before each prompt cell."""
    state_of(shell).part(Receiver)(identity.request(shell)["metadata"]["codegem"])
    return True


class Receiver:
    def __init__(self, state: KernelState) -> None:
        self._state = state
        self._link = state.editor.link = Link(state.shell.kernel, state.renamed)  # type: ignore[attr-defined]
        self._link.on_apply = self._on_apply
        self._cells: CellService | None = None  # imported once there is work for it
        state.part(Runs)
        patches.listen_on_control(state.shell.kernel, self)  # type: ignore[attr-defined]

    def __call__(self, message: JSONObject) -> None:
        """On the kernel's threads, so it never waits."""
        kind = message["kind"]
        is_links_own = self._link.receive(message, is_busy=self._state.is_busy)
        if kind.startswith("cell:") or (self._cells and kind in ("hello", "bye")):
            self._cell_service().receive(message)
        elif not is_links_own:
            from codegem_jupyter.jupyter.panel.docked import DockedPanel

            self._state.part(DockedPanel).receive(message)

    def _on_apply(self, path: Path, changes: Sequence[CellChange]) -> None:
        if path == self._link.running and (ids := {each.id for each in changes if each.old != each.new}):
            self._cell_service().review.note_change(path, ids)

    def _cell_service(self) -> "CellService":
        from codegem_jupyter.jupyter.in_cells.service import CellService

        self._cells = self._state.part(CellService)
        return self._cells
