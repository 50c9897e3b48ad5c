"""The toolsets as a user meets them: through `Agent`."""

import asyncio
import re
import subprocess
import sys

import psutil
import pytest
from support.script import call
from support.toolsets import eventually, stdio_server

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.agent.approvals import DENY, ONCE
from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.user import Console

pytestmark = pytest.mark.usefixtures("project")

SIX = ["read", "write", "edit", "search", "python", "bash"]
TOKEN = "tok-4f9a1c77e2"


class Answering(Console):
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    def ask(self, question):
        self.asked.append(question.detail)
        return self.answers.pop(0)


def test_unused_toolsets_are_not_even_imported(recording):
    script = f"""
import sys
from codegem_jupyter import Agent
with Agent({recording({"Hi": ["Hello"]})!r}) as agent:
    agent.run("Hi")
print([name for name in sys.modules if {{"mcp", "playwright", "ddgs", "toolsets"}} & set(name.split("."))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_tools_follow_the_six_and_stay_the_same(fake_openai):
    fake_openai.play(call("shop_echo", a=1), "Done.", "Again.")
    servers = {"shop": stdio_server("plain", tools=["echo"])}
    with Agent(**fake_openai.settings, toolsets=["web"], mcp_servers=servers, mode="auto") as agent:
        agent.run("Go")
        agent.run("Once more")
    first, *later = (request["tools"] for request in fake_openai.requests)
    assert [tool["function"]["name"] for tool in first] == [*SIX, "web_search", "browser", "shop_echo"]
    assert later == [first, first]


def test_each_call_is_shown_and_asked(recording, site):
    steps = [call("shop_echo", item="thé"), call("web_search", query="tea"), "Done."]
    servers = {"shop": stdio_server("plain")}
    user = Answering(ONCE, DENY)
    with Agent(
        recording({"Go": steps}), mcp_servers=servers, toolsets=["web"], searxng_url=site.url
    ) as agent:
        turn = run_blocking(lambda user: agent.take_turn(Prompt("Go"), user), user)
    assert user.asked == ['shop: echo {"item": "thé"}', "Search 127.0.0.1 for: tea"]
    assert [row["failed"] for row in turn.call_rows] == [False, True]
    assert not site.visits


def test_read_only_refuses_them(recording, project):
    model = recording({"Go": [call("shop_die"), "Done."]})
    with Agent(model, mcp_servers={"shop": stdio_server("plain")}, mode="read-only") as agent:
        assert "read-only" in agent.run("Go").call_rows[0]["result"]
    assert not (project / "called").exists()


def test_results_are_masked_and_cut(recording, home):
    long = {"content": [{"type": "text", "text": "tea " * 100_000}]}
    model = recording(
        {"Go": [call("shop_getenv", name="SHOP_TOKEN"), call("shop_reply", result=long), "Done."]}
    )
    with Agent(
        model, mcp_servers={"shop": stdio_server("plain", env={"SHOP_TOKEN": TOKEN})}, mode="auto"
    ) as agent:
        secret, cut = (row["result"] for row in agent.run("Go").call_rows)
    assert secret == "[secret:SHOP_TOKEN]"
    assert len(cut) < 16_500
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_a_server_outlives_an_interrupted_turn_and_ends_with_the_conversation(recording, project):
    model = recording({"Wait": [call("shop_wait"), "Done."], "Who": [call("shop_pid"), "Done."]})
    async with Agent(model, mcp_servers={"shop": stdio_server("plain")}, mode="auto") as agent:
        waiting = asyncio.create_task(agent.arun("Wait"))
        await eventually((project / "called").exists)
        pid = (project / "pid").read_text()
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        await eventually(lambda: (project / "cancelled").exists() and not agent.busy)
        assert (await agent.arun("Who")).call_rows[0]["result"] == pid
    assert not psutil.pid_exists(int(pid))


def test_the_agent_searches_and_browses(recording, site, confined_chromium):
    site.pages["/search"] = {"results": [{"title": "Tea room", "url": site.url, "content": "Open today"}]}
    site.pages["/"] = "<button onclick='this.textContent = `Booked`'>Book</button>"
    steps = [
        call("web_search", query="tea room"),
        call("browser", action="visit", url=site.url),
        call("browser", action="open", url=site.url),
        call("browser", action="click", ref="e2"),
        "Done.",
    ]
    settings = {"toolsets": ["web"], "searxng_url": site.url, "browser": confined_chromium, "mode": "auto"}
    with Agent(recording({"Book": steps}), **settings) as agent:
        found, invalid, _, clicked = (row["result"] for row in agent.run("Book").call_rows)
    assert "Open today" in found
    assert '`action` must be one of ["open"' in invalid
    assert 'button "Booked"' in clicked


@pytest.mark.parametrize(
    ("module", "settings", "extra"),
    [("mcp", {"mcp_servers": {"s": {"command": "x"}}}, "mcp"), ("playwright", {"toolsets": ["web"]}, "web")],
)
def test_a_missing_extra_gives_the_install_command(recording, monkeypatch, module, settings, extra):
    monkeypatch.setitem(sys.modules, module, None)
    cure = re.escape(f"[{extra}]")
    with Agent(recording({"Go": ["Done."]}), **settings) as agent, pytest.raises(CodeGemError, match=cure):
        agent.run("Go")


@pytest.mark.parametrize(
    ("browser", "message"),
    [("", "-m playwright install chromium"), ("nowhere", "names nowhere"), (sys.executable, "did not start")],
)
async def test_a_missing_browser_gives_the_cure(toolsets, site, monkeypatch, tmp_path, browser, message):
    await toolsets.open(toolsets=["web"], browser=browser)
    monkeypatch.setattr("codegem_jupyter.tools.web.chromium.PROGRAMS", ())
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(CodeGemError, match=message):
        await toolsets.call("browser", action="open", url=site.url)


async def test_two_tools_cannot_share_a_name(toolsets):
    with pytest.raises(CodeGemError, match="Two tools would be named web_search"):
        await toolsets.open(toolsets=["web"], mcp_servers={"web": stdio_server("plain", "tool=search")})
