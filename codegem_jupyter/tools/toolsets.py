"""The tools that a user may add to the six. Nothing of a toolset is imported unless it is asked for."""

import asyncio
from collections import Counter
from importlib import import_module
from importlib.util import find_spec

from codegem_jupyter.errors import CodeGemError, missing_extra
from codegem_jupyter.tools.base import Tool
from codegem_jupyter.workspace.context import TurnContext


async def open_toolsets(context: TurnContext) -> list[Tool]:
    """The tools that the settings ask for, always in the same order. The caller closes each."""
    tools = _web_tools(context) if "web" in context.settings.toolsets else []
    if context.settings.mcp_servers:
        tools += await _mcp_tools(context)
    if repeated := [name for name, count in Counter(tool.spec.name for tool in tools).items() if count > 1]:
        await asyncio.gather(*(tool.aclose() for tool in tools))
        raise CodeGemError(
            f"Two tools would be named {repeated[0]}. In mcp_servers, rename a server or narrow `tools`."
        )
    return tools


def _web_tools(context: TurnContext) -> list[Tool]:
    if not (find_spec("playwright") and find_spec("ddgs")):
        raise missing_extra("The web toolset", "web")
    from codegem_jupyter.tools.web.browser import Browser
    from codegem_jupyter.tools.web.search import WebSearch

    return [WebSearch(context), Browser(context)]


async def _mcp_tools(context: TurnContext) -> list[Tool]:
    if not find_spec("mcp"):
        raise missing_extra("The setting mcp_servers", "mcp")
    await asyncio.to_thread(import_module, "mcp")  # slow, and an interrupt must get through meanwhile
    from codegem_jupyter.tools.mcp.tool import open_servers

    return await open_servers(context)
