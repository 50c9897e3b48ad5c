"""VS Code names a cell by a counter that starts anew whenever the notebook is opened. Its text lasts."""

import uuid
from contextlib import suppress
from pathlib import Path

from codegem_jupyter.errors import ToolError


def is_cell(cell: str | None) -> bool:
    return (cell or "").startswith("vscode-notebook-cell:")


def saved_ids(notebook: Path | None, source: str) -> list[str]:
    """The ids of the cells that have this text in the notebook's file."""
    from codegem_jupyter.notebook.file import notebook_cells
    from codegem_jupyter.sessions.bookmark import source_digest

    with suppress(ToolError, OSError):
        wanted = source_digest(source)
        cells = notebook_cells(notebook) if notebook else []
        return [cell.id for cell in cells if cell.kind == "code" and source_digest(cell.source) == wanted]
    return []


class CellNames:
    """Gives each cell the name under which its text ran before the notebook was last opened."""

    def __init__(self, _state: object) -> None:
        self._session = ""
        self._names: dict[str, str] = {}  # by VS Code's name

    def lasting(self, cell: str, session: str, digest: str, saved: list[str], sources: dict[str, str]) -> str:
        """`saved` are the cell's possible ids in the file. `sources` is the bookmark's, and is updated."""
        if session != self._session:  # a remote kernel outlives the editor's tab
            self._session, self._names = session, {}
        if cell not in self._names:
            same = [name for name, known in sources.items() if known == digest]
            # Twins run from the top. Older ones than the file has were deleted, or cut and pasted.
            twins = len(saved) or len(same)
            names = [*same[-twins:], *same[:-twins], *saved, uuid.uuid4().hex[:8]]
            self._names[cell] = next(name for name in names if name not in self._names.values())
        sources[self._names[cell]] = digest
        return self._names[cell]
