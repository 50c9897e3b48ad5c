"""The `web_search` tool: ddgs, or the user's own SearXNG server. Neither needs a key."""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject, ToolSpec
from codegem_jupyter.models.providers import is_loopback
from codegem_jupyter.tools.base import Access, Outcome, Risk, Tool, object_schema
from codegem_jupyter.tools.urls import is_web_address
from codegem_jupyter.tools.web.text import marked, paged
from codegem_jupyter.workspace.context import TurnContext

RESULTS = 8
MAX_FIELD = 300  # characters of a title or a snippet


@dataclass(frozen=True)
class WebResult:
    title: str
    url: str
    snippet: str


class WebSearch(Tool):
    spec = ToolSpec(
        "web_search",
        "Search the web. Gives titles, addresses and snippets; read a result with `browser`.",
        object_schema("query", query=("string", "What to search for")),
    )

    def __init__(self, context: TurnContext) -> None:
        super().__init__(context)
        self.example = {"query": "pandas merge_asof tolerance"}
        self.aliases = {"q": "query", "pattern": "query"}

    def access(self, arguments: JSONObject) -> Access:
        server = self.context.settings.searxng_url
        where = urlsplit(server).hostname if is_web_address(server) else "public search engines"
        return Access(Risk.OTHER, f"Search {where} for: {arguments['query']}")

    async def run(self, query: str) -> Outcome:
        settings = self.context.settings
        if settings.local_only:  # a SearXNG server on this machine passes the query on, too
            raise ToolError("A web search sends its query off this machine, which local_only forbids.")
        if not query.strip():
            raise ToolError("The query is empty.")
        search = (
            _searxng(settings.searxng_url, query) if settings.searxng_url else asyncio.to_thread(_ddgs, query)
        )
        try:
            hits = await asyncio.wait_for(search, settings.command_timeout)
        except TimeoutError:
            raise ToolError(f"The search gave no answer in {settings.command_timeout} s.") from None
        if not hits:
            return Outcome("No results. Try other words.")
        listing = "\n".join(self._entry(number, hit) for number, hit in enumerate(hits[:RESULTS], 1))
        return Outcome(marked(paged(listing, self.context.output_limit)[0]))

    def _entry(self, number: int, hit: WebResult) -> str:
        title, url, snippet = (
            " ".join(self.context.secrets.mask(text).split()) for text in (hit.title, hit.url, hit.snippet)
        )
        return f"{number}. {title[:MAX_FIELD]}\n   {url}\n   {snippet[:MAX_FIELD]}".rstrip()


def _ddgs(query: str) -> list[WebResult]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        rows = DDGS().text(query, max_results=RESULTS)
    except DDGSException as error:
        # ddgs does not tell a query with no match from engines that refuse to answer.
        raise ToolError(
            f"The search engines gave nothing ({error}). Try other words. If they are blocking this machine, "
            "tell the user, who can set searxng_url."
        ) from None
    return [WebResult(row["title"], row["href"], row["body"]) for row in rows]


async def _searxng(server: str, query: str) -> list[WebResult]:
    if not is_web_address(server):
        raise ToolError("The setting searxng_url takes an http:// or https:// address.")
    url = server.rstrip("/").removesuffix("/search") + "/search"
    try:
        async with httpx.AsyncClient(trust_env=not is_loopback(url), timeout=None) as http:
            response = await http.get(url, params={"q": query, "format": "json"})
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ToolError(f"Cannot reach SearXNG ({error}). Check the setting searxng_url.") from None
    if not response.is_success:
        cures = {
            403: "Add `json` to search.formats in its settings.yml.",
            429: "It limits requests: tell the user.",
        }
        cure = cures.get(response.status_code, "Check the setting searxng_url.")
        raise ToolError(f"SearXNG answered HTTP {response.status_code}. {cure}")
    return _hits_in(response)


def _hits_in(response: httpx.Response) -> list[WebResult]:
    try:
        answer = response.json()
        hits = [
            WebResult(*(str(row.get(key) or "") for key in ("title", "url", "content")))
            for row in answer["results"]
        ]
        silent = ", ".join(
            f"{engine} ({reason})" for engine, reason in answer.get("unresponsive_engines", ())
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError("searxng_url answered, but not with SearXNG's results. Check the setting.") from None
    if silent and not hits:
        raise ToolError(f"SearXNG's engines did not answer: {silent}. Tell the user.")
    return hits
