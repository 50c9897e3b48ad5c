"""Carrying out a command in a kernel, and the commands that need one."""

from collections.abc import Callable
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
from codegem_jupyter.text import digest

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


async def fix(
    state: KernelState, user: User, hint: str, *, cell: str | None = None, **flags: Any
) -> Turn | str:
    pool, editor, prompt = state.pool, state.editor, f"{FIX} {hint}".strip()
    if editor.link and (cells := await editor.link.cells(editor.running)) is not None:
        state.errors.forget_all_but({each.id for each in cells})
    if error := state.last_error():
        return await run(
            pool, user, prompt, cell=cell, context=error, failed_cell=state.errors.latest or "", **flags
        )
    # In Restart & Run All the error is gone, because it was fixed.
    home = pool.bookmark.prompts.get(cell or "") if pool.is_first_run(cell) else None
    saved = await pool.show_saved(home, Prompt(prompt, cell=cell), user, pool.settings()) if home else None
    return "There is nothing to fix: no cell has failed in this kernel." if saved is None else saved


async def keep(state: KernelState, user: User) -> str:
    turn, editor = state.pool.last_turn or next(reversed(state.pool.current.turns), None), state.editor
    if not turn or not (sources := as_cells(turn.record)):
        raise CodeGemError("There is nothing to keep: the last turn ran no Python that worked.")
    origin = turn.record.cell or turn.record.id

    def id_of(source: str) -> str:
        """By this a kept cell is known again, and also whether the user has altered it."""
        return digest(f"{origin} {source}")[:8]

    cells, kept = await editor.cells(editor.running) or [], {id_of(it): it for it in sources}
    there = {cell.id for cell in cells} | {id_of(cell.source) for cell in cells}
    if editor.link and kept.keys() <= there:
        return "The notebook has that code already."
    changes, after = [], editor.prompt_cell or (cells[-1].id if cells else None)
    for cell_id, source in kept.items():
        if all(cell.id != cell_id for cell in cells):
            changes.append(CellChange(cell_id, "code", None, source, after))
        after = cell_id
    # What was kept from an earlier run of the same prompt cell gives way, unless it has been altered.
    outdated = [it for it in cells if it.id == id_of(it.source) and it.id not in kept]
    await editor.apply(
        editor.running, [*changes, *(CellChange(it.id, it.kind, it.source, None) for it in outdated)]
    )
    return f"{'Replaced' if outdated else 'Added'} the code below. It has not run."


async def reload(state: KernelState, user: User) -> str:
    return await user.run_in_main(lambda: state.modules.reload(state.shell.user_ns))


HANDLERS: dict[str, Callable[..., Any]] = {"fix": fix, "keep": keep, "reload": reload}
