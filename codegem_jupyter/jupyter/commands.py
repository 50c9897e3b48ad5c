"""Carrying out a command in a kernel, and the commands that need one."""

import uuid
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.review.evidence import as_cells
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.parsing import CommandLine
from codegem_jupyter.commands.results import Result
from codegem_jupyter.commands.turns import run
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Notice
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.notebook.cells import CellChange

FIX = "Fix the cause of the last error."
NOT_REPEATED = "`{}` was done before the restart, and is not repeated. Run the cell again to repeat it."


async def execute(state: KernelState, typed: CommandLine, user: User, cell: str | None = None) -> Result:
    """Run a command, or with `run` a prompt, for the panel or for the magic in `cell`."""
    state.follow_notebook()
    pool, command = state.pool, typed.command
    root, acts = pool.root, pool.bookmark.commands
    was_done = cell and command.acts and pool.is_first_run(cell) and acts.get(cell) == command.name
    new_turn = pool.last_turn if pool.is_last_turn_new else None  # its prompt was asked afresh
    if was_done and not (new_turn and command.name == "undo" and new_turn.undoable):
        return NOT_REPEATED.format(command.name)
    options = typed.options | ({"cell": cell} if cell and command.name in ("run", "fix") else {})
    handler, subject = (command.handler, pool) if command.module else (HANDLERS[command.name], state)
    state.modules.before_work(root)
    try:
        result: Result = await handler(subject, user, *typed.arguments, **options)
    finally:
        if names := ", ".join(state.modules.newly_outdated(root)):
            user.show(Notice(f"The kernel still has the old {names}. To update it: %codegem reload"))
    if cell and command.acts:
        acts[cell] = command.name
        pool.save_bookmark()
    return result


async def fix(state: KernelState, user: User, *, cell: str | None = None, **flags: Any) -> Turn | str:
    pool = state.pool
    if error := state.last_error():
        return await run(
            pool, user, FIX, cell=cell, context=error, failed_cell=state.errors.latest or "", **flags
        )
    # In Restart & Run All the error is gone, because it was fixed.
    home = pool.bookmark.prompts.get(cell or "") if pool.is_first_run(cell) else None
    saved = await pool.show_saved(home, Prompt(FIX, cell=cell), user, pool.settings()) if home else None
    return "There is nothing to fix: no cell has failed in this kernel." if saved is None else saved


async def keep(state: KernelState, user: User) -> str:
    turn, editor = state.pool.last_turn or next(reversed(state.pool.current.turns), None), state.editor
    if not (sources := as_cells(turn.record) if turn else []):
        raise CodeGemError("There is nothing to keep: the last turn ran no Python that worked.")
    cells = await editor.cells(editor.running) or []
    if editor.link and set(sources) <= {cell.source for cell in cells}:
        return "The notebook has that code already."
    ids = [editor.prompt_cell or (cells[-1].id if cells else None), *(uuid.uuid4().hex[:8] for _ in sources)]
    changes = [
        CellChange(str(new), "code", None, it, after)
        for (after, new), it in zip(pairwise(ids), sources, strict=True)
    ]
    await editor.apply(editor.running, changes)
    return "Added the code below. It has not run."


async def reload(state: KernelState, user: User) -> str:
    return await user.run_in_main(lambda: state.modules.reload(state.shell.user_ns))


HANDLERS: dict[str, Callable[..., Any]] = {"fix": fix, "keep": keep, "reload": reload}
