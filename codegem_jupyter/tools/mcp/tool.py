"""Each tool of each server, as a tool of the agent."""

import asyncio
import json
from typing import Any

from mcp import types

from codegem_jupyter.errors import CodeGemError, ToolError, unknown
from codegem_jupyter.messages import JSONObject, ToolSpec
from codegem_jupyter.tools.base import Access, Outcome, Risk, Tool
from codegem_jupyter.tools.mcp.config import ServerConfig
from codegem_jupyter.tools.mcp.results import outcome_of
from codegem_jupyter.tools.mcp.schema import Shape, plain_name
from codegem_jupyter.tools.mcp.server import Server
from codegem_jupyter.workspace.context import TurnContext

MAX_TOOLS = 128  # of one server


class ServerTool(Tool):
    def __init__(self, server: Server, name: str, listed: types.Tool) -> None:
        super().__init__(server.context)
        self._server = server
        self._name_there = listed.name
        self._shape = Shape.of(listed.input_schema)
        self.spec = ToolSpec(name, listed.description or listed.title or listed.name, self._shape.schema())
        self.example = self._shape.example()

    def access(self, arguments: JSONObject) -> Access:
        """A server's claim that a tool only reads is not taken on trust."""
        sent = json.dumps(self._shape.restore(arguments), ensure_ascii=False)
        return Access(Risk.OTHER, f"{self._server.config.name}: {self._name_there} {sent}")

    def begin_turn(self, context: TurnContext) -> None:
        self.context = self._server.context = context
        self._server.share_secrets()

    async def run(self, /, **arguments: Any) -> Outcome:
        return outcome_of(await self._server.call(self._name_there, self._shape.restore(arguments)))

    async def aclose(self) -> None:
        await self._server.aclose()


async def open_servers(context: TurnContext) -> list[Tool]:
    """Start all of the servers at once. If one fails, none is left running."""
    configs = [ServerConfig.parse(name, entry) for name, entry in context.settings.mcp_servers.items()]
    servers = [Server(config, context) for config in configs if config.tools != []]
    listings = [asyncio.create_task(_tools_of(server)) for server in servers]
    try:
        return [tool for tools in await asyncio.gather(*listings) for tool in tools]
    except BaseException:
        for listing in listings:
            listing.cancel()
        await asyncio.gather(*listings, *(server.aclose() for server in servers), return_exceptions=True)
        raise


async def _tools_of(server: Server) -> list[Tool]:
    try:
        listed = {tool.name: tool for tool in await server.list_tools()}
    except ToolError as error:
        raise CodeGemError(str(error)) from None  # for the user: no model is there yet to read it
    tools: dict[str, Tool] = {}
    for name in _chosen(server.config, sorted(listed)):
        shown = plain_name(f"{server.config.name}_{name}", taken=tools)
        tools[shown] = ServerTool(server, shown, listed[name])
    return list(tools.values())


def _chosen(config: ServerConfig, offered: list[str]) -> list[str]:
    origin = f"In mcp_servers[{config.name!r}]:"
    if absent := [name for name in config.tools or () if name not in offered]:
        raise CodeGemError(f"{origin} {unknown('tool', absent[0], offered)}")
    chosen = [name for name in offered if config.tools is None or name in config.tools]
    if not chosen:
        raise CodeGemError(f"{origin} The server has no tools. Remove it.")
    if len(chosen) > MAX_TOOLS:
        raise CodeGemError(f"{origin} {len(chosen)} tools are too many. Name up to {MAX_TOOLS} in `tools`.")
    return chosen
