import json
import random

import pytest
from support.fake_openai import delta
from support.fake_server import sse, whole
from support.script import call
from support.talk import SYSTEM, spelled

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Notice
from codegem_jupyter.models.replies.json_tools import AnswerReader

JINJA_ERROR = whole({"error": "Error rendering prompt with jinja template: Unknown test: sequence"}, 400)


def raw(text):
    return sse(delta("stop", content=text))


async def test_calls_and_a_streamed_answer_travel_as_json_on_every_protocol(fake, talk_to):
    fake.play(call("bash", command="ls", timeout=5), answer := 'It has "two" files:\n😀 and \\.')
    talk = talk_to(fake, tool_mode="json")
    assert spelled(await talk.ask("Go")) == [("bash", {"command": "ls", "timeout": 5})]
    assert talk.streamed == ""
    assert (await talk.answer("a b")).text == talk.streamed == answer
    assert not any("tools" in request for request in fake.requests)


async def test_roles_alternate_with_the_system_text_in_the_first_turn(fake_openai, talk_to):
    fake_openai.tools, fake_openai.alternating = False, True
    fake_openai.play(call("read", path="a"), "Done.")
    talk = talk_to(fake_openai, tool_mode="json")
    await talk.ask("Unanswered", "Go")
    await talk.answer("A", "Interrupted", "Go on")
    first, *_, last = fake_openai.requests[1]["messages"]
    assert first["content"].startswith(SYSTEM)
    assert "timeout? (integer) Seconds." in first["content"]
    assert last["content"] == "Result of read:\nA\n\nInterrupted\n\nGo on"


async def test_a_template_failure_changes_the_mode_for_the_rest_of_the_conversation(fake_openai, talk_to):
    fake_openai.play(call("bash", command="ls", timeout=5), JINJA_ERROR, "```read\na\n```", "Done.")
    talk = talk_to(fake_openai)
    await talk.ask("Go")
    assert spelled(await talk.answer("a")) == [("read", {"path": "a"})]
    assert "Unknown test" in talk.seen(Notice)[0].text
    await talk.answer("A")
    assert ["tools" in request for request in fake_openai.requests] == [True, True, False, False]
    assert {message["role"] for message in fake_openai.requests[-1]["messages"]} == {"user", "assistant"}


@pytest.mark.parametrize(
    ("tool_mode", "error"), [("native", JINJA_ERROR), ("auto", whole("Out of memory", 500))]
)
async def test_nothing_else_changes_the_mode(fake_openai, talk_to, tool_mode, error):
    fake_openai.play(error, "Unused.")
    with pytest.raises(ModelError, match=r"Unknown test|Out of memory"):
        await talk_to(fake_openai, tool_mode=tool_mode).ask("Go")


async def test_native_mode_is_refused_where_the_tools_would_vanish(fake_openai, talk_to):
    fake_openai.tools = False
    with pytest.raises(ModelError, match="no native tool calls"):
        await talk_to(fake_openai, tool_mode="native").start()


@pytest.mark.parametrize(
    "text",
    [
        '{"tool": "fly", "arguments": {}}',
        '{"tool": "read"',
        '{"answer": 5}',
        '{"answer": " "}',
        'Try {"tool": "read"}',
    ],
)
async def test_an_invalid_reply_is_asked_for_again(fake_openai, talk_to, text):
    fake_openai.play(raw(text), "Fine.")
    assert (await talk_to(fake_openai, tool_mode="json").ask("Go")).text == "Fine."


async def test_a_native_call_from_a_server_that_ignores_the_schema_is_recovered(fake_openai, talk_to):
    fake_openai.play(raw('<|tool_call>call:bash{command:<|"|>ls<|"|>}<tool_call|>'))
    assert spelled(await talk_to(fake_openai, tool_mode="json").ask("Go")) == [("bash", {"command": "ls"})]


async def test_a_request_without_tools_gets_a_plain_answer(fake, talk_to):
    fake.play("A summary.")
    talk = talk_to(fake, tool_mode="json")
    talk.tools = ()
    assert (await talk.ask("Summarise")).text == "A summary."


@pytest.mark.parametrize("seed", range(5))
def test_an_answer_is_read_right_however_it_is_cut(seed):
    chance = random.Random(seed)
    for _ in range(200):
        answer = "".join(chance.choices('a"\\\n\tué😀{}', k=chance.randrange(20)))
        text, reader, shown = (
            json.dumps({"answer": answer}, ensure_ascii=chance.random() < 0.5),
            AnswerReader(),
            "",
        )
        while text:
            size = chance.randint(1, 4)
            shown, text = shown + reader.feed(text[:size]), text[size:]
        assert shown == answer
