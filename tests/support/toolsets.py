"""Opening toolsets as the agent does, and the servers and browser to open them on."""

import asyncio
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from support.needs import need_module, need_program

SERVERS = Path(__file__).parent / "mcp_servers"
FAR_HOST = "far.localhost"  # to CodeGem another machine, but the test's own site answers there


def stdio_server(script, *args, **entry):
    need_module("mcp", "mcp")
    return {"command": sys.executable, "args": [str(SERVERS / f"{script}.py"), *map(str, args)], **entry}


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


class Toolsets:
    def __init__(self, root):
        self.root = root
        self.tools = {}

    async def open(self, **settings):
        from codegem_jupyter.settings import Settings
        from codegem_jupyter.tools.toolsets import open_toolsets
        from codegem_jupyter.workspace.context import TurnContext

        self.context = TurnContext(self.root, self.root, Settings().updated(settings))
        opened = await asyncio.create_task(open_toolsets(self.context))
        self.tools = {tool.spec.name: tool for tool in opened}

    def next_turn(self, output_limit=16_000, **settings):
        settings = self.context.settings.updated(settings)
        self.context = replace(self.context, settings=settings, output_limit=output_limit)
        for tool in self.tools.values():
            tool.begin_turn(self.context)

    def call(self, tool, /, **arguments):
        """In a task of its own, as every turn is."""
        return asyncio.create_task(self.tools[tool].run(**arguments))

    async def close(self):
        for tool in self.tools.values():
            await asyncio.create_task(tool.aclose())


@pytest.fixture
async def toolsets(project):
    opened = Toolsets(project)
    yield opened
    await opened.close()


@pytest.fixture(scope="session")
def confined_chromium(tmp_path_factory):
    """Chromium, knowing no host but this machine. It notes the keys that it is given."""
    need_module("playwright", "web")
    program = need_program("chromium", "chromium-browser", "google-chrome")
    rules = f"--host-resolver-rules=MAP {FAR_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    script = tmp_path_factory.mktemp("browser") / "chromium"
    command = shlex.join([program, rules, "--no-proxy-server"])
    script.write_text(f'#!/bin/sh\nenv | grep _KEY= > "$0.env"\nexec {command} "$@"\n')
    script.chmod(0o755)
    return script
