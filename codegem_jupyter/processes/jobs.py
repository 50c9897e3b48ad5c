"""A command that goes on after its turn. Like every child, it ends with the kernel."""

import asyncio
import time
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class BackgroundJob:
    id: int
    command: str
    log: Path
    task: asyncio.Task[None] = field(init=False)
    state: str = "running"
    began: float = field(default_factory=time.time)

    async def stop(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])
