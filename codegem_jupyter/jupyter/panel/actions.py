"""From what the user does in the panel to the commands of the one table."""

import asyncio
import os
import re
import uuid
from collections.abc import Sequence

from codegem_jupyter.agent.context.skills import invoked
from codegem_jupyter.commands.parsing import CommandLine, parse_line
from codegem_jupyter.commands.table import Front, commands_in
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.folders import working_directory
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
    name = re.match(r"/(\w+)(?!\S)", text)
    is_command = name and (name[1] in commands_in(Front.PANEL) or not invoked(text, state.pool.root))
    typed = parse_line(text[1:], Front.PANEL) if is_command else command("run", text)
    if images and typed.command.name != "run":
        raise CodeGemError(f"/{typed.command.name} takes no images. Send them with a prompt.")
    if images:
        typed.options["image"] = [*typed.options.get("image", ()), *images]
    if cell:
        typed.options |= await _about(state, cell)
    return typed


class Inserter:
    """Puts code below the cell that the user is in, and further code below that."""

    def __init__(self, state: KernelState) -> None:
        self._editor = state.editor
        self._turn = asyncio.Lock()  # clicks take effect in their order
        self._latest: dict[str, str] = {}  # the selected cell, and the last one inserted for it

    async def insert(self, source: str) -> None:
        async with self._turn:
            link, notebook = self._editor.link, self._editor.running
            if not link or not (selected := await link.selected_cell()):
                raise CodeGemError(
                    "Cells can be inserted only in JupyterLab with CodeGem's extension. Copy the code."
                )
            ids, latest = [cell.id for cell in await link.cells(notebook) or ()], self._latest.get(selected)
            change = CellChange(
                uuid.uuid4().hex[:8], "code", None, source, latest if latest in ids else selected
            )
            await link.apply(notebook, [change])
            self._latest = {selected: change.id}


async def _about(state: KernelState, cell_id: str) -> dict[str, str]:
    notebook = state.editor.running
    cells = [cell for cell in await state.editor.cells(notebook) or () if cell.id == cell_id]
    if not cells:
        raise CodeGemError("That cell is no longer in the notebook. Choose another.")
    cell, secrets = cells[0], state.secrets()
    (text,) = view.render([cell], secrets, outputs=state.pool.settings().share_values)
    # The kernel remembers an error until the cell runs again, however it was changed meanwhile.
    has_failed = any(output.get("ename") for output in cell.outputs)
    failure = state.last_error(cell_id) if has_failed else None
    parts = [clipped(text, LONGEST_CELL)]
    if failure and not cell.edited:
        is_quoted = f"```python\n{secrets.mask(cell.source).strip()}\n```" in failure
        parts = [failure] if is_quoted else [*parts, failure]
    cwd, root = working_directory(), state.pool.root
    is_near = cwd.is_relative_to(root) and notebook.is_relative_to(root)
    name = os.path.relpath(notebook, cwd) if is_near else notebook  # as the tools resolve it
    context = "\n".join([f"The user means this cell of {name}:", *parts])
    return {"context": context, "failed_cell": cell_id if has_failed else ""}
