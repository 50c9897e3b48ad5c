"""A conversation's tools, behind one gate: validation before a call, masking and limits after it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass

from codegem_jupyter.errors import CodeGemError, ToolError, unknown
from codegem_jupyter.messages import JSONObject, ToolCall, ToolResult
from codegem_jupyter.text import clipped
from codegem_jupyter.tools.arguments import validated
from codegem_jupyter.tools.base import Outcome, Tool
from codegem_jupyter.tools.bash import Bash
from codegem_jupyter.tools.edit import Edit
from codegem_jupyter.tools.python.tool import Python
from codegem_jupyter.tools.read import Read
from codegem_jupyter.tools.run.tool import Run
from codegem_jupyter.tools.search.tool import Search
from codegem_jupyter.tools.write import Write
from codegem_jupyter.workspace.context import TurnContext

BUILT_IN: tuple[type[Tool], ...] = (Read, Write, Edit, Search, Python, Bash, Run)
ROOM_FOR_NOTES = 500  # a tool's own note on how to go on may exceed the limit by this much


@dataclass(frozen=True)
class Invocation:
    """A call that passed validation."""

    call: ToolCall
    tool: Tool
    arguments: JSONObject


CallHook = Callable[[Invocation], AbstractAsyncContextManager[object]]  # entered around each call


def traits(name: str) -> type[Tool]:
    """What the tool of this name declares. Of a toolset's, nothing is known."""
    return next((kind for kind in BUILT_IN if kind.spec.name == name), Tool)


class Toolbox:
    def __init__(self, context: TurnContext, tools: Iterable[Tool]) -> None:
        self._context = context
        self._hooks: Sequence[CallHook] = ()
        self._tools = {tool.spec.name: tool for tool in tools}
        # Without a kernel, `run` serves only CodeGem's own check of a notebook.
        self.specs = tuple(it.spec for it in self._tools.values() if context.kernel or type(it) is not Run)

    @classmethod
    async def open(cls, context: TurnContext) -> "Toolbox":
        tools: list[Tool] = [kind(context) for kind in BUILT_IN]
        if context.settings.toolsets or context.settings.mcp_servers:
            from codegem_jupyter.tools.toolsets import open_toolsets

            tools += await open_toolsets(context)
        return cls(context, tools)

    def begin_turn(self, context: TurnContext, *hooks: CallHook) -> None:
        self._context, self._hooks = context, hooks
        for tool in self._tools.values():
            tool.begin_turn(context)

    def prepare(self, call: ToolCall) -> Invocation:
        if (tool := self._tools.get(call.name)) is None:
            raise ToolError(unknown("tool", call.name, [spec.name for spec in self.specs]))
        return Invocation(call, tool, validated(tool, call))

    async def run(self, invocation: Invocation) -> ToolResult:
        """A tool's failure is a result for the model, not the end of the turn."""
        try:
            async with AsyncExitStack() as stack:
                for hook in self._hooks:
                    await stack.enter_async_context(hook(invocation))
                outcome = await invocation.tool.run(**invocation.arguments)
        except CodeGemError as error:
            outcome = Outcome(str(error), failed=True)
        except Exception as error:  # noqa: BLE001
            outcome = Outcome(f"{type(error).__name__}: {error}", failed=True)
        call, text = invocation.call, self._context.secrets.mask(outcome.text)
        if len(text) > self._context.output_limit + ROOM_FOR_NOTES:
            text = clipped(text, self._context.output_limit)
        shown = outcome.images, outcome.diff, outcome.displays
        return ToolResult(call.id, call.name, text, outcome.failed, *shown, outcome.confined)

    async def aclose(self) -> None:
        for tool in self._tools.values():
            await tool.aclose()
