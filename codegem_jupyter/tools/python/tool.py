"""The `python` tool."""

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import Image, ToolSpec
from codegem_jupyter.processes.commands import ending_notes, result_text, time_allowed
from codegem_jupyter.tools.base import Outcome, object_schema
from codegem_jupyter.tools.code_tool import CodeTool
from codegem_jupyter.tools.python.copying.module_state import ModuleState
from codegem_jupyter.tools.python.cures import MADE_UP
from codegem_jupyter.tools.python.interpreters import Interpreters
from codegem_jupyter.workspace.context import TurnContext

if TYPE_CHECKING:
    from codegem_jupyter.tools.python.copying.cache import Cache

MOST_CARRIED = 100  # each holds a file open


class Python(CodeTool):
    spec = ToolSpec(
        "python",
        "Run code in a new process, on copies of the kernel's variables and of those that earlier calls set. "
        "Shows prints, the last expression and charts.",
        object_schema("code", code=("string", "Python code"), timeout=("integer", "Seconds")),
    )
    example: Mapping[str, object] = {"code": "df.describe()"}
    aliases: Mapping[str, str] = {"script": "code", "source": "code", "command": "code"}
    subject, language = "code", "python"

    def __init__(self, context: TurnContext) -> None:
        super().__init__(context)
        self._interpreters, self._modules = Interpreters(), ModuleState()
        self._copies: Cache | None = None

    def begin_turn(self, context: TurnContext) -> None:
        super().begin_turn(context)
        if context.namespace:
            self._modules.look()
        if context.settings.mode != "read-only":
            self._interpreters.expect_use_of(context.variables.values())
            self._interpreters.prepare(context)

    async def aclose(self) -> None:
        self._interpreters.close()

    async def run(self, code: str, timeout: float | None = None) -> Outcome:
        from codegem_jupyter.tools.python.run import Call

        context = self.context
        if not code.strip():
            raise ToolError("The code is empty. Give the Python code to run.")
        seconds = time_allowed(timeout, context.settings)
        async with self.confinement(code) as confinement:
            call = Call(code, seconds, confinement, self._interpreters, self._cache())
            run = await call.run(self._modules)
            walls = confinement.settle(run.output, failed=run.ending.code != 0)
        if run.ending.code == 0 and not confinement.has_failed and MADE_UP not in str(run.cures):
            context.bindings.extend(call.bindings)
            del context.bindings[:-MOST_CARRIED]
        self._interpreters.prepare(context)
        left_out = [f"Not copied from the kernel: {name} ({why})." for name, why in run.left_out.items()]
        notes = [*left_out, *walls, *run.cures, *ending_notes(run.ending, seconds)]
        return Outcome(
            result_text(run.output, notes, context.output_limit),
            failed=run.ending.code != 0 or confinement.has_failed,
            confined=bool(confinement.sandbox),
            images=tuple(Image("image/png", data) for data in run.images),
            displays=tuple(run.displays),
        )

    def _cache(self) -> "Cache":
        from codegem_jupyter.tools.python.copying.cache import Cache

        def release() -> None:
            threading.Thread(target=cache.clear, daemon=True).start()  # a gigabyte takes a fifth of a second
            self._copies = None

        if (cache := self._copies or Cache()) is not self._copies:
            self._copies = cache
            self.context.at_end.callback(release)
        return cache
