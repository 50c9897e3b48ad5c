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
        "<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>\n<function=bash><parameter=command>ls</parameter></function>\n</tool_call>",
        '<function=bash>{"command": "ls"}</function>',
    ],
)
async def test_a_complete_trailing_call_is_recovered_and_its_markup_hidden(fake, talk_to, leak):
    fake.play(f"Let me look.\n{leak}", "Done.")
    talk = talk_to(fake)
    reply = await talk.ask("Go")
    assert (reply.text, spelled(reply)) == ("Let me look.", LS)
    assert "<" not in talk.streamed or leak.startswith("call:")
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
        "<function=bash>\n<parameter=command>\nrm -r build\n</parameter>",
        "<function=bash><parameter=command>ls<parameter=timeout>5</parameter></function>",
        "<function=fly><parameter=to>Rome</parameter></function>",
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


def test_a_tagged_value_keeps_its_own_lines_and_indentation():
    command = "  if a < b:\n    print('</b>')\n"
    leak = f"<function=bash>\n<parameter=command>\n{command}\n</parameter>\n</function>\n"
    assert [call.arguments for call in unparsed.parse_calls(leak * 2, TOOLS)] == [{"command": command}] * 2


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
async def test_a_run_of_reserved_tokens_is_cut_short_and_turns_thinking_on(fake_openai, talk_to, field):
    fake_openai.play(sse(*[delta(**{field: "<unused49>"})] * 8, then="hang"), "Twelve.", "Welcome.")
    talk = talk_to(fake_openai)
    assert (await talk.ask("Rows?")).text == "Twelve."
    assert fake_openai.client_left.wait(30)
    await talk.ask("Thanks")
    assert [it["chat_template_kwargs"]["enable_thinking"] for it in fake_openai.requests] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("count", [2, 5000])
async def test_reserved_tokens_are_never_the_answer(fake, talk_to, count):
    fake.play(*["<unused49>" * count] * 4)
    with pytest.raises(ModelError, match=r"reserved tokens.*Update the server"):
        await talk_to(fake).ask("Rows?")


async def test_an_answer_may_list_reserved_tokens(fake_openai, talk_to):
    fake_openai.play(listing := "\n".join(f"<unused{number}>" for number in range(99)))
    assert (await talk_to(fake_openai).ask("Which are free?")).text == listing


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
