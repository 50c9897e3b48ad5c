"""What the user has allowed beyond the mode: seeing it, adding to it, and taking it back."""

from pathlib import Path

from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.results import Table
from codegem_jupyter.errors import CodeGemError, unknown


async def grant(pool: AgentPool, user: User, folder: str) -> str:
    if not (path := Path(folder).expanduser().resolve()).is_dir():
        raise CodeGemError(f"{path} is not a folder. Name the folder that holds the data.")
    if Path.home().resolve().is_relative_to(path):
        raise CodeGemError(f"{path} holds your keys and settings too. Name just the folder with the data.")
    pool.host.granted.add(path)
    pool.changed()
    return f"The agent may read {path} until this kernel ends. The setting `readable` makes that last."


async def grants(pool: AgentPool, user: User) -> Table:
    rows = [(str(folder), "read", "this kernel") for folder in sorted(pool.host.granted)]
    rows += [(folder, "read", "the setting `readable`") for folder in pool.settings().readable]
    rows += [(tool, "run unconfined, unasked", "this kernel") for tool in sorted(pool.host.trusted)]
    return Table(
        ["name", "allowed", "for"], rows, "`revoke NAME` takes one back." if rows else "Nothing is granted."
    )


async def revoke(pool: AgentPool, user: User, name: str) -> str:
    host, path, readable = pool.host, Path(name).expanduser().resolve(), pool.settings().readable
    kept = tuple(folder for folder in readable if Path(folder).expanduser().resolve() != path)
    if name not in host.trusted and path not in host.granted and kept == readable:
        raise CodeGemError(unknown("grant", name, [*host.granted, *readable, *host.trusted]))
    host.trusted.discard(name)
    host.granted.discard(path)
    pool.config.update({"readable": kept} if kept != readable else {})
    pool.changed()
    return f"Took back {name}."
