"""Finding Chromium, and starting it with a profile that is thrown away."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path

from playwright.async_api import Browser, BrowserContext, BrowserType, Error, Playwright, async_playwright

from codegem_jupyter.errors import ToolError
from codegem_jupyter.secrets import KEY_VARIABLES, child_environment
from codegem_jupyter.settings import Settings

PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)

LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")

# Enforced in Chromium's network stack, since Playwright's request routing misses redirects and workers.
# The rule covers bare IP addresses too. WebRTC's UDP alone goes around it, and has a switch for each build.
_LOCAL_ONLY = (
    "--host-resolver-rules=MAP * ~NOTFOUND" + "".join(f", EXCLUDE {host}" for host in LOCAL_HOSTS),
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)

_is_own_driver = ContextVar("is_own_driver", default=False)


@asynccontextmanager
async def fresh_profile(settings: Settings) -> AsyncIterator[BrowserContext]:
    """When the driver stops, it ends Chromium and deletes the profile."""
    driver = asyncio.ensure_future(_start_driver())
    try:
        playwright: Playwright = await asyncio.shield(driver)  # a start cut short would leave it running
        browser = await _launch(playwright.chromium, settings)
        yield await browser.new_context(accept_downloads=False)
    finally:
        await (await driver).stop()


async def _start_driver() -> Playwright:
    _filter_driver_environment()
    _is_own_driver.set(True)  # in this task only: a driver that the user's own code starts is left alone
    return await async_playwright().start()


@cache
def _filter_driver_environment() -> None:
    """Playwright has no option for it, and other threads would see a change to `os.environ`."""

    def filtered(original: Callable[[], dict[str, str]]) -> dict[str, str]:
        left_out = KEY_VARIABLES if _is_own_driver.get() else ()
        return {name: value for name, value in original().items() if name not in left_out}

    for name, module in list(sys.modules.items()):  # the module that starts the driver differs by version
        if name.startswith("playwright._impl.") and (original := vars(module).get("get_driver_env")):
            vars(module)["get_driver_env"] = partial(filtered, original)


async def _launch(chromium: BrowserType, settings: Settings) -> Browser:
    program = _find(settings.browser, chromium.executable_path)
    launch = partial(
        chromium.launch,
        executable_path=program,
        args=_LOCAL_ONLY if settings.local_only else (),
        env={**child_environment()},
        handle_sigint=False,  # the kernel's interrupt reaches its whole process group
    )
    # The sandbox cannot start as root, nor in most containers.
    for sandbox in (False,) if hasattr(os, "geteuid") and os.geteuid() == 0 else (True, False):
        try:
            return await launch(chromium_sandbox=sandbox)
        except Error as error:
            reason = error.message.splitlines()[0]
    raise ToolError(f"{program} did not start ({reason}). Name a working Chromium in the setting `browser`.")


def _find(chosen: str, playwrights_own: str) -> str:
    if chosen:
        if program := shutil.which(str(Path(chosen).expanduser())):
            return str(program)
        raise ToolError(f"The setting `browser` names {chosen}, which is not a program. Correct or unset it.")
    if program := next(filter(None, map(shutil.which, (playwrights_own, *PROGRAMS))), None):
        return program
    raise ToolError(
        f"No Chromium was found. Install it with: {sys.executable} -m playwright install chromium\n"
        "Or name your own in the setting `browser`."
    )
