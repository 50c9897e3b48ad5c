import random

import pytest
from support.fake_openai import delta
from support.fake_server import sse
from support.talk import spelled

from codegem_jupyter.messages import Reply, Request
from codegem_jupyter.models.replies.code_tools import decode
from codegem_jupyter.tools.toolbox import BUILT_IN

TOOLS = [tool.spec for tool in BUILT_IN]
LS = [("bash", {"command": "ls"})]


def calls(text, **request):
    return spelled(decode(Reply(text), Request("", [], TOOLS, **request)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("```bash\nls\n```", LS),
        ("Let me look:\r\n\r\n```sh\r\nls\r\n```\r\nIt shows a.py.", LS),
        ("```bash\nls\n```\n```bash\nrm what-ls-shows\n```", LS),
        ("```read\na.py\n```", [("read", {"path": "a.py"})]),
        ('```search\n{"pattern": "x", "path": "src"}\n```', [("search", {"pattern": "x", "path": "src"})]),
        (
            "**File: `a.md`**\n```markdown\n```sh\nls\n```\n```",
            [("write", {"path": "a.md", "content": "```sh\nls\n```\n", "merge": True})],
        ),
        (
            "File: a.txt\n```\n<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE\n```",
            [("edit", {"path": "a.txt", "old": "old\n", "new": "new\n"})],
        ),
    ],
)
def test_a_block_that_is_the_reply_is_a_call(text, expected):
    assert calls(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "You can list them with:\n```bash\nls\n```",
        "```bash\nls\n```\nThis lists the files.",
        "Let me show you:\n```bash\nls\n```",
        "```sql\nDROP TABLE sales\n```",
        "```bash\nls",
    ],
)
def test_a_block_that_illustrates_is_none(text):
    assert calls(text) == []


def test_a_block_that_was_asked_for_runs_whatever_surrounds_it():
    assert calls("Here it is:\n```python\n1\n```\nIt prints 2.", lead="python") == [("python", {"code": "1"})]


@pytest.mark.parametrize("seed", range(3))
def test_code_arrives_as_it_was_written(seed):
    chance = random.Random(seed)
    for _ in range(300):
        code = (
            "x" + "".join(chance.choices(["'", '"', "\\", "\n ", " ```", "{", "é😀", "File: a"], k=12)) + "y"
        )
        assert calls(f"```python\n{code}\n```") == [("python", {"code": code})]


async def test_blocks_travel_on_every_protocol_and_return_as_they_were_written(fake, talk_to):
    fake.play("```bash\nls\n```", "Two files.")
    talk = talk_to(fake, tool_mode="code")
    assert spelled(await talk.ask("Go")) == LS
    assert (await talk.answer("a b")).text == "Two files."
    assert "```bash\\nls\\n```" in str(fake.requests[1])
    assert not any("tools" in request for request in fake.requests)


@pytest.mark.parametrize(
    "broken",
    [
        sse(delta("length", content="```bash\nrm -r build/")),
        sse(*[delta(content="print('the same line over and over again')\n")] * 40, delta("stop")),
    ],
    ids=["cut off", "looping"],
)
async def test_a_broken_reply_is_asked_for_again(fake_openai, talk_to, broken):
    fake_openai.play(broken, "Fine.")
    assert (await talk_to(fake_openai, tool_mode="code").ask("Go")).text == "Fine."


@pytest.mark.parametrize(
    ("model", "has_tools", "mode", "temperature"),
    [("gemma4:e2b", True, "native", 1.0), ("smollm3-3b", True, "code", 0.6), ("other", False, "code", None)],
)
async def test_auto_goes_by_the_family(fake_openai, talk_to, model, has_tools, mode, temperature):
    fake_openai.model, fake_openai.tools = model, has_tools
    fake_openai.play("Hello")
    await (talk := talk_to(fake_openai)).ask("Hi")
    (request,) = fake_openai.requests
    assert (talk.model.capabilities.tool_mode, request.get("temperature")) == (mode, temperature)
    assert request["chat_template_kwargs"] == {"enable_thinking": False}


async def test_the_users_sampling_reaches_every_protocol(fake, talk_to):
    fake.play("Hello")
    await talk_to(fake, temperature="0.25", top_p=0.5, seed=0).ask("Hi")
    (request,) = fake.requests
    sampling = request.get("options") or request.get("generationConfig") or request
    assert (sampling["temperature"], sampling.get("topP", sampling.get("top_p")), sampling["seed"]) == (
        0.25,
        0.5,
        0,
    )
