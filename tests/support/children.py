"""Watching the processes that the `bash` and `python` tools start."""

import asyncio
from contextlib import suppress


async def until(condition):
    """The first true value of `condition()`."""
    async with asyncio.timeout(60):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def is_alive(pid):
    import psutil

    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def pids_in(file, count):
    """The process ids that a command writes to `file`, once it has written them all."""
    await until(lambda: file.exists() and file.read_text().count("\n") >= count)
    return [int(pid) for pid in file.read_text().split()]
