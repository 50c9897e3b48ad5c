"""Listing, resuming, naming, deleting, compacting, pricing and recording conversations."""

import shutil
import time
from pathlib import Path

from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.commands.results import Table
from codegem_jupyter.commands.table import Front, commands_in
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.models.replay import save_recording
from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.text import counted, one_line


async def sessions(pool: AgentPool, user: User) -> Table:
    notebooks = Bookmark.notebooks(pool.root)
    rows = [
        (
            name,
            name == pool.bookmark.current,
            *_overview(pool.root, name),
            notebooks.get(name) or directory.stem_of(name),
        )
        for name in directory.names(pool.root)
    ]
    return Table(["name", "current", "model", "turns", "updated", "first_prompt", "title", "notebook"], rows)


async def rename(pool: AgentPool, user: User, title: str, *, session: str | None = None) -> str:
    conversation = (pool.latest(session) if session else pool.current).conversation
    if not conversation.turns:
        raise CodeGemError("There is nothing to rename: the conversation is empty.")
    conversation.rename(one_line(title, 80))
    pool.changed()
    return f"The conversation is now called {conversation.title!r}."


async def delete(pool: AgentPool, user: User, name: str) -> str:
    """A script cannot be asked, and has named what it means."""
    agent = pool.latest(name)
    title, cost = one_line(agent.conversation.title or name, 60), "Its turns can then no longer be undone."
    if (
        await user.ask(Question(f"Delete {title!r}? {cost}", ("Delete", "Cancel"), keys=("yes", "no")))
        == "Cancel"
    ):
        return "Nothing was deleted."
    agent.refuse_if_busy()
    copies = [turn.changes.folder.path for turn in agent.all_turns]
    agent.conversation.delete()
    for folder in copies:
        shutil.rmtree(folder, ignore_errors=True)
    pool.switch(None if name == pool.bookmark.current else pool.bookmark.current)
    return f"Deleted {title!r}."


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


def _overview(root: Path, name: str) -> tuple[str, int | None, str, str, str]:
    path = directory.path_of(root, name)
    updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(path.stat().st_mtime))
    try:
        conversation = Conversation(path)
    except CodeGemError as error:  # one that cannot be opened must not hide the others
        return "", None, updated, str(error), ""
    branch = conversation.branch()
    first = one_line(branch[0].request.prompt, 60) if branch else ""
    return conversation.model, len(branch), updated, first, one_line(conversation.title, 60)


async def new(pool: AgentPool, user: User) -> str:
    left = pool.current.conversation
    pool.switch()
    return "Started a new conversation." + f" `resume {left.name}` goes back to the last." * bool(left.turns)


async def help(pool: AgentPool, user: User) -> str:  # noqa: A001
    commands = commands_in(Front.PANEL).values()
    return "\n".join(f"`{f'/{it.name} {it.argument}'.strip()}` {it.summary}" for it in commands)
