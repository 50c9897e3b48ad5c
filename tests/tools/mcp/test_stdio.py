import asyncio
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from support.toolsets import eventually, stdio_server

from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.tools.base import Access, Risk

TOKEN = "tok-4f9a1c77e2"


async def pid_of(toolsets):
    return int((await toolsets.call("s_pid")).text)


async def started(project):
    await eventually(lambda: (project / "pid").exists() and (project / "pid").read_text())
    return int((project / "pid").read_text())


async def test_a_server_written_with_the_sdk(toolsets):
    await toolsets.open(mcp_servers={"shop": stdio_server("shop")})
    assert list(toolsets.tools) == ["shop_menu", "shop_order", "shop_photo", "shop_price"]
    assert toolsets.tools["shop_price"].spec.description == "What an item costs."
    assert (await toolsets.call("shop_price", item="tea")).text == "2.5"
    assert (await toolsets.call("shop_menu")).text == "thé\ncake"

    refusal = await toolsets.call("shop_price", item="gin")
    assert refusal.failed
    assert "We sell no gin." in refusal.text

    arguments = {"lines": [{"type_": "tea", "description_": "hot"}], "table": "7"}
    sent = '{"lines": [{"type": "tea", "description": "hot"}], "table": 7}'
    assert toolsets.tools["shop_order"].access(arguments) == Access(Risk.OTHER, f"shop: order {sent}")
    placed = json.loads((await toolsets.call("shop_order", **arguments)).text)
    assert placed == {"table": 7, "lines": [{"type": "tea", "count": 1, "description": "hot"}]}

    for name, tool in toolsets.tools.items():
        assert name == "shop_price" or not (await toolsets.call(name, **tool.example)).failed


async def test_every_page_is_listed_in_a_stable_order(toolsets):
    await toolsets.open(
        mcp_servers={"z": stdio_server("plain", tools=["pid", "echo"]), "a": stdio_server("plain")}
    )
    assert " ".join(toolsets.tools) == "z_echo z_pid a_die a_echo a_getenv a_hang a_pid a_reply a_wait"


async def test_names_that_providers_reject_are_made_plain(toolsets):
    names = ["get.item", "get/item", "x" * 80, "x" * 81]
    await toolsets.open(mcp_servers={"my-shop": stdio_server("plain", *(f"tool={name}" for name in names))})
    assert list(toolsets.tools)[:2] == ["my_shop_get_item", "my_shop_get_item_2"]
    assert all(len(name) <= 64 for name in toolsets.tools)
    reached = [json.loads((await toolsets.call(name, self=1)).text) for name in toolsets.tools]
    assert reached == [[name, {"self": 1}] for name in names]


async def test_a_server_gets_its_own_variables_and_no_provider_key(toolsets, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "key-of-the-provider")
    monkeypatch.setenv("TEA", "green")
    await toolsets.open(mcp_servers={"s": stdio_server("plain", env={"DRINK": "${TEA} tea for $5"})})
    assert (await toolsets.call("s_getenv", name="GEMINI_API_KEY")).text == "None"
    assert (await toolsets.call("s_getenv", name="DRINK")).text == "green tea for $5"


async def test_a_server_that_dies_in_a_call_is_quoted_and_restarted(toolsets):
    await toolsets.open(mcp_servers={"s": stdio_server("plain", env={"SHOP_TOKEN": TOKEN})})
    first = await pid_of(toolsets)
    toolsets.next_turn()
    with pytest.raises(
        ToolError, match=r"'s' exited before.*Out of tea. The token was \[secret:SHOP_TOKEN\]"
    ):
        await toolsets.call("s_die")
    assert await pid_of(toolsets) != first


async def test_a_server_that_died_between_calls_costs_no_call(toolsets):
    await toolsets.open(mcp_servers={"s": stdio_server("plain")})
    first = await pid_of(toolsets)
    os.kill(first, signal.SIGKILL)
    await eventually(lambda: not psutil.pid_exists(first))
    await asyncio.sleep(0.05)  # for the end of its output to arrive
    assert await pid_of(toolsets) != first


async def test_a_server_that_hangs_is_ended_and_restarted(toolsets):
    await toolsets.open(mcp_servers={"s": stdio_server("plain")})
    first = await pid_of(toolsets)
    toolsets.next_turn(command_timeout=1)
    with pytest.raises(ToolError, match="did not answer in 1 s"):
        await toolsets.call("s_hang")
    toolsets.next_turn(command_timeout=60)
    assert await pid_of(toolsets) != first
    assert not psutil.pid_exists(first)


async def test_a_cancelled_call_is_cancelled_in_the_server_which_lives_on(toolsets, project):
    await toolsets.open(mcp_servers={"s": stdio_server("plain")})
    first = await pid_of(toolsets)
    call = toolsets.call("s_wait")
    await eventually((project / "called").exists)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await eventually((project / "cancelled").exists)
    assert await pid_of(toolsets) == first

    await toolsets.close()
    assert not psutil.pid_exists(first)


async def test_cancelling_the_start_leaves_no_server(toolsets, project):
    opening = asyncio.create_task(toolsets.open(mcp_servers={"s": stdio_server("plain", "mute")}))
    pid = await started(project)
    opening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await opening
    await eventually(lambda: not psutil.pid_exists(pid))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"command": "no-such-program --stdio"}, "cannot be started as 'no-such-program --stdio'.*`args`"),
        (
            {"command": sys.executable, "args": ["-c", "import tea"]},
            "(?s)exited before.*No module named 'tea'",
        ),
        (("plain", "endless"), "goes on past 100 pages"),
        (("plain", *(f"tool=t{n}" for n in range(129))), "129 tools are too many"),
    ],
)
async def test_a_server_that_cannot_be_used_stops_the_others(toolsets, entry, message):
    before = set(psutil.Process().children())
    bad = entry if isinstance(entry, dict) else stdio_server(*entry)
    with pytest.raises(CodeGemError, match=message):
        await toolsets.open(mcp_servers={"good": stdio_server("plain"), "bad": bad})
    assert set(psutil.Process().children()) <= before


async def test_a_server_that_never_greets_is_given_up(toolsets):
    with pytest.raises(CodeGemError, match=r"'s' did not answer in 1 s \(command_timeout\)"):
        await toolsets.open(mcp_servers={"s": stdio_server("plain", "mute")}, command_timeout=1)


async def test_choosing_a_tool_that_is_not_there(toolsets):
    with pytest.raises(CodeGemError, match=r"mcp_servers\['s'\]: Unknown tool 'eco'. Did you mean 'echo'"):
        await toolsets.open(mcp_servers={"s": stdio_server("plain", tools=["eco"])})


async def test_a_malformed_result_fails_that_call_alone(toolsets):
    await toolsets.open(mcp_servers={"s": stdio_server("plain")})
    first = await pid_of(toolsets)
    with pytest.raises(ToolError, match="'s' failed"):
        await toolsets.call("s_reply", result={"content": "no list"})
    assert await pid_of(toolsets) == first


def test_nothing_of_a_noisy_server_reaches_the_user(project):
    """In a process of its own, since pytest would catch the SDK's logging."""
    script = f"""
import asyncio, pathlib
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.toolsets import open_toolsets
from codegem_jupyter.workspace.context import TurnContext

async def main():
    settings = Settings(mcp_servers={{"s": {stdio_server("plain", "noisy", tools=["echo"])!r}}})
    [tool] = await open_toolsets(TurnContext(pathlib.Path(), pathlib.Path(), settings))
    print((await tool.run()).text)
    await tool.aclose()

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ('["echo", {}]\n', "")
