"""Holding an embedded model ready for a prompt that is still to come."""

import asyncio
import time
from contextlib import aclosing, suppress
from pathlib import Path

from codegem_jupyter.agent.background import Job
from codegem_jupyter.agent.prompt import system_prompt
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.messages import Request
from codegem_jupyter.models.embedded import EmbeddedModel
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.toolbox import BUILT_IN
from codegem_jupyter.workspace.secrets import Secrets

IDLE_SECONDS = 600  # until it gives the memory back


class Standby:
    """One more user of the shared server, which a turn then finds running."""

    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._holding: asyncio.Task[None] | None = None
        self._wanted_at = 0.0

    def keep_ready(self, settings: Settings, root: Path, cwd: Path) -> None:
        """From any thread."""
        Job(self._renew(settings, root, cwd))

    async def _renew(self, settings: Settings, root: Path, cwd: Path) -> None:
        self._wanted_at = time.monotonic()
        if (settings := settings.updated({"mode": "ask"})) == self._settings:
            return
        if self._holding:
            self._holding.cancel()
        self._settings = settings
        if settings.provider == "embedded":
            self._holding = asyncio.create_task(self._hold(settings, root, cwd))

    async def _hold(self, settings: Settings, root: Path, cwd: Path) -> None:
        with suppress(CodeGemError):  # the first prompt will say what is wrong
            async with aclosing(EmbeddedModel(settings.model.partition("/")[2], settings)) as model:
                if not model.needs_download:
                    system = Secrets.find(settings, root, cwd).mask(
                        system_prompt(settings.instructions, root, cwd)
                    )
                    for step in (
                        model.start(),
                        model.prime(Request(system, (), tuple(it.spec for it in BUILT_IN))),
                    ):
                        async for _ in step:
                            pass
                    await self._until_idle()
            self._settings = None

    async def _until_idle(self) -> None:
        while (left := self._wanted_at + IDLE_SECONDS - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)
