"""What can be done in a browser window. The newest tab is the current one."""

import asyncio
import json
import re
from contextlib import suppress
from functools import partial

from playwright.async_api import BrowserContext, Dialog, Error, Locator, Page, Request, Response
from playwright.async_api import TimeoutError as PlaywrightTimeoutError

from codegem_jupyter.errors import ToolError
from codegem_jupyter.tools.urls import is_web_address
from codegem_jupyter.tools.web.tree import CHALLENGE, outline

ELEMENT_WAIT_MS = 5_000
MAX_DEPTH = 100  # of the tree
QUIET_SECONDS = 0.15  # with no request under way for this long, a page counts as settled
MAX_SETTLE_SECONDS = 3  # some pages never stop loading

# Models write scripts as they would a function's body. These errors come before anything has run.
_NEEDS_A_FUNCTION = re.compile(
    r"SyntaxError: (Illegal return statement|await is only valid|Unexpected identifier)"
)

_BLOCK_STATUSES = (403, 429, 451)
_BLOCK_PAGE_LENGTH = 1_500  # a longer page that has these words is about them
_BLOCK_WORDS = re.compile(
    r"(verify|confirm|prove)(ing)? (that )?you( a|'|’)re (a )?(human|not a (ro)?bot)|are you a (human|robot)"
    r"|i'm not a robot|unusual traffic|checking your browser|you have been blocked|bots use duckduckgo"
    r"|(solve|complete|enter|type) (the|this) (captcha|characters)",
    re.IGNORECASE,
)


def reference(written: str) -> str:
    """The element reference in what a model wrote, with or without its brackets; empty if there is none."""
    found = re.fullmatch(r"\[?(?:ref=)?((?:f\d+)?e\d+)\]?", written.strip())
    return found[1] if found else ""


async def _tree_of(page: Page) -> str:
    """Playwright spends all the time that it is given on a frame that has not loaded, as a lazy one never
    does. So it gets more only where the page itself needs more."""
    snapshot = partial(page.aria_snapshot_json, mode="ai", depth=MAX_DEPTH)
    for milliseconds in (1_000, 15_000):
        with suppress(PlaywrightTimeoutError):
            return outline(await snapshot(timeout=milliseconds))
    return outline(await snapshot(timeout=0))


class Window:
    def __init__(self, context: BrowserContext) -> None:
        self._context = context
        self._loading: set[Request] = set()
        self._last_traffic = 0.0
        self._statuses: dict[str, int] = {}  # of documents, by address
        self._dialogs: list[str] = []
        self.blocked = False  # whether the page, when last read, was a CAPTCHA or a refusal
        context.set_default_timeout(ELEMENT_WAIT_MS)
        context.set_default_navigation_timeout(0)  # the tool limits the whole call
        context.on("request", lambda request: self._on_traffic(request, done=False))
        context.on("requestfinished", lambda request: self._on_traffic(request, done=True))
        context.on("requestfailed", lambda request: self._on_traffic(request, done=True))
        context.on("response", self._on_response)
        context.on("page", lambda page: page.on("crash", lambda _: page.close()))
        context.on("dialog", self._on_dialog)

    async def is_alive(self) -> bool:
        """Asks something of Chromium, since Playwright takes it for connected after its driver has died."""
        with suppress(Error):
            await self._context.cookies()
            return True
        return False

    async def open(self, url: str) -> None:
        *others, page = self._context.pages or [await self._context.new_page()]
        for tab in others:
            await tab.close()
        self.blocked = False
        try:
            await page.goto(url, wait_until="domcontentloaded")
        except Error:
            await page.close()  # its error page, still to come, would cut the next address short
            raise

    async def click(self, ref: str) -> None:
        await (await self._element(ref)).click()

    async def fill(self, ref: str, text: str) -> None:
        element = await self._element(ref)
        if await element.evaluate("element => element.tagName") == "SELECT":
            await element.select_option(text)
        else:
            await element.fill(text)

    async def press(self, key: str, ref: str) -> None:
        await (await self._element(ref) if ref else self._page.keyboard).press(key)

    async def evaluate(self, script: str) -> str:
        try:
            value = await self._page.evaluate(script)
        except Error as error:
            if not _NEEDS_A_FUNCTION.search(error.message):
                raise
            body = script if re.search(r"\breturn\b", script) else f"return {script.lstrip()}"
            value = await self._page.evaluate(f"async () => {{ {body}\n}}")
        try:
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        except ValueError:
            raise ToolError(
                "The script ran, but its value contains itself. Return only a part of it."
            ) from None

    async def screenshot(self) -> bytes:
        return await self._page.screenshot(timeout=0)

    async def read(self) -> str:
        """The page's address, title and tree, once it has settled."""
        await self._settle()
        page = self._page
        tree = await _tree_of(page)
        title, status = await page.title(), self._statuses.get(page.url.partition("#")[0], 200)
        self.blocked = status in _BLOCK_STATUSES or (
            len(tree) < _BLOCK_PAGE_LENGTH
            and (CHALLENGE in tree or bool(_BLOCK_WORDS.search(f"{title} {tree}")))
        )
        head = [page.url + (f" (HTTP {status})" if status >= 400 else ""), f"Title: {title}", *self._dialogs]
        self._dialogs.clear()
        return "\n".join([*head, tree])

    @property
    def _page(self) -> Page:
        if not self._context.pages:
            raise ToolError("No page is open. Use the action `open` first.")
        page = self._context.pages[-1]
        if page.url.startswith("chrome-error:"):
            raise ToolError("The page could not be loaded. Open another address.")
        if not is_web_address(page.url.removeprefix("blob:")) and page.url != "about:blank":
            raise ToolError("The browser has left http and https. Open another address.")
        return page

    async def _element(self, ref: str) -> Locator:
        page = self._page
        if name := reference(ref):
            element = page.locator(f"aria-ref={name}")
            with suppress(Error):  # its frame is gone
                if await element.count():
                    return element
        raise ToolError(
            f"The page has no element {ref!r}. Use `read`, and take a reference such as e5 from it."
        )

    async def _settle(self) -> None:
        now = asyncio.get_running_loop().time
        self._last_traffic = now()
        deadline = now() + MAX_SETTLE_SECONDS
        while now() < deadline and (self._loading or now() < self._last_traffic + QUIET_SECONDS):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self._loading.clear()  # what never ends must not hold up the next action as well
        await self._page.wait_for_load_state("domcontentloaded")

    def _on_traffic(self, request: Request, done: bool) -> None:
        (self._loading.discard if done else self._loading.add)(request)
        self._last_traffic = asyncio.get_running_loop().time()

    def _on_response(self, response: Response) -> None:
        if response.request.is_navigation_request():
            self._statuses[response.url] = response.status

    async def _on_dialog(self, dialog: Dialog) -> None:
        """The user approved an action, not whatever the page asks next; so questions are answered no."""
        self._dialogs.append(f"Dismissed a dialog ({dialog.type}): {dialog.message}")
        with suppress(Error):
            await (dialog.accept() if dialog.type == "beforeunload" else dialog.dismiss())
