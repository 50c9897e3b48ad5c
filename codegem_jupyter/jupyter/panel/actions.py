"""From what the user does in the panel to the commands of the one table."""

import re
import uuid
from collections.abc import Sequence

from codegem_jupyter.commands.parsing import CommandLine, parse_line
from codegem_jupyter.commands.table import Front, commands_in
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import Image
from codegem_jupyter.notebook import view
from codegem_jupyter.notebook.cells import CellChange
from codegem_jupyter.text import clipped

LONGEST_CELL = 6_000


def command(name: str, argument: str = "", **options: object) -> CommandLine:
    return CommandLine(commands_in(Front.PANEL)[name], argument, options)


async def parsed(state: KernelState, text: str, images: Sequence[Image], cell: str | None) -> CommandLine:
    """A prompt may start with a path such as `/data/sales.csv`, which is no command."""
    typed = parse_line(text[1:], Front.PANEL) if re.match(r"/\w+(\s|$)", text) else command("run", text)
    if images and typed.command.name != "run":
        raise CodeGemError(f"/{typed.command.name} takes no images. Send them with a prompt.")
    if images:
        typed.options["image"] = [*typed.options.get("image", ()), *images]
    if cell:
        typed.options["context"] = await _about(state, cell)
        typed.options["failed_cell"] = cell if state.last_error(cell) else ""
    return typed


async def insert_cell(state: KernelState, source: str) -> None:
    """Below the cell that the user is in."""
    editor = state.editor
    after = await editor.link.selected_cell() if editor.link else None
    if not editor.link or not after:
        raise CodeGemError(
            "Cells can be inserted only in JupyterLab with CodeGem's extension. Copy the code."
        )
    await editor.link.apply(editor.running, [CellChange(uuid.uuid4().hex[:8], "code", None, source, after)])


async def _about(state: KernelState, cell_id: str) -> str:
    notebook = state.editor.running
    cells = [cell for cell in await state.editor.cells(notebook) or () if cell.id == cell_id]
    if not cells:
        raise CodeGemError("That cell is no longer in the notebook. Choose another.")
    (text,) = view.render(cells, state.secrets(), outputs=state.pool.settings().share_values)
    failure = None if cells[0].edited else state.last_error(cell_id)  # it quotes the cell too
    return f"The user means this cell of {notebook.name}:\n{failure or clipped(text, LONGEST_CELL)}"
