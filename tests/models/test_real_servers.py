"""Real llama.cpp and Ollama, serving SmolLM2-135M. It shows what the protocol does, not what Gemma can do."""

import asyncio
from dataclasses import replace
from itertools import pairwise

import httpx
import pytest
from support.script import call
from support.talk import PICTURE, spelled

from codegem_jupyter.errors import ContextOverflowError, ModelError
from codegem_jupyter.events import Notice, Retrying
from codegem_jupyter.messages import Reply, Request, ToolCall, ToolResult, ToolSpec, UserMessage
from codegem_jupyter.models import gemma

pytestmark = pytest.mark.xdist_group("real-servers")


@pytest.fixture(params=["llamacpp", "ollama"])
def real(request):
    return request.getfixturevalue(f"real_{request.param}")


@pytest.fixture(params=["llamacpp", "ollama"])
def forced(request):
    return request.getfixturevalue(f"forced_{request.param}")


@pytest.fixture
def greedy(monkeypatch):
    """A model that goes by Gemma's name gets its sampling; this makes that repeatable."""
    monkeypatch.setitem(gemma.SAMPLING, "temperature", 0)


def worked_examples():
    """The small model calls tools only by imitation."""
    for prompt, name, arguments, result, answer in [
        ("Run `pwd`", "bash", {"command": "pwd"}, "/home", "The folder is /home."),
        ("Read notes.txt", "read", {"path": "notes.txt"}, "Buy milk", "It says to buy milk."),
        ("Run `date`", "bash", {"command": "date"}, "Monday", "It is Monday."),
        ("Read main.py", "read", {"path": "main.py"}, "def go(): pass", "It defines go."),
    ]:
        yield UserMessage(prompt)
        yield Reply(calls=(ToolCall(prompt, name, arguments),))
        yield ToolResult(prompt, name, result)
        yield Reply(answer)


async def test_discovery_reads_the_real_window_and_abilities(real, talk_to):
    talk = await talk_to(real).start()
    able = talk.model.capabilities
    assert (able.context, able.output, able.tool_mode, able.thinking, able.vision) == (
        8192,
        2048,
        "native",
        False,
        False,
    )


async def test_a_bare_llamacpp_is_named_for_its_file(real_llamacpp, small_gguf, talk_to):
    talk = await talk_to(real_llamacpp, model="llamacpp").start()
    assert talk.model.name == f"llamacpp/{small_gguf.name}"


async def test_scripted_calls_come_through_the_servers_own_parser(forced, talk_to):
    command = 'echo "naïve"\nls'
    forced.play(call("read", path="calc.py"), call("bash", command=command, timeout=5), "Done.")
    talk = talk_to(forced)
    assert spelled(await talk.ask("Fix calc.py")) == [("read", {"path": "calc.py"})]
    second = await talk.answer("def add(a, b): return a - b", images=(PICTURE,))
    assert spelled(second) == [("bash", {"command": command, "timeout": 5})]
    assert "Done." in (await talk.answer("ok", "Never mind.", "Just finish.")).text
    assert len(forced.requests) == 3


async def test_llamacpp_takes_the_previous_prompt_from_its_cache(forced_llamacpp, talk_to):
    forced_llamacpp.play(*(call("read", path=f"{name}.py") for name in "abc"), "Done.")
    talk = talk_to(forced_llamacpp)
    replies = [await talk.ask("Read the three files.")]
    replies += [await talk.answer(f"x = {number}\n" * 5) for number in range(3)]
    for before, after in pairwise(replies):
        assert after.usage.cached >= 0.95 * before.usage.prompt > 0


async def test_overflow_is_an_error_and_never_a_shortened_prompt(real, talk_to):
    with pytest.raises(ContextOverflowError):
        await talk_to(real).ask("one two three " * 3000)


async def test_a_template_without_tools_gets_json_calls_unscripted(
    real_alternating_llamacpp, talk_to, greedy
):
    talk = talk_to(real_alternating_llamacpp, model="llamacpp/gemma3", tool_mode="json")
    first = await talk.ask(*worked_examples(), "Run `ls`")
    assert spelled(first) == [("bash", {"command": "ls"})]
    # An interrupted turn: a result and then two prompts, which this template would refuse as they are.
    second = await talk.answer("calc.py", "Stop.", "Read calc.py")
    assert second.calls or second.text
    assert second.usage.cached >= 0.95 * first.usage.prompt


async def test_a_template_failure_in_mid_conversation_falls_back_to_code(
    real_alternating_llamacpp, talk_to, greedy
):
    talk = talk_to(real_alternating_llamacpp, model="openai/gemma4")  # this provider asks nothing about tools
    reply = await talk.ask(*worked_examples(), "Run `ls`")
    assert spelled(reply) == [("bash", {"command": "ls"})]
    assert "travel as code" in talk.seen(Notice)[0].text


async def test_ollama_without_tools_gets_json_calls_unscripted(real_ollama, talk_to):
    talk = talk_to(real_ollama, model="ollama/plain", context=2048, tool_mode="json")
    assert spelled(await talk.ask(*worked_examples(), "Run `ls`")) == [("bash", {"command": "ls"})]


async def test_a_schema_that_the_server_cannot_use_is_done_without(
    real_alternating_llamacpp, talk_to, greedy
):
    talk = talk_to(real_alternating_llamacpp, model="llamacpp/gemma3", tool_mode="json")
    talk.tools = [*talk.tools, ToolSpec("odd", "Unused.", {"properties": {"x": {"$ref": "#/$defs/x"}}})]
    assert (await talk.ask(*worked_examples(), "Run `ls`")).calls[0].name == "bash"
    assert "schema" in talk.seen(Retrying)[0].reason


async def test_ollama_names_the_nearest_model_and_how_to_pull(real_ollama, talk_to):
    with pytest.raises(ModelError, match=r"Did you mean 'small:latest'.*ollama pull smal`"):
        await talk_to(real_ollama, model="ollama/smal").start()


async def test_thinking_is_not_asked_of_a_model_that_has_none(forced_ollama, talk_to):
    forced_ollama.play("Hi")
    talk = talk_to(forced_ollama, thinking="on")
    assert "Hi" in (await talk.ask("Hello")).text
    assert "cannot think" in talk.seen(Notice)[0].text


async def test_a_call_cut_off_by_the_output_limit_is_never_returned(forced, talk_to):
    forced.play(call("bash", command="echo " + "1 2 3 " * 20), call("bash", command="ls"))
    talk = await talk_to(forced).start()
    talk.model.capabilities = replace(talk.model.capabilities, output=60)
    assert spelled(await talk.ask("Count")) == [("bash", {"command": "ls"})]
    assert "too long" in forced.requests[1]["messages"][-1]["content"]


async def test_leaving_a_stream_frees_the_server_for_the_next_request(real_llamacpp, talk_to):
    talk = await talk_to(real_llamacpp).start()
    request = Request("", [UserMessage("Write a long story about a dragon.")])
    asking = asyncio.create_task(talk.model.complete(request, lambda _: asking.cancel()))
    await asyncio.wait([asking])
    async with httpx.AsyncClient(trust_env=False) as client:
        while (slot := (await client.get(f"{real_llamacpp.root}/slots")).json()[0])["is_processing"]:
            await asyncio.sleep(0.05)
    assert slot["next_token"][0]["n_decoded"] < 100
