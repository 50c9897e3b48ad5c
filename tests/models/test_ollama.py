import pytest
from support.fake_ollama import done, line
from support.fake_server import json_lines
from support.script import call
from support.talk import spelled

from codegem_jupyter.errors import ContextOverflowError, ModelError
from codegem_jupyter.events import Notice


@pytest.mark.parametrize(
    ("trained", "setting", "window"),
    [(131072, 0, (32768, 8192)), (8192, 0, (8192, 2048)), (131072, 64000, (64000, 8192))],
)
async def test_the_window_is_always_named(fake_ollama, talk_to, trained, setting, window):
    fake_ollama.context = trained
    fake_ollama.play("Hello.")
    await talk_to(fake_ollama, context=setting).ask("Hi")
    options = fake_ollama.requests[0]["options"]
    assert (options["num_ctx"], options["num_predict"]) == window
    assert (options["temperature"], options["top_k"], options["repeat_penalty"]) == (1, 64, 1)


@pytest.mark.parametrize(
    ("model", "thinking", "sent"),
    [
        ("gemma4:e4b", "auto", False),
        ("gemma4:e4b", "on", True),
        ("gpt-oss", "minimal", "low"),
        ("gpt-oss", "medium", "medium"),
        ("qwen", "auto", True),
        ("qwen", "off", False),
    ],
)
async def test_thinking_is_explicit_and_off_for_gemma_unless_asked(
    fake_ollama, talk_to, model, thinking, sent
):
    fake_ollama.model = model
    fake_ollama.play("Hello.")
    await talk_to(fake_ollama, thinking=thinking).ask("Hi")
    assert fake_ollama.requests[0]["think"] == sent


async def test_an_old_server_that_shortens_the_prompt_is_found_out(fake_ollama, talk_to):
    shortened = json_lines(line(content="Something."), done(prompt=2051))
    fake_ollama.play(shortened)
    talk = talk_to(fake_ollama)
    await talk.ask("word " * 12_000)
    assert "far fewer tokens" in talk.seen(Notice)[0].text

    fake_ollama.routes["/api/chat"] = shortened
    with pytest.raises(ContextOverflowError):
        await talk.ask("word " * 30_000)


async def test_a_window_that_fills_during_the_reply_is_an_overflow(fake_ollama, talk_to):
    fake_ollama.play(json_lines(line(content="The answer"), done("length", prompt=32760, output=8)))
    with pytest.raises(ContextOverflowError):
        await talk_to(fake_ollama).ask("Hi")


async def test_thinking_that_is_cut_off_is_turned_off_and_never_the_answer(fake_ollama, talk_to):
    fake_ollama.play(json_lines(line(thinking="First…"), done("length", output=8192)), "Twelve.")
    assert (await talk_to(fake_ollama, thinking="on").ask("Rows?")).text == "Twelve."
    assert [request["think"] for request in fake_ollama.requests] == [True, False]


async def test_a_finished_reply_of_only_thinking_becomes_the_answer(fake_ollama, talk_to):
    fake_ollama.play(json_lines(line(thinking="There are twelve."), done()))
    reply = await talk_to(fake_ollama, thinking="on").ask("Rows?")
    assert (reply.text, reply.thinking) == ("There are twelve.", "")


async def test_silence_with_thinking_off_is_tried_with_it_on(fake_ollama, talk_to):
    fake_ollama.play(json_lines(done(output=1)), "Twelve.", "Welcome.")
    talk = talk_to(fake_ollama)
    await talk.ask("Rows?")
    await talk.ask("Thanks")
    assert [request["think"] for request in fake_ollama.requests] == [False, True, False]


async def test_a_call_that_the_server_swallows_is_asked_for_again(fake_ollama, talk_to):
    swallowed = json_lines(done(output=640))
    fake_ollama.play(call("read", path="a"), swallowed, call("bash", command="ls"), *[swallowed] * 4)
    talk = talk_to(fake_ollama)
    await talk.ask("Go")
    assert spelled(await talk.answer("A")) == [("bash", {"command": "ls"})]
    advised = fake_ollama.requests[2]["messages"][-1]
    assert (advised["role"], "shorter" in advised["content"]) == ("tool", True)
    with pytest.raises(ModelError, match=r"log.*tool_mode code"):
        await talk.answer("B")


@pytest.mark.parametrize("reason", ["stop", "length"])
async def test_narration_of_a_lost_call_is_not_taken_for_the_answer(fake_ollama, talk_to, reason):
    fake_ollama.play(
        json_lines(line(content="I will write it."), done(reason, output=900)), call("read", path="a")
    )
    assert spelled(await talk_to(fake_ollama).ask("Go")) == [("read", {"path": "a"})]


async def test_thinking_that_the_server_hides_is_not_taken_for_a_lost_call_twice(fake_ollama, talk_to):
    hidden = json_lines(line(content="12"), done(output=200))
    fake_ollama.play(hidden, json_lines(line(thinking="Count. " * 99), line(content="12"), done(output=200)))
    assert (await talk_to(fake_ollama).ask("Rows?")).text == "12"
    assert [request["think"] for request in fake_ollama.requests] == [False, True]


async def test_an_error_in_mid_stream_stays_visible(fake_ollama, talk_to):
    fake_ollama.play(json_lines(line(content="Hal"), {"error": "runner ran out of memory"}))
    with pytest.raises(ModelError, match="out of memory"):
        await talk_to(fake_ollama).ask("Hi")


async def test_the_default_is_the_newest_local_gemma(fake_ollama, talk_to):
    fake_ollama.model = "llama3"
    fake_ollama.others = {
        "embeddinggemma": {"capabilities": ["embedding"]},
        "gemma5:big": {"remote_host": "https://ollama.invalid"},
        "gemma3:4b": {},
        "mine": {"model_info": {"general.architecture": "gemma4"}},
    }
    assert (await talk_to(fake_ollama, model="ollama").start()).model.name == "ollama/mine"


@pytest.mark.parametrize("name", ["gemma4:31b-cloud", "alias"])
async def test_local_only_refuses_cloud_models_before_any_content_is_sent(fake_ollama, talk_to, name):
    fake_ollama.others = {"gemma4:31b-cloud": {}, "alias": {"remote_host": "https://ollama.invalid"}}
    with pytest.raises(ModelError, match="runs in a cloud"):
        await talk_to(fake_ollama, model=f"ollama/{name}", local_only=True).ask("Secret")
    assert fake_ollama.requests == []


async def test_local_only_refuses_a_model_whose_place_it_cannot_learn(fake_ollama, talk_to):
    fake_ollama.others = {"alias": {"remote_host": "https://ollama.invalid"}}
    fake_ollama.routes["/api/show"] = fake_ollama.refusal("cannot reach the remote host", 500)
    with pytest.raises(ModelError, match="remote host"):
        await talk_to(fake_ollama, model="ollama/alias", local_only=True).ask("Secret")
    assert fake_ollama.requests == []
