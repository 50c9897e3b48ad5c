import pytest
from support.fake_openai import delta, usage
from support.fake_server import sse, whole
from support.script import call, say
from support.talk import PICTURE, spelled

from codegem_jupyter.errors import ContextOverflowError, ModelError
from codegem_jupyter.events import Notice, Progress
from codegem_jupyter.messages import Usage
from codegem_jupyter.models.base import Capabilities


def fragment(name=None, arguments=None, **keys):
    return delta(tool_calls=[{**keys, "function": {"name": name, "arguments": arguments}}])


A, B = '{"path": "a"}', '{"path": "b"}'


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [fragment("read", A, index=0, id="1"), fragment("read", B, index=0, id="2")], id="same index"
        ),
        pytest.param(
            [fragment("read", A), fragment("read"), fragment(None, B[:4]), fragment(None, B[4:])], id="bare"
        ),
        pytest.param(
            [fragment("read", A, index=0, id="1"), fragment("read", B, index=1, id="1")], id="same id"
        ),
        pytest.param(
            [fragment("read", {"path": "a"}, index=0), fragment("read", {"path": "b"}, index=1)], id="objects"
        ),
        pytest.param(
            [
                fragment("read", index=0, id="1"),
                fragment("read", B, index=1, id="2"),
                fragment(None, A, index=0),
            ],
            id="interleaved",
        ),
        pytest.param(
            [fragment("read", part, index=0, id="1") for part in (A[:4], A[4:], "")]
            + [fragment("read", B, id="2")],
            id="name repeated",
        ),
    ],
)
async def test_streamed_calls_are_kept_apart(fake_openai, talk_to, fragments):
    fake_openai.play(sse(*fragments, delta("tool_calls"), "[DONE]"))
    reply = await talk_to(fake_openai).ask("Go")
    assert spelled(reply) == [("read", {"path": "a"}), ("read", {"path": "b"})]
    assert len({call.id for call in reply.calls}) == 2


@pytest.mark.parametrize(
    "arguments", ['{"command": "for x in', "[1]", '{"timeout": NaN}', "[" * 100_000], ids=len
)
async def test_broken_arguments_are_marked_and_never_sent_back(fake_openai, talk_to, arguments):
    fake_openai.play(sse(fragment("bash", arguments, id="1"), delta("tool_calls")), "Sorry.")
    talk = talk_to(fake_openai)
    (broken,) = (await talk.ask("Go")).calls
    assert broken.defect
    assert (await talk.answer(broken.defect, failed=True)).text == "Sorry."


async def test_no_call_of_a_reply_that_is_cut_off_is_returned(fake_openai, talk_to):
    fake_openai.play(
        sse(fragment("read", A, id="1"), fragment("read", B[:5], id="2"), delta("length")), "Fine."
    )
    assert (await talk_to(fake_openai).ask("Go")).calls == ()


async def test_an_answer_that_is_cut_off_is_kept_and_labelled(fake_openai, talk_to):
    fake_openai.play(sse(delta(content="A long story"), delta("length")))
    talk = talk_to(fake_openai)
    assert (await talk.ask("Go")).text == "A long story"
    assert "cut off" in talk.seen(Notice)[0].text


async def test_a_stream_without_a_finish_reason_is_void(fake_openai, talk_to):
    fake_openai.play(sse(fragment("bash", '{"command": "rm"}', id="1")), "Fine.")
    assert (await talk_to(fake_openai).ask("Go")).calls == ()


async def test_cached_and_thinking_tokens_are_counted(fake_openai, talk_to):
    details = {
        "prompt_tokens_details": {"cached_tokens": 90},
        "completion_tokens_details": {"reasoning_tokens": 7},
    }
    fake_openai.play(sse(delta(reasoning="Hm."), delta("stop", content="Yes."), usage(100, 10, **details)))
    reply = await talk_to(fake_openai).ask("Go")
    assert (reply.thinking, reply.usage) == ("Hm.", Usage(prompt=100, output=3, cached=90, thinking=7))


async def test_images_follow_all_the_results(fake_openai, talk_to):
    fake_openai.play(say("", call("read", path="a.png"), call("read", path="b.png")), "Two plots.")
    talk = talk_to(fake_openai)
    await talk.ask("Go")
    await talk.answer("An image.", images=(PICTURE,))
    *_, first, second, pictures = fake_openai.requests[1]["messages"]
    assert (first["role"], second["role"]) == ("tool", "tool")
    assert [part["type"] for part in pictures["content"]] == ["image_url", "image_url", "text"]


@pytest.mark.parametrize(
    "answer",
    [
        sse({"error": {"message": "It is loaded with context length of only 32768"}}),
        sse(
            {
                "object": "error",
                "message": "This model's maximum context length is 32768 tokens.",
                "code": 400,
            }
        ),
        whole({"error": {"message": "Too long", "code": "context_length_exceeded"}}, 400),
        whole("request too large", 413),
        whole({"error": {"message": "Request payload size exceeds the limit: 20971520 bytes."}}, 400),
    ],
)
async def test_overflow_is_recognised_in_every_wording_and_under_any_status(fake_openai, talk_to, answer):
    fake_openai.play(answer)
    with pytest.raises(ContextOverflowError):
        await talk_to(fake_openai).ask("Go")


async def test_an_empty_reply_near_the_limit_is_an_overflow(fake_openai, talk_to):
    fake_openai.play(sse(delta("stop"), "[DONE]"))
    with pytest.raises(ContextOverflowError):
        await talk_to(fake_openai).ask("word " * 24_000)


async def test_a_window_that_only_an_error_tells_is_adopted(fake_openai, talk_to):
    fake_openai.context = 4096
    talk = talk_to(fake_openai, model="openai/any")
    with pytest.raises(ContextOverflowError):
        await talk.ask("word " * 5000)
    assert (talk.model.capabilities.context, talk.model.capabilities.output) == (4096, 1024)


async def test_a_local_500_is_shown_and_not_repeated(fake_openai, talk_to):
    fake_openai.play(whole("unable to load runner: exit status 1", 500), "Unused.")
    with pytest.raises(ModelError, match=r"unable to load runner.*Update Docker"):
        await talk_to(fake_openai).ask("Go")


async def test_a_model_that_is_loading_is_waited_for(fake_openai, talk_to):
    fake_openai.play(*[fake_openai.refusal("Loading model", 503)] * 8, "Hello.")
    talk = talk_to(fake_openai)
    assert (await talk.ask("Hi")).text == "Hello."
    assert "loading" in talk.seen(Progress)[0].label


async def test_persistent_cache_misses_get_their_cure_once(fake_openai, talk_to):
    fake_openai.play(*["Yes."] * 5)
    talk, notices = talk_to(fake_openai), []
    for prompt in ["word " * 3000, *["More"] * 4]:
        await talk.ask(prompt)
        notices += talk.seen(Notice)
    assert ["--swa-full" in notice.text for notice in notices] == [True]


async def test_a_key_is_sent_and_a_wrong_one_names_its_variable(fake_openai, talk_to, monkeypatch):
    fake_openai.key = "sesame"
    with pytest.raises(ModelError, match="Check LLAMA_API_KEY"):
        await talk_to(fake_openai).start()
    monkeypatch.setenv("LLAMA_API_KEY", "sesame\n")
    fake_openai.play("Hello.")
    assert (await talk_to(fake_openai).ask("Hi")).text == "Hello."


@pytest.mark.parametrize(
    ("provider", "switch"),
    [("llamacpp", True), ("vllm", True), ("docker", True), ("lmstudio", False), ("openai", False)],
)
async def test_thinking_is_switched_off_where_the_server_has_a_switch(fake_openai, talk_to, provider, switch):
    fake_openai.play("Hello.")
    await talk_to(fake_openai, model=f"{provider}/gemma4:12b").ask("Hi")
    assert fake_openai.requests[0].get("chat_template_kwargs") == (
        {"enable_thinking": False} if switch else None
    )


def lmstudio_models(*instances):
    abilities = {"vision": True, "trained_for_tool_use": False}
    model = {"key": "google/gemma-3-4b", "max_context_length": 131072, "capabilities": abilities}
    loaded = [{"config": {"context_length": tokens}} for tokens in instances]
    return {
        "models": [{"key": "nomic", "type": "embedding"}, model | {"type": "llm", "loaded_instances": loaded}]
    }


async def test_lm_studio_tells_what_it_has_allocated(fake_openai, talk_to):
    fake_openai.routes["/api/v1/models"] = lmstudio_models(4096)
    talk = await talk_to(fake_openai, model="lmstudio").start()
    assert talk.model.name == "lmstudio/google/gemma-3-4b"
    assert talk.model.capabilities == Capabilities(4096, 1024, tool_mode="code", vision=True, small=True)


@pytest.mark.parametrize("model", ["lmstudio", "lmstudio/google/gemma-3-4b"])
async def test_lm_studio_is_told_to_load_a_model_with_enough_context(fake_openai, talk_to, model):
    fake_openai.routes |= {"/api/v1/models": lmstudio_models(), "/api/v1/models/load": {"status": "loaded"}}
    await talk_to(fake_openai, model=model).start()
    assert fake_openai.received[-1].body == {"model": "google/gemma-3-4b", "context_length": 32768}


async def test_a_model_that_lm_studio_cannot_load_is_an_error(fake_openai, talk_to):
    refusal = whole({"error": "Insufficient system resources"}, 500)
    fake_openai.routes |= {"/api/v1/models": lmstudio_models(), "/api/v1/models/load": refusal}
    with pytest.raises(ModelError, match="Insufficient"):
        await talk_to(fake_openai, model="lmstudio/google/gemma-3-4b").start()


async def test_vllm_tells_its_window_and_refuses_other_names(fake_openai, talk_to):
    listed = {"id": "coder", "root": "google/gemma-4-E4B-it", "max_model_len": 16384}
    fake_openai.routes["/v1/models"] = {"data": [listed]}
    talk = await talk_to(fake_openai, model="vllm/coder").start()
    assert talk.model.capabilities == Capabilities(16384, 4096, thinking=True, vision=True, small=True)
    with pytest.raises(ModelError, match="Did you mean 'coder'"):
        await talk_to(fake_openai, model="vllm/codr").start()


async def test_docker_is_found_under_its_own_path(fake_openai, talk_to, monkeypatch):
    fake_openai.base_path = "/engines/v1"
    listed = {"id": "docker.io/ai/gemma4:latest", "dmr": {"context_window": 8192}}
    fake_openai.routes["/engines/v1/models"] = {"data": [listed]}
    monkeypatch.setenv("MODEL_RUNNER_HOST", fake_openai.root)
    assert (await talk_to(model="docker/ai/gemma4").start()).model.capabilities.context == 8192
