"""Loading an embedded model, and having it read the fixed prompt, while the user is still typing."""

import asyncio
import threading
import time
from contextlib import aclosing, suppress
from pathlib import Path

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.folders import project_root
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.settings import Settings

IDLE_SECONDS = 600  # until it gives the memory back


def warm_soon(state: KernelState) -> None:
    """Returns at once. With any other kind of model, it imports next to nothing."""
    threading.Thread(target=state.part(Standby).keep_ready, daemon=True).start()


class Standby:
    """One more user of the shared server, which a turn then finds running."""

    def __init__(self, state: KernelState) -> None:
        self._state = state
        self._settings: Settings | None = None
        self._holding: asyncio.Task[None] | None = None
        self._wanted_at = 0.0

    def keep_ready(self) -> None:
        from codegem_jupyter.models.setup.choice import remembered_model

        with suppress(CodeGemError, OSError):  # the first prompt will say what is wrong
            settings, cwd = Settings.load(self._state.config), Path.cwd()
            model = settings.model or remembered_model(project_root(cwd))
            settings = settings.updated({"model": model, "mode": "ask"})
            if settings.provider == "embedded" or self._holding:
                from codegem_jupyter.agent.background import Job

                Job(self._renew(settings, cwd)).start()

    async def _renew(self, settings: Settings, cwd: Path) -> None:
        self._wanted_at = time.monotonic()
        if settings == self._settings:
            return
        if self._holding:
            self._holding.cancel()
        self._settings = settings
        if settings.provider == "embedded":
            task = self._holding = asyncio.create_task(self._hold(settings, project_root(cwd), cwd))
            self._state.on_close.callback(lambda: task.get_loop().call_soon_threadsafe(task.cancel))

    async def _hold(self, settings: Settings, root: Path, cwd: Path) -> None:
        from codegem_jupyter.agent.context.system_prompt import system_prompt
        from codegem_jupyter.events import discard
        from codegem_jupyter.messages import Request
        from codegem_jupyter.models.local.embedded import EmbeddedModel
        from codegem_jupyter.tools.toolbox import BUILT_IN
        from codegem_jupyter.workspace.context import TurnContext

        with suppress(CodeGemError):
            async with aclosing(EmbeddedModel(settings.model.partition("/")[2], settings)) as model:
                if not model.needs_download:
                    system = system_prompt(TurnContext(root, cwd, settings))
                    await model.start(discard)
                    await model.prime(Request(system, (), tuple(it.spec for it in BUILT_IN)), discard)
                    while (left := self._wanted_at + IDLE_SECONDS - time.monotonic()) > 0:  # noqa: ASYNC110
                        await asyncio.sleep(left)
            self._settings = None
