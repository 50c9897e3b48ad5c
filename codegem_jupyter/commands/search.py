"""Building and querying the code index."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from codegem_jupyter import retrieval
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.desk import Desk
from codegem_jupyter.commands.parsing import whole_number
from codegem_jupyter.commands.results import Table
from codegem_jupyter.events import Progress

T = TypeVar("T")


async def index(desk: Desk, user: User) -> Table:
    code = retrieval.CodeIndex.shared(desk.root, desk.settings())
    rows = await _off_the_loop(code.update, user)
    return Table.of(retrieval.FileRow, rows, str(code.coverage()))


async def search(desk: Desk, user: User, query: str, *, limit: str = "10") -> Table:
    code = retrieval.CodeIndex.shared(desk.root, desk.settings())
    # Only a kernel lives long enough to embed in the background.
    find = partial(code.find, query, whole_number("--limit", limit), fill=desk.host.namespace is not None)
    results = await _off_the_loop(find, user)
    return Table.of(retrieval.Hit, results.hits, str(results.coverage))


async def _off_the_loop(work: Callable[..., T], user: User) -> T:
    loop, cancel = asyncio.get_running_loop(), threading.Event()

    def report(progress: retrieval.Progress) -> None:
        loop.call_soon_threadsafe(user.show, Progress(progress.stage, progress.done, progress.total))

    try:
        return await asyncio.to_thread(work, progress=report, cancel=cancel)
    finally:
        cancel.set()
