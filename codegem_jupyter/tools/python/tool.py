"""The `python` tool."""

from collections.abc import Mapping

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import Image, JSONObject, ToolSpec
from codegem_jupyter.processes.commands import ending_notes, result_text, time_allowed
from codegem_jupyter.tools.base import Access, Outcome, Risk, Tool, object_schema
from codegem_jupyter.tools.python.interpreters import Interpreters
from codegem_jupyter.tools.python.run import run_code
from codegem_jupyter.workspace.context import TurnContext


class Python(Tool):
    spec = ToolSpec(
        "python",
        "Run code in a new process, with copies of the kernel variables it names. Nothing persists "
        "between calls. Shows prints, the last expression and matplotlib figures.",
        object_schema("code", code=("string", "Python code"), timeout=("integer", "Seconds")),
    )
    example: Mapping[str, object] = {"code": "df.describe()"}
    aliases: Mapping[str, str] = {"script": "code", "source": "code", "command": "code"}
    effect, subject, language = "runs", "code", "python"

    def __init__(self, context: TurnContext) -> None:
        super().__init__(context)
        self._interpreters = Interpreters()

    def access(self, arguments: JSONObject) -> Access:
        return Access(Risk.OTHER, arguments["code"])

    def begin_turn(self, context: TurnContext) -> None:
        super().begin_turn(context)
        if context.settings.mode != "read-only":
            self._interpreters.expect_use_of(context.variables.values())
            self._interpreters.prepare(context.cwd)

    async def aclose(self) -> None:
        self._interpreters.close()

    async def run(self, code: str, timeout: float | None = None) -> Outcome:
        context = self.context
        if not code.strip():
            raise ToolError("The code is empty. Give the Python code to run.")
        seconds = time_allowed(timeout, context.settings)
        run = await run_code(code, seconds, context, self._interpreters)
        self._interpreters.prepare(context.cwd)
        left_out = [f"Not copied from the kernel: {name} ({why})." for name, why in run.left_out.items()]
        notes = [*left_out, *run.cures, *ending_notes(run.ending, seconds)]
        return Outcome(
            result_text(run.output, notes, context.output_limit),
            failed=run.ending.code != 0,
            images=tuple(Image("image/png", data) for data in run.images),
            displays=tuple(run.displays),
        )
