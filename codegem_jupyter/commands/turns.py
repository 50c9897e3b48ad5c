"""Running a turn, and seeing or taking back its changes."""

from collections.abc import Sequence

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.attachments import ImageSource
from codegem_jupyter.agent.host import Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.desk import Desk
from codegem_jupyter.commands.results import Diff
from codegem_jupyter.errors import CodeGemError


async def run(
    desk: Desk,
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
) -> Turn:
    if auto and mode not in (None, "auto"):
        raise CodeGemError(f"--auto contradicts --mode {mode}. Give one of them.")
    asked = Prompt(prompt, image, cell, new, context, failed_cell)
    return await desk.ask(asked, user, model=model, mode="auto" if auto else mode, session=session)


async def diff(desk: Desk, user: User, *, session: str | None = None) -> Diff | str:
    turn = desk.latest(session).undoable()
    return Diff(turn.diff) if turn else "No change by `write` or `edit` is left to show."


async def undo(desk: Desk, user: User, *, session: str | None = None, turn: Turn | None = None) -> str:
    agent = desk.current if turn else desk.latest(session)
    report = await agent.take_back(turn)
    desk.changed()
    return captions.undone(report, agent.root)
