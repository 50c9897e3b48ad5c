"""Running a turn, and seeing or taking back its changes."""

from collections.abc import Sequence

from codegem_jupyter.agent import Agent, captions
from codegem_jupyter.agent.context.attachments import ImageSource
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.results import Diff
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Notice
from codegem_jupyter.text import one_line


async def run(
    pool: AgentPool,
    user: User,
    prompt: str,
    *,
    model: str | None = None,
    mode: str | None = None,
    auto: bool = False,
    session: str | None = None,
    new: bool = False,
    image: Sequence[ImageSource] = (),
    cell: str | None = None,
    context: str = "",
    failed_cell: str = "",
) -> Turn | str:
    if auto and mode not in (None, "auto"):
        raise CodeGemError(f"--auto contradicts --mode {mode}. Give one of them.")
    asked = Prompt(prompt, image, cell, new, context, failed_cell)
    settings = pool.settings(model=model, mode="auto" if auto else mode)
    route = pool.route(asked, model, session)
    if route.saved_in and (saved := await pool.show_saved(route.saved_in, asked, user, settings)) is not None:
        return saved
    async with pool.using(route.target, cell, user, is_named=bool(session)) as agent:
        return await agent.take_turn(asked, user, settings, pool.on_event if agent is pool.current else ())


async def diff(pool: AgentPool, user: User, *, session: str | None = None) -> Diff | str:
    _, turn = _to_undo(pool, session)
    if turn:
        user.show(Notice(f"The changes for {one_line(turn.prompt, 80)!r}:"))
    return Diff(turn.diff) if turn else "No change is left to show."


async def undo(pool: AgentPool, user: User, *, session: str | None = None, turn: Turn | None = None) -> str:
    agent, turn = (pool.current, turn) if turn else _to_undo(pool, session)
    return await _take_back(pool, agent, turn, again=False)


async def redo(pool: AgentPool, user: User, *, session: str | None = None) -> str:
    found = [(agent, agent.redoable()) for agent in pool.recent(session)]
    return await _take_back(
        pool, *max(found, key=lambda it: it[1].changes.undone_at() if it[1] else 0), again=True
    )


def _to_undo(pool: AgentPool, session: str | None) -> tuple[Agent, Turn | None]:
    found = [(agent, agent.undoable()) for agent in pool.recent(session)]
    return max(
        found, key=lambda it: (not it[1].changes.is_stuck(), it[1].record.time) if it[1] else (False, 0)
    )


async def _take_back(pool: AgentPool, agent: Agent, turn: Turn | None, *, again: bool) -> str:
    report = await agent.take_back(turn, again=again)
    pool.changed()
    assert turn
    heading = f"{'Redo' if again else 'Undo'} of {one_line(turn.prompt, 80)!r}:"
    return f"{heading}\n{captions.undone(report, agent.root)}"
