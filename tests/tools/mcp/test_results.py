import pytest
from support.needs import need_module

from codegem_jupyter.messages import Image


def outcome(*content, **fields):
    need_module("mcp", "mcp")
    from mcp.types import CallToolResult

    from codegem_jupyter.tools.mcp.results import outcome_of

    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    return outcome_of(CallToolResult.model_validate({"content": blocks, **fields}))


def picture(kind="image/png", data="AAAA"):
    return {"type": kind.partition("/")[0], "mimeType": kind, "data": data}


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        ([], None, "(no output)"),
        ([], {"tea": "thé"}, '{"tea":"thé"}'),
        (["Found 2 rows."], {"rows": [1, 2]}, 'Found 2 rows.\n{"rows":[1,2]}'),
        (['{"rows": [1, 2]}'], {"rows": [1, 2]}, '{"rows": [1, 2]}'),
        (["7"], {"result": "7"}, "7"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        ([], {"result": []}, '{"result":[]}'),
    ],
)
def test_structured_content_is_shown_unless_the_text_says_the_same(texts, structured, shown):
    assert outcome(*texts, structuredContent=structured).text == shown


def test_resources():
    result = outcome(
        {"type": "resource_link", "name": "Menu", "uri": "shop://menu"},
        {"type": "resource", "resource": {"uri": "shop://hours", "text": "9 to 5"}},
        {"type": "resource", "resource": {"uri": "shop://map", "mimeType": "image/jpeg", "blob": "BBBB"}},
        isError=True,
    )
    assert result.text == "[Menu](shop://menu)\nshop://hours:\n9 to 5\n[Image 1]"
    assert (result.images, result.failed) == ((Image("image/jpeg", "BBBB"),), True)


def test_what_would_make_a_provider_refuse_the_conversation_is_left_out():
    unfit = [
        picture("audio/wav"),
        picture("image/svg+xml"),
        picture(data="A" * 7_000_000),
        picture(data="<b>"),
    ]
    result = outcome(*unfit, *[picture()] * 5)
    assert result.images == (Image("image/png", "AAAA"),) * 4
    assert result.text.count("[Left out") == 5
