"""The commands that need a kernel."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from codegem_jupyter.agent.host import Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.desk import Desk
from codegem_jupyter.commands.turns import run
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.tools.arguments import validated
from codegem_jupyter.tools.python import Python
from codegem_jupyter.workspace.host import CellChange

FIX = "Fix the cause of the last error."


class KernelDesk(Desk, ABC):
    @abstractmethod
    def last_error(self) -> str | None:
        """The last exception's traceback, the cell that raised it, and the cells that it depends on."""

    @abstractmethod
    def failed_cell(self) -> str:
        """The id of the cell that raised it, where the editor gives one."""

    @abstractmethod
    def reload_modules(self) -> str: ...

    @abstractmethod
    def show_chat(self) -> None: ...


async def fix(desk: KernelDesk, user: User, *, cell: str | None = None, **flags: Any) -> Turn | str:
    if error := desk.last_error():
        return await run(desk, user, FIX, cell=cell, context=error, failed_cell=desk.failed_cell(), **flags)
    # In Restart & Run All the error is gone, because it was fixed.
    home = desk.bookmark.prompts.get(cell or "") if desk.is_first_run(cell) else None
    saved = home and await desk.show_saved(desk.agent(home), Prompt(FIX, cell=cell), user)
    return saved or "There is nothing to fix: no cell has failed in this kernel."


async def keep(desk: KernelDesk, user: User) -> str:
    turn = desk.last_turn or next(reversed(desk.current.turns), None)
    calls = turn.finished_calls if turn else []
    worked = [each.call for each in calls if each.call.name == "python" and not each.result.failed]
    if not worked:
        raise CodeGemError("There is nothing to keep: the last turn ran no Python that worked.")
    editor = desk.host.editor
    if editor is None or editor.running is None:
        raise CodeGemError("There is no notebook to add the cell to.")
    source = "\n\n".join(dict.fromkeys(validated(Python, call)["code"].strip() for call in worked))
    cells = await editor.cells(editor.running) or []
    after = editor.prompt_cell or (cells[-1].id if cells else None)
    await editor.apply(editor.running, [CellChange(uuid.uuid4().hex[:8], "code", None, source, after)])
    return "Added the code as a new cell. It has not run."


async def reload(desk: KernelDesk, user: User) -> Callable[[], str]:
    return desk.reload_modules


async def chat(desk: KernelDesk, user: User) -> Callable[[], None]:
    return desk.show_chat
