"""Thinking levels, quotas and windows that a service's description leaves out or gets wrong."""

import httpx
import pytest
from support.fake_gemini import quota_message

from codegem_jupyter import Agent
from codegem_jupyter.errors import ContextOverflowError
from codegem_jupyter.events import Notice, Progress
from codegem_jupyter.models.providers import PROVIDERS

GEMMA = "gemini/gemma-4-31b-it"


def levels_sent(server):
    return [request["generationConfig"]["thinkingConfig"].get("thinkingLevel") for request in server.requests]


@pytest.mark.parametrize(
    ("thinking", "accepted", "sent"),
    [
        ("off", ["LOW", "HIGH"], ["MINIMAL", "LOW", "LOW"]),
        ("xhigh", ["LOW", "HIGH"], ["XHIGH", "HIGH", "HIGH"]),
        ("medium", [], ["MEDIUM", "HIGH", None, None]),
    ],
)
async def test_gemini_gets_the_next_best_level(fake_gemini, talk_to, thinking, accepted, sent):
    fake_gemini.levels = accepted
    fake_gemini.play("Hello.", "Welcome.")
    talk = talk_to(fake_gemini, thinking=thinking)
    await talk.ask("Hi")
    assert f"no thinking level {sent[0].lower()}" in talk.seen(Notice)[0].text
    await talk.ask("Thanks")
    assert levels_sent(fake_gemini) == sent


async def test_hosted_gemma_thinks_after_reserved_tokens(fake_gemini, talk_to):
    fake_gemini.play("<unused49>" * 50, "Hello.")
    await talk_to(fake_gemini, model=GEMMA, thinking="off").ask("Hi")
    assert levels_sent(fake_gemini) == ["MINIMAL", "HIGH"]


async def test_an_ollama_without_levels_just_thinks(fake_ollama, talk_to):
    fake_ollama.levels = ()
    fake_ollama.play("Hello.", "Welcome.")
    talk = talk_to(fake_ollama, thinking="xhigh")
    await talk.ask("Hi")
    await talk.ask("Thanks")
    assert [request["think"] for request in fake_ollama.requests] == ["max", "high", True, True]


@pytest.mark.parametrize("words", [1200, 2500, 6000])
def test_a_conversation_that_outgrows_the_minutes_quota_is_compacted(project, fake_gemini, words):
    fake_gemini.minute_quota = 16_000
    fake_gemini.play(*["Noted."] * 40)
    with Agent(**fake_gemini.settings | {"model": GEMMA}) as agent:
        assert {agent.run("word " * words).text for _ in range(14)} == {"Noted."}
    assert 1 <= len(fake_gemini.rejections) <= 3


async def test_a_short_request_waits_for_the_next_minute(fake_gemini, talk_to):
    fake_gemini.play(*[fake_gemini.refusal(quota_message(16_000), 429)] * 3, "Hello.")
    assert (await talk_to(fake_gemini, model=GEMMA).ask("Hi")).text == "Hello."


async def test_a_prompt_above_the_quota_is_not_waited_for(fake_gemini, talk_to):
    fake_gemini.minute_quota = 16_000
    with pytest.raises(ContextOverflowError, match="16,000 input tokens a minute"):
        await talk_to(fake_gemini, model=GEMMA).ask("word " * 20_000)
    assert len(fake_gemini.requests) == 1


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("https://gateway", "https://gateway/v1beta"),
        ("https://gateway/v1/account/google/", "https://gateway/v1/account/google/v1beta"),
        ("https://gateway/google/v1alpha", "https://gateway/google/v1alpha"),
    ],
)
def test_geminis_address_gets_the_api_version(monkeypatch, address, url):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", address)
    assert PROVIDERS["gemini"].urls() == (url,)


@pytest.mark.parametrize(
    ("configured", "setting", "window"),
    [(16_384, 0, 16_384), (16_384, 65_536, 16_384), (None, 65_536, 65_536)],
)
async def test_dockers_packaged_window_is_only_a_default(fake_openai, talk_to, configured, setting, window):
    fake_openai.base_path = "/engines/v1"
    listed = {"id": "docker.io/ai/gemma4:latest", "dmr": {"context_window": 4096}}
    fake_openai.routes["/engines/v1/models"] = {"data": [listed]}
    if configured:
        sizes = {"ai/other": 512, "ai/gemma4": configured}
        entries = [{"Model": name, "Config": {"context-size": size}} for name, size in sizes.items()]
        fake_openai.routes["/engines/_configure"] = entries
    talk = await talk_to(fake_openai, model="docker/ai/gemma4", context=setting).start()
    assert talk.model.capabilities.context == window


async def test_a_router_may_take_its_time_to_load(fake_openai, talk_to, monkeypatch):
    monkeypatch.setattr("codegem_jupyter.models.protocols.connection._QUICK", httpx.Timeout(0.05))
    monkeypatch.setattr("codegem_jupyter.models.served.QUIET_SECONDS", 0.05)
    fake_openai.loading_seconds, fake_openai.context = 0.3, 8192
    talk = await talk_to(fake_openai).start()
    assert talk.model.capabilities.context == 8192
    assert talk.seen(Progress) == [Progress("Waiting for llamacpp/gemma4:12b")]


async def test_lm_studio_answers_to_an_instances_own_name(fake_openai, talk_to):
    instances = [{"id": "mine", "config": {"context_length": 16_384}}]
    model = {"key": "google/gemma-4-e4b", "type": "llm", "loaded_instances": instances}
    fake_openai.routes["/api/v1/models"] = {"models": [model]}
    fake_openai.play("Hello.")
    talk = talk_to(fake_openai, model="lmstudio/mine")
    await talk.ask("Hi")
    assert (talk.model.capabilities.context, fake_openai.requests[0]["model"]) == (16_384, "mine")
    assert fake_openai.requests[0]["top_k"] == 64  # it is still known for a Gemma
