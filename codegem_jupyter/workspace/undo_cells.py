"""Taking back a change to the cells of a notebook that was open in an editor."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Cell, CellChange, Editor
from codegem_jupyter.notebook.file import NotebookFile
from codegem_jupyter.workspace.undo_store import LiveEdit

Recording = Callable[[Path, Sequence[CellChange]], AbstractContextManager[None]]


async def revert(edit: LiveEdit, editor: Editor | None, recording: Recording) -> None:
    """Raises `ToolError` with the reason why any of it remains. What is done, is done inside `recording`."""
    path = edit.path
    live = await editor.cells(path) if editor else None
    if editor and editor.running == path and (editor.only_offers or live is None):
        raise ToolError(
            "Without the JupyterLab extension its cells cannot be changed. Delete new ones yourself."
        )
    data = files.read_existing(path) if live is None else b""
    notebook = NotebookFile(data, path)

    async def apply(inverse: Sequence[CellChange]) -> None:
        with recording(path, inverse):
            if editor and live is not None:
                await editor.apply(path, inverse)
            else:  # it has been closed since
                files.replace_file(path, files.encode(notebook.changed(inverse), data))

    await _revert_cells(edit, notebook.cells if live is None else live, apply)


async def _revert_cells(
    edit: LiveEdit, cells: Sequence[Cell], apply: Callable[[Sequence[CellChange]], Awaitable[None]]
) -> None:
    """Revert the cells that are as the agent left them; then report the others."""
    sources, inverse, touched = {cell.id: cell.source for cell in cells}, [], []
    for change in reversed(edit.cells):
        current = sources.get(change.id)
        if current == change.new and change.id not in touched:
            is_anchored = change.after is None or change.after in sources
            after = change.after if is_anchored else next(reversed(sources), None)
            inverse.append(replace(change, old=change.new, new=change.old, after=after))
            if change.old is None:
                del sources[change.id]
            else:
                sources[change.id] = change.old
        elif current is None or current != change.old:
            touched.append(change.id)
    if inverse:
        await apply(inverse)
    if touched:
        listing = ", ".join(f"[{name}]" for name in dict.fromkeys(touched))
        raise ToolError(f"Some cells have changed since, or cannot be found: {listing}.")
