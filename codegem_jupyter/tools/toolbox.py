"""A conversation's tools, behind one gate: validation before a call, masking and limits after it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from codegem_jupyter.errors import CodeGemError, ToolError, unknown
from codegem_jupyter.messages import JSONObject, ToolCall, ToolResult
from codegem_jupyter.text import clipped
from codegem_jupyter.tools.arguments import validated
from codegem_jupyter.tools.base import Outcome, Tool
from codegem_jupyter.tools.bash import Bash
from codegem_jupyter.tools.edit import Edit
from codegem_jupyter.tools.python import Python
from codegem_jupyter.tools.read import Read
from codegem_jupyter.tools.search import Search
from codegem_jupyter.tools.write import Write
from codegem_jupyter.workspace.workspace import Workspace

BUILT_IN = (Read, Write, Edit, Search, Python, Bash)
ROOM_FOR_NOTES = 500  # a tool's own note on how to go on may exceed the limit by this much


@dataclass(frozen=True)
class Invocation:
    """A call that passed validation."""

    call: ToolCall
    tool: Tool
    arguments: JSONObject


class Toolbox:
    def __init__(self, workspace: Workspace, tools: Iterable[Tool]) -> None:
        self._workspace = workspace
        self._tools = {tool.spec.name: tool for tool in tools}
        self.specs = tuple(tool.spec for tool in self._tools.values())
        self.files_used: set[Path] = set()
        self.variables_used: set[str] = set()

    @classmethod
    async def open(cls, workspace: Workspace) -> "Toolbox":
        tools: list[Tool] = [kind(workspace) for kind in BUILT_IN]
        if workspace.settings.toolsets or workspace.settings.mcp_servers:
            from codegem_jupyter.tools.toolsets import open_toolsets

            tools += await open_toolsets(workspace)
        return cls(workspace, tools)

    async def begin_turn(self) -> None:
        self.files_used, self.variables_used = set(), set()
        for tool in self._tools.values():
            await tool.start()

    def prepare(self, call: ToolCall) -> Invocation:
        if (tool := self._tools.get(call.name)) is None:
            raise ToolError(unknown("tool", call.name, self._tools))
        return Invocation(call, tool, validated(tool, call))

    async def run(self, invocation: Invocation) -> ToolResult:
        """A tool's failure is a result for the model, not the end of the turn."""
        try:
            outcome = await invocation.tool.run(**invocation.arguments)
        except CodeGemError as error:
            outcome = Outcome(str(error), failed=True)
        except Exception as error:  # noqa: BLE001
            outcome = Outcome(f"{type(error).__name__}: {error}", failed=True)
        self.files_used.update(outcome.files)
        self.variables_used.update(outcome.variables)
        call, text = invocation.call, self._workspace.secrets.mask(outcome.text)
        if len(text) > self._workspace.output_limit + ROOM_FOR_NOTES:
            text = clipped(text, self._workspace.output_limit)
        return ToolResult(
            call.id, call.name, text, outcome.failed, outcome.images, outcome.diff, outcome.displays
        )

    async def aclose(self) -> None:
        for tool in self._tools.values():
            await tool.aclose()
