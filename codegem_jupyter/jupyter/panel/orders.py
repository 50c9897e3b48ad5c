"""From what the user does in the panel to the commands of the one table."""

import re
import uuid
from collections.abc import Sequence
from pathlib import Path

from codegem_jupyter.commands.parsing import Order, parse_line
from codegem_jupyter.commands.table import Front, commands_in
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.assistant import Assistant
from codegem_jupyter.messages import Image
from codegem_jupyter.text import clipped
from codegem_jupyter.workspace import notebook_view
from codegem_jupyter.workspace.host import CellChange
from codegem_jupyter.workspace.secrets import Secrets

LONGEST_CELL = 6_000


def command(name: str, argument: str = "", **options: object) -> Order:
    return Order(commands_in(Front.PANEL)[name], argument, options)


async def typed(assistant: Assistant, text: str, images: Sequence[Image], cell: str | None) -> Order:
    """A prompt may start with a path such as `/data/sales.csv`, which is no command."""
    order = parse_line(text[1:], Front.PANEL) if re.match(r"/\w+(\s|$)", text) else command("run", text)
    if images and order.command.name != "run":
        raise CodeGemError(f"/{order.command.name} takes no images. Send them with a prompt.")
    if images:
        order.options["image"] = [*order.options.get("image", ()), *images]
    if cell:
        order.options["context"] = await _about(assistant, cell)
        order.options["failed_cell"] = cell if assistant.last_error(cell) else ""
    return order


async def insert_cell(assistant: Assistant, source: str) -> None:
    """Below the cell that the user is in."""
    editor = assistant.editor
    after = await editor.link.selected_cell() if editor.link else None
    if not editor.link or not after:
        raise CodeGemError(
            "Cells can be inserted only in JupyterLab with CodeGem's extension. Copy the code."
        )
    await editor.link.apply(editor.running, [CellChange(uuid.uuid4().hex[:8], "code", None, source, after)])


async def _about(assistant: Assistant, cell_id: str) -> str:
    notebook = assistant.editor.running
    cells = [cell for cell in await assistant.editor.cells(notebook) or () if cell.id == cell_id]
    if not cells:
        raise CodeGemError("That cell is no longer in the notebook. Choose another.")
    secrets = Secrets.find(assistant.settings(), assistant.root, Path.cwd())
    (view,) = notebook_view.render(cells, secrets, outputs=assistant.settings().share_values)
    failure = None if cells[0].edited else assistant.last_error(cell_id)  # it quotes the cell too
    return f"The user means this cell of {notebook.name}:\n{failure or clipped(view, LONGEST_CELL)}"
