"""The commands that run in the background."""

import time

from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.results import Table
from codegem_jupyter.errors import CodeGemError, unknown


async def jobs(pool: AgentPool, user: User, *, stop: str | None = None) -> Table:
    by_id = {str(job.id): job for job in pool.host.jobs}
    if stop and stop not in by_id:
        raise CodeGemError(unknown("job", stop, by_id))
    if stop:
        await by_id[stop].stop()
    rows = [
        (job.id, job.state, time.strftime("%H:%M", time.localtime(job.began)), job.command, str(job.log))
        for job in by_id.values()
    ]
    return Table(["id", "state", "began", "command", "log"], rows, "" if rows else "No job has been started.")
