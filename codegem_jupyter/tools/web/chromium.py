"""Finding Chromium, and starting it with a profile that is thrown away."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from playwright.async_api import Browser, BrowserContext, BrowserType, Error, Playwright, async_playwright

from codegem_jupyter.errors import ToolError
from codegem_jupyter.secrets import child_environment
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


@asynccontextmanager
async def fresh_profile(settings: Settings) -> AsyncIterator[BrowserContext]:
    """When the driver stops, it ends Chromium and deletes the profile."""
    driver = asyncio.ensure_future(async_playwright().start())
    try:
        playwright: Playwright = await asyncio.shield(driver)  # a start cut short would leave it running
        browser = await _launch(playwright.chromium, settings)
        yield await browser.new_context(accept_downloads=False)
    finally:
        await (await driver).stop()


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
        if program := shutil.which(Path(chosen).expanduser()):
            return str(program)
        raise ToolError(f"The setting `browser` names {chosen}, which is not a program. Correct or unset it.")
    if program := next(filter(None, map(shutil.which, (playwrights_own, *PROGRAMS))), None):
        return program
    raise ToolError(
        f"No Chromium was found. Install it with: {sys.executable} -m playwright install chromium\n"
        "Or name your own in the setting `browser`."
    )
