import json

import pytest

from codegem_jupyter.agent.context.system_prompt import SYSTEM
from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.toolbox import Toolbox
from codegem_jupyter.workspace.context import TurnContext


@pytest.fixture
async def toolbox(project):
    tools = await Toolbox.open(TurnContext(project, project, Settings()))
    yield tools
    await tools.aclose()


def test_there_are_six_flat_tools_that_every_template_can_show(toolbox):
    assert {spec.name: list(spec.parameters["properties"]) for spec in toolbox.specs} == {
        "read": ["path", "offset", "limit"],
        "write": ["path", "content", "merge"],
        "edit": ["path", "old", "new", "all"],
        "search": ["pattern", "path", "files", "semantic"],
        "python": ["code", "timeout"],
        "bash": ["command", "timeout", "background"],
    }
    for spec in toolbox.specs:
        for schema in spec.parameters["properties"].values():
            assert schema["type"] in ("string", "integer", "number", "boolean")
            assert schema["description"]


def test_the_prompt_and_the_tool_list_are_short(toolbox):
    wire = [{"type": "function", "function": vars(spec)} for spec in toolbox.specs]
    assert len(SYSTEM) + len(json.dumps(wire)) <= 4000


@pytest.mark.parametrize(
    ("name", "sent", "taken"),
    [
        ("read", {"file_path": "a", "offset": "3", "limit": 2.0}, {"path": "a", "offset": 3, "limit": 2}),
        ("read", {"path": '<|"|>a<|"|>', "reason": "why not", "limit": None}, {"path": "a"}),
        (
            "edit",
            {"path": "a", "old_string": "x", "new": 1, "all": "True"},
            {"path": "a", "old": "x", "new": "1", "all": True},
        ),
        ("write", {"path": "a", "content": r'print("a\nb")'}, {"path": "a", "content": r'print("a\nb")'}),
    ],
)
def test_unambiguous_arguments_are_forgiven(toolbox, name, sent, taken):
    assert toolbox.prepare(ToolCall("1", name, sent)).arguments == taken


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (ToolCall("1", "read", {}), "`path` is missing"),
        (ToolCall("1", "read", {"path": "a", "limit": True}), "`limit` must be of type integer"),
        (ToolCall("1", "read", {"path": "a", "file": "b"}), "`path` was given twice"),
        (ToolCall("1", "write", {"path": "a", "content": [1]}), "`content` must be of type string"),
        (ToolCall("1", "python", {"code": '<|"|>print(1)'}), "stray string delimiter"),
        (ToolCall("1", "bash", {}, defect="They are not JSON."), "They are not JSON"),
    ],
)
def test_bad_arguments_come_back_with_an_example_that_is_valid(toolbox, call, problem):
    with pytest.raises(ToolError, match=problem) as raised:
        toolbox.prepare(call)
    example = json.loads(str(raised.value).partition("A valid example: ")[2])
    assert toolbox.prepare(ToolCall("2", call.name, example)).arguments == example
