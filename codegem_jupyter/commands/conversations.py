"""Listing, resuming, compacting, pricing and recording conversations."""

import time
from pathlib import Path

from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.results import Table
from codegem_jupyter.commands.table import Front, overview
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.models.replay import save_recording
from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.text import counted, one_line


async def sessions(pool: AgentPool, user: User) -> Table:
    rows = [
        (name, name == pool.bookmark.current, *_overview(pool.root, name))
        for name in directory.names(pool.root)
    ]
    return Table(["name", "current", "model", "turns", "updated", "first_prompt"], rows)


async def resume(pool: AgentPool, user: User, name: str) -> str:
    agent = pool.resume(name)
    return f"Resumed {name}: {counted(len(agent.turns), 'turn')} with {agent.model}."


async def compact(pool: AgentPool, user: User, *, session: str | None = None) -> None:
    agent = pool.latest(session)
    await agent.compact(user, pool.settings(model=agent.conversation.model or None))
    pool.changed()


async def usage(pool: AgentPool, user: User, *, session: str | None = None) -> Table:
    turns = pool.latest(session).all_turns
    costs = [turn.cost for turn in turns]
    rows = [
        (one_line(turn.prompt, 40), turn.model, *vars(turn.usage).values(), cost)
        for turn, cost in zip(turns, costs, strict=True)
    ]
    tokens = counted(sum(turn.usage.total for turn in turns), "token")
    price = "unknown" if None in costs else f"about ${sum(filter(None, costs)):.4f}"
    columns = ["request", "model", "prompt", "output", "cached", "thinking", "cost"]
    return Table(columns, rows, f"{tokens} in all. The cost is {price}.")


async def record(pool: AgentPool, user: User, file: str, *, session: str | None = None) -> str:
    agent = pool.latest(session)
    if not agent.turns:
        raise CodeGemError("There is nothing to record: the conversation is empty.")
    save_recording(Path(file).expanduser(), [(turn.prompt, turn.replies) for turn in agent.turns])
    return f"Saved {counted(len(agent.turns), 'turn')}. Play them with the model replay/{file}."


def _overview(root: Path, name: str) -> tuple[str, int | None, str, str]:
    path = directory.path_of(root, name)
    updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(path.stat().st_mtime))
    try:
        conversation = Conversation(path)
    except CodeGemError as error:  # one that cannot be opened must not hide the others
        return "", None, updated, str(error)
    branch = conversation.branch()
    return conversation.model, len(branch), updated, one_line(branch[0].request.prompt, 60) if branch else ""


async def new(pool: AgentPool, user: User) -> str:
    left = pool.current.conversation
    pool.switch()
    return "Started a new conversation." + f" `resume {left.name}` goes back to the last." * bool(left.turns)


async def help(pool: AgentPool, user: User) -> str:  # noqa: A001
    return overview(Front.PANEL)
