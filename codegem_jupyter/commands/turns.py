"""Running a turn, and seeing or taking back its changes."""

from collections.abc import Sequence

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.context.attachments import ImageSource
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.results import Diff
from codegem_jupyter.errors import CodeGemError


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
    turn = pool.latest(session).undoable()
    return Diff(turn.diff) if turn else "No change by `write` or `edit` is left to show."


async def undo(pool: AgentPool, user: User, *, session: str | None = None, turn: Turn | None = None) -> str:
    agent = pool.current if turn else pool.latest(session)
    report = await agent.take_back(turn)
    pool.changed()
    return captions.undone(report, agent.root)
