"""Hosts that speak OpenAI's protocol, and disagree on its details."""

import json
from contextlib import ExitStack
from dataclasses import replace

import pytest
from support import fake_hosts
from support.fake_openai import delta
from support.fake_server import sse, whole
from support.script import call, say

from codegem_jupyter.errors import ContextOverflowError, ModelError
from codegem_jupyter.events import Notice
from codegem_jupyter.messages import ToolResult
from codegem_jupyter.models.base import Capabilities

READ = [{"id": "1", "function": {"name": "read", "arguments": '{"path": "a"}'}}]


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda kind=fake_hosts.FakeHost: stack.enter_context(kind())


async def test_each_refused_parameter_is_adapted_to_once(start, talk_to):
    host = start(fake_hosts.FakeReasoningHost)
    host.play("Hello.", "Welcome.")
    talk = talk_to(host, temperature=0.2, thinking="high")
    assert (await talk.ask("Hi")).text == "Hello."
    temperature, thinking = talk.seen(Notice)
    assert ("`temperature`" in temperature.text, "thinking is off" in thinking.text) == (True, True)
    await talk.ask("Thanks")
    assert (len(host.rejections), len(host.requests)) == (4, 6)


async def test_a_host_that_goes_on_refusing_is_quoted(start, talk_to):
    host = start()
    host.play(*[host.refusal("Use max_completion_tokens, and no stream_options", 400)] * 9)
    host.fields |= {"max_completion_tokens"}
    with pytest.raises(ModelError, match="no stream_options"):
        await talk_to(host).ask("Hi")
    assert len(host.requests) == 3


@pytest.mark.parametrize("kind", [fake_hosts.FakeCompatibleGemini, fake_hosts.FakeOpenRouter])
async def test_signatures_go_back_whole_after_a_round_trip_through_json(start, talk_to, kind):
    host = start(kind)
    host.play(say("", call("read", path="a"), call("read", path="b")), "Done.")
    reply = await talk_to(host).ask("Go")
    saved = replace(reply, native=json.loads(json.dumps(reply.native)))
    results = [ToolResult(each.id, each.name, "A") for each in reply.calls]
    assert (await talk_to(host).ask("Go", saved, *results)).text == "Done."
    assert host.rejections == []


async def test_another_models_fields_stay_behind(start, talk_to):
    first, second = start(fake_hosts.FakeOpenRouter), start()
    first.play("Hello.")
    second.play("Welcome.")
    reply = await talk_to(first).ask("Hi")
    await talk_to(second, model="openai/other").ask("Hi", reply, "Thanks")
    assert second.requests[0]["messages"][2] == {"role": "assistant", "content": "Hello."}


async def test_a_call_with_no_valid_signature_gets_a_stand_in(start, talk_to):
    host = start(fake_hosts.FakeCompatibleGemini)
    host.play('<function=read>{"path": "a"}</function>', call("read", path="b"), "Done.", "Welcome.")
    talk = talk_to(host)
    await talk.ask("Go")
    await talk.answer("A")
    await talk.answer("B")
    assert host.signature in json.dumps(host.requests[-1])
    host.signature = "bmV3"
    assert (await talk.ask("Thanks")).text == "Welcome."
    assert len(host.rejections) == 2


async def test_a_field_goes_back_unless_the_host_refuses_it(start, talk_to):
    host = start()
    thinking = [delta(reasoning_content="ha", channel="analysis")] * 2
    host.play(sse(*thinking, delta("stop", tool_calls=READ)))
    host.play(host.refusal("'messages.2' : property 'channel' is unsupported", 400), "Done.")
    talk = talk_to(host)
    await talk.ask("Go")
    await talk.answer("A")
    sent = [request["messages"][2] for request in host.requests[1:]]
    assert [(it["reasoning_content"], it.get("channel")) for it in sent] == [
        ("haha", "analysis"),
        ("haha", None),
    ]


@pytest.mark.parametrize("status", [401, 403, 404, 500])
async def test_chat_is_tried_though_the_listing_is_refused(start, talk_to, status):
    host = start()
    host.routes["/v1/models"] = host.refusal("No", status)
    host.play("Hello.")
    assert (await talk_to(host).ask("Hi")).text == "Hello."


async def test_a_key_that_chat_refuses_too_names_its_variable(start, talk_to):
    host = start()
    host.key = "sesame"
    with pytest.raises(ModelError, match="Check OPENAI_API_KEY"):
        await talk_to(host).ask("Hi")


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        pytest.param(
            {
                "context_length": 262_144,
                "architecture": {"input_modalities": ["text", "image"]},
                "top_provider": {"max_completion_tokens": 131_072},
                "supported_parameters": ["tools"],
            },
            Capabilities(262_144, 32_768, vision=True),
            id="OpenRouter",
        ),
        pytest.param(
            {"context_window": 131_072, "max_completion_tokens": 4096}, Capabilities(131_072, 4096), id="Groq"
        ),
        pytest.param(
            {"max_context_length": 65_536, "capabilities": {"vision": True, "function_calling": False}},
            Capabilities(65_536, 8192, "code", vision=True, small=True),
            id="Mistral",
        ),
        pytest.param({"capabilities": ["chat"]}, Capabilities(32_768, 8192), id="silent"),
    ],
)
async def test_the_listing_tells_the_window_and_vision(start, talk_to, listed, expected):
    host = start()
    host.listed = listed
    assert (await talk_to(host).start()).model.capabilities == expected
    assert (await talk_to(host, context=9000).start()).model.capabilities.context == 9000


async def test_a_listing_may_be_a_bare_array(start, talk_to):
    host = start()
    host.routes["/v1/models"] = [{"id": host.model, "context_length": 50_000}]
    assert (await talk_to(host).start()).model.capabilities.context == 50_000


@pytest.mark.parametrize("status", [500, 520])
async def test_a_hosts_own_failure_is_retried(start, talk_to, status):
    host = start()
    host.play(host.refusal("The server had an error while processing your request.", status), "Hello.")
    assert (await talk_to(host).ask("Hi")).text == "Hello."


@pytest.mark.parametrize(
    ("error", "status", "advice"),
    [
        ({"message": "You exceeded your current quota.", "code": "insufficient_quota"}, 429, "add credit"),
        ({"message": "Insufficient credits", "code": 402}, 402, "add credit"),
        ({"message": "Rate limit exceeded: free-models-per-day"}, 429, "tomorrow"),
        (
            {"message": "Provider returned error", "metadata": {"raw": "No such region"}},
            400,
            "No such region",
        ),
    ],
)
async def test_what_waiting_cannot_cure_stops_at_once(start, talk_to, error, status, advice):
    host = start()
    host.play(whole({"error": error}, status), "Unused.")
    with pytest.raises(ModelError, match=advice):
        await talk_to(host).ask("Hi")


async def test_a_request_above_the_minutes_quota_narrows_the_window(start, talk_to):
    host = start()
    said = "Request too large for coder on tokens per min (TPM): Limit 6000, Requested 9000."
    host.play(*[host.refusal(said, 429)] * 2)
    talk = talk_to(host)
    with pytest.raises(ContextOverflowError):
        await talk.ask("Hi")
    assert talk.model.capabilities.context == 6000


async def test_a_model_that_no_endpoint_gives_tools_writes_code(start, talk_to):
    host = start(fake_hosts.FakeOpenRouter)
    host.tools = False
    host.play("```read\na\n```")
    assert (await talk_to(host).ask("Go")).calls[0].arguments == {"path": "a"}


@pytest.mark.parametrize("route", ["", "/", "/chat/completions"])
async def test_azures_query_follows_the_path(start, talk_to, monkeypatch, route):
    host = start(fake_hosts.FakeAzure)
    host.key = "sesame"
    monkeypatch.setenv("OPENAI_API_KEY", host.key)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{host.root}{host.base_path}{route}{host.query}")
    host.play("Hello.")
    assert (await talk_to(model="openai/coder").ask("Hi")).text == "Hello."
