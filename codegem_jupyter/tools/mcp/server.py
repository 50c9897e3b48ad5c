"""The connection to one MCP server, made again whenever it has been lost."""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TextIO, TypeVar, cast
from urllib.parse import urlsplit

import httpx2
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.providers import is_loopback
from codegem_jupyter.tools.mcp.config import ServerConfig
from codegem_jupyter.tools.mcp.google import CredentialsError, GoogleAuth
from codegem_jupyter.tools.resident import Resident
from codegem_jupyter.workspace.context import TurnContext

T = TypeVar("T")

MAX_PAGES = 100
MAX_EVENT_BYTES = 32 << 20  # the SDK's own limit is below the size of a screenshot

# With no handler, Python would print the SDK's tracebacks into the user's cell.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Server:
    def __init__(self, config: ServerConfig, context: TurnContext) -> None:
        self.config = config
        self.context = context
        self._folder = context.cwd  # a restart must find the same files, wherever the kernel has moved
        self._client = Resident(self._connect)
        self._has_exited: Callable[[], bool] = lambda: False
        self._stderr = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._http_error = ""

    async def list_tools(self) -> list[types.Tool]:
        return await self._ask(_all_tools)

    async def call(self, tool: str, arguments: JSONObject) -> types.CallToolResult:
        return await self._ask(lambda client: client.call_tool(tool, arguments))

    def share_secrets(self) -> None:
        """Have the entry's tokens masked in every result. Each turn finds its secrets afresh."""
        self.context.secrets.learn({"url": self.config.url, **self.config.env, **self.config.headers})

    async def aclose(self) -> None:
        await self._client.aclose()
        self._stderr.close()

    async def _ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        settings, subject = self.context.settings, f"The MCP server {self.config.name!r}"
        if settings.local_only and self.config.url and not is_loopback(self.config.url):
            host = urlsplit(self.config.url).hostname
            raise ToolError(f"{subject} is on {host}, which local_only forbids. Remove it from mcp_servers.")
        self.share_secrets()
        self._stderr.truncate(0)
        self._http_error = ""
        try:
            async with asyncio.timeout(settings.command_timeout):
                return await self._send(request)
        except TimeoutError:
            self._client.drop()
            problem = (
                f"did not answer in {settings.command_timeout} s (command_timeout) and was disconnected."
            )
        except Exception as error:  # noqa: BLE001 (the SDK passes on whatever its transports and parsers raise)
            problem = self._explain(_innermost(error))
        raise ToolError(self.context.secrets.mask(f"{subject} {problem}"))

    async def _send(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """A request is repeated only where it cannot have run."""
        if self._has_exited():
            self._client.drop()
        try:
            return await request(await self._client.get())
        except SessionNotFoundError:  # the server was restarted, and knows us no more
            self._client.drop()
            return await request(await self._client.get())

    def _explain(self, error: BaseException) -> str:
        if isinstance(error.__cause__, CredentialsError):
            return f"failed: {error.__cause__}"
        if isinstance(error, ConnectionClosedError):
            self._client.drop()
            if self.config.url:
                cause = str(error.__cause__ or error) or "connection lost"
                return f"is out of reach ({cause}). Check its `url`, and that it is running."
            return f"exited before it answered. {self._last_words()}".strip()
        if isinstance(error, OSError) and self.config.command:
            hint = "Check its `command`; arguments belong in `args`."
            return f"cannot be started as {self.config.command!r}: {error.strerror}. {hint}"
        if isinstance(error, MCPError) and self._http_error:
            return f"answered {self._http_error}: {error}. Check its `url`, `headers` and `auth`."
        if isinstance(error, MCPError | CodeGemError):
            return f"failed: {error}"
        return f"failed: {type(error).__name__}: {error}"

    def _last_words(self) -> str:
        self._stderr.seek(max(0, os.fstat(self._stderr.fileno()).st_size - 65_536))
        lines = self.context.secrets.mask(self._stderr.read()).strip().splitlines()
        return "It last wrote: " + "\n".join(lines[-3:])[-600:] if lines else ""

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        transport = self._http() if self.config.url else self._stdio()
        # The model can use a result that strays from the server's own output schema.
        async with Client(transport, validate_tool_results=False) as client:
            yield client

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        """Beside `env`, the SDK passes on only a few harmless variables, such as PATH and HOME."""
        config = self.config
        program = StdioServerParameters(
            command=config.command, args=config.args, env=config.env, cwd=self._folder
        )
        streams: Any
        async with stdio_client(program, errlog=cast(TextIO, self._stderr)) as streams:
            self._has_exited = lambda: not streams[0].statistics().open_send_streams
            yield streams

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        url = self.config.url
        http = httpx2.AsyncClient(
            headers=self.config.headers,
            auth=GoogleAuth() if self.config.auth else None,
            timeout=httpx2.Timeout(30, read=None),  # `_ask` limits the wait for an answer
            trust_env=not is_loopback(url),  # a proxy must not capture this machine's traffic
            event_hooks={"response": [self._note_status]},
        )
        transport = streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        )
        async with http, transport as streams:
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status, which is what tells a bad token from a bad address."""
        if response.request.method == "POST":
            is_bad_setup = response.status_code > httpx2.codes.BAD_REQUEST
            self._http_error = f"HTTP {response.status_code} {response.reason_phrase}" if is_bad_setup else ""


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise CodeGemError(f"its list of tools goes on past {MAX_PAGES} pages.")


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
