"""Building and querying the code index."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from codegem_jupyter import retrieval
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.parsing import whole_number
from codegem_jupyter.commands.results import Table
from codegem_jupyter.processes.threads import in_thread

T = TypeVar("T")


async def index(pool: AgentPool, user: User) -> Table:
    code = retrieval.CodeIndex.shared(pool.root, pool.settings())
    rows = await _off_the_loop(code.update, user)
    return Table.of(retrieval.FileRow, rows, str(code.coverage()))


async def search(pool: AgentPool, user: User, query: str, *, limit: str = "10") -> Table:
    code = retrieval.CodeIndex.shared(pool.root, pool.settings())
    # Only a kernel lives long enough to embed in the background.
    find = partial(code.find, query, whole_number("--limit", limit), fill=pool.host.namespace is not None)
    results = await _off_the_loop(find, user)
    nothing = "" if results.hits else f"Nothing matches {query!r}. "
    return Table.of(retrieval.Hit, results.hits, f"{nothing}{results.coverage}")


async def _off_the_loop(work: Callable[..., T], user: User) -> T:
    loop = asyncio.get_running_loop()
    return await in_thread(
        lambda stop: work(progress=lambda it: loop.call_soon_threadsafe(user.show, it), cancel=stop)
    )
