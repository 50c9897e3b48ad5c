"""The `python` tool."""

from collections.abc import Mapping

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import Image, JSONObject, ToolSpec
from codegem_jupyter.tools.base import Access, Outcome, Risk, Tool, object_schema
from codegem_jupyter.workspace.processes.commands import ending_notes, result_text, time_allowed
from codegem_jupyter.workspace.runner.interpreters import Interpreters
from codegem_jupyter.workspace.runner.run import Run, run_code
from codegem_jupyter.workspace.workspace import Workspace


class Python(Tool):
    spec = ToolSpec(
        "python",
        "Run code in a new process, with copies of the kernel variables it names. Nothing persists "
        "between calls. Shows prints, the last expression and matplotlib figures.",
        object_schema("code", code=("string", "Python code"), timeout=("integer", "Seconds")),
    )
    example: Mapping[str, object] = {"code": "df.describe()"}
    aliases: Mapping[str, str] = {"script": "code", "source": "code", "command": "code"}

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._interpreters = Interpreters()

    def access(self, arguments: JSONObject) -> Access:
        return Access(Risk.OTHER, arguments["code"])

    async def start(self) -> None:
        workspace = self._workspace
        if workspace.settings.mode != "read-only":
            if workspace.namespace:
                self._interpreters.expect_use_of(list(workspace.namespace.variables().values()))
            self._interpreters.prepare(workspace.cwd)

    async def aclose(self) -> None:
        self._interpreters.close()

    async def run(self, code: str, timeout: float | None = None) -> Outcome:
        workspace = self._workspace
        if not code.strip():
            raise ToolError("The code is empty. Give the Python code to run.")
        seconds = time_allowed(timeout, workspace.settings)
        run = await run_code(code, seconds, workspace, self._interpreters)
        self._interpreters.prepare(workspace.cwd)
        notes = [*_copy_notes(run), *run.cures, *ending_notes(run.ending, seconds)]
        return Outcome(
            result_text(run.output, notes, workspace.output_limit),
            failed=run.ending.code != 0,
            images=tuple(Image("image/png", data) for data in run.images),
            displays=tuple(run.displays),
            files=tuple(sorted(run.files)),
            variables=tuple(run.variables),
        )


def _copy_notes(run: Run) -> list[str]:
    return [f"Not copied from the kernel: {name} ({reason})." for name, reason in run.left_out.items()]
