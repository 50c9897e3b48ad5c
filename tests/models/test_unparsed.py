import random

import pytest
from support.fake_openai import delta
from support.fake_server import sse
from support.script import say
from support.talk import TOOLS, spelled

from codegem_jupyter.errors import ModelError
from codegem_jupyter.models.replies import unparsed

LS = [("bash", {"command": "ls"})]


@pytest.mark.parametrize(
    "leak",
    [
        '<|tool_call>call:bash{command:<|"|>ls<|"|>}<tool_call|>',
        '<|tool_call>call:bash{command: "ls"}<tool_call|><|tool_response>',
        'call:bash{command:<|"|>ls<|"|>}',
        '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>\n',
        '{"name": "bash", "parameters": {"command": "ls"}}',
    ],
)
async def test_a_complete_trailing_call_is_recovered_and_its_markup_hidden(fake, talk_to, leak):
    fake.play(f"Let me look.\n{leak}", "Done.")
    talk = talk_to(fake)
    reply = await talk.ask("Go")
    assert (reply.text, spelled(reply)) == ("Let me look.", LS)
    assert "tool_call" not in talk.streamed
    await talk.answer("a.py")
    assert fake.rejections == []


@pytest.mark.parametrize(
    "reply",
    [
        '<|tool_call>call:bash{command:<|"|>rm -r bui',
        '<|tool_call>call:fly{to:<|"|>Rome<|"|>}<tool_call|>',
        "<|tool_call>call:bash{timeout:5}<tool_call|>",
        '<|tool_call>call:bash{command:"ls",shell:"zsh"}<tool_call|>',
        '<|tool_call>call:bash{command:"ls"}<tool_call|> would list them.',
        'You could send call:bash{command:"ls"}',
        '```\n<|tool_call>call:bash{command:"ls"}<tool_call|>',
        say("", thinking='Next: <|tool_call>call:bash{command:"ls"}<tool_call|>'),
    ],
)
async def test_any_other_call_is_asked_for_again_and_not_run(fake_openai, talk_to, reply):
    fake_openai.play(reply, "Fine.")
    answer = await talk_to(fake_openai).ask("Go")
    assert (answer.text, answer.calls) == ("Fine.", ())


@pytest.mark.parametrize(
    "text",
    [
        'Gemma writes `<|tool_call>call:bash{command:"ls"}<tool_call|>`.',
        "Qwen opens a call with <tool_call> tags.",
    ],
)
async def test_a_model_that_means_to_quote_may_do_so(fake_openai, talk_to, text):
    fake_openai.play(text, text)
    answer = await talk_to(fake_openai).ask("How do calls look?")
    assert (answer.text, answer.calls) == (text, ())


async def test_broken_calls_end_in_an_error_with_the_cure(fake_openai, talk_to):
    fake_openai.play(*["<|tool_call>call:bash{command:"] * 4)
    with pytest.raises(ModelError, match="tool_mode code"):
        await talk_to(fake_openai).ask("Go")


async def test_leaked_thinking_is_filed_as_thinking(fake_openai, talk_to):
    pieces = ["<|chan", "nel>thought\nCount.", "<channel|>", "Twelve ", "rows."]
    fake_openai.play(sse(*(delta(content=piece) for piece in pieces), delta("stop")))
    talk = talk_to(fake_openai)
    reply = await talk.ask("Rows?")
    assert (reply.thinking, reply.text, talk.streamed) == ("Count.", "Twelve rows.", "Twelve rows.")


@pytest.mark.parametrize("seed", range(5))
def test_any_string_survives_gemmas_quotes(seed):
    chance = random.Random(seed)
    for _ in range(200):
        command = "".join(
            chance.choices(['"', "\\", "\n", "{", "}", ":", ",", "a", "é", "<|", "call:"], k=12)
        )
        leak = f'<|tool_call>call:bash{{command:<|"|>{command}<|"|>,timeout:5}}<tool_call|>'
        assert [call.arguments for call in unparsed.parse_calls(leak * 2, TOOLS)] == [
            {"command": command, "timeout": 5}
        ] * 2
        assert unparsed.parse_calls(leak[: chance.randrange(leak.rindex("}"))], TOOLS) == []
