import asyncio
import json
from concurrent.futures import CancelledError

import pytest
from support.script import call, say
from support.watcher import Watcher

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.agent.approvals import ALWAYS, DENY, ONCE
from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.user import User
from codegem_jupyter.events import TextDelta


@pytest.fixture
def agent(project, fake_openai):
    with Agent(**fake_openai.settings, mode="auto") as agent:
        yield agent


def test_a_turn_reads_edits_and_answers(project, fake):
    (project / "a.py").write_text("x = 1\n")
    fake.play(call("read", path="a.py"), call("edit", path="a.py", old="1", new="2"), "It is 2.")
    with Agent(**fake.settings) as agent:
        turn = agent.run("Make it 2")
        assert (turn.text.splitlines()[0], list(turn.calls.tool)) == ("It is 2.", ["read", "edit"])
        assert "-x = 1\n+x = 2" in turn.diff
        assert turn.usage.prompt > turn.usage.output > 0
        assert agent.undo().restored == [project / "a.py"]
    assert (project / "a.py").read_text() == "x = 1\n"


async def test_arun_works_inside_an_event_loop(project, recording):
    async with Agent(recording({"Hi": ["Hello"]})) as agent:
        turn = await agent.arun("Hi")
    assert (turn.text, turn.scripted) == ("Hello", True)


def test_calls_run_in_order_and_a_failure_does_not_end_the_turn(agent, fake_openai):
    steps = [call("read", path="a"), call("write", path="a", content="text"), call("bash", command="cat a")]
    fake_openai.play(say("", *steps), "Done")
    calls = agent.run("Go").calls
    assert list(calls.failed) == [True, False, False]
    assert "text" in calls.result[2]


def test_one_invalid_call_keeps_the_whole_reply_from_running(agent, fake_openai, project):
    fake_openai.play(say("", call("write", path="a", content="text"), call("raed", path="a")), "Sorry")
    results = agent.run("Go").calls.result
    assert not (project / "a").exists()
    assert "Not run" in results[0]
    assert "Did you mean 'read'" in results[1]


def test_a_flood_of_calls_is_answered_but_not_run(agent, fake_openai, project):
    same, different = (
        [call("bash", command="echo >> same")] * 66,
        [call("bash", command=f"echo {n} >> many") for n in range(20)],
    )
    fake_openai.play(say("", *same), say("", *different), "Done")
    assert len(agent.run("Go").calls) == 86
    assert (project / "same").read_text() == "\n"
    assert len((project / "many").read_text().split()) == 16


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_cycle_is_warned_about_and_stopped_by_its_fifth_round(agent, fake_openai, length):
    fake_openai.play(*[call("read", path=f"missing-{n}") for n in range(length)] * 9)
    with pytest.raises(CodeGemError, match="repeated the same calls"):
        agent.run("Go")
    assert len(fake_openai.requests) == 5 * length
    warned = ["same result" in text for text in agent.turns[-1].calls.result]
    assert warned.index(True) == 3 * length - 1


def test_a_repeated_call_with_changing_results_goes_on(agent, fake_openai):
    fake_openai.play(*[call("bash", command="echo >> a; wc -l a")] * 7, "Done")
    assert agent.run("Go").text == "Done"


def test_the_step_limit_is_announced_and_the_conversation_goes_on(project, fake):
    fake.play(*[call("read", path=f"missing-{n}") for n in range(3)], "Done")
    with Agent(**fake.settings, max_steps=3) as agent:
        with pytest.raises(CodeGemError, match="max_steps"):
            agent.run("Go")
        assert "one reply left" in json.dumps(fake.requests[2])
        assert agent.run("Go on").text == "Done"


def test_an_empty_prompt_sends_nothing(agent, fake_openai):
    with pytest.raises(CodeGemError, match="empty"):
        agent.run(" \n")
    assert not fake_openai.received


def test_ask_shows_the_exact_command_and_remembers_always(project, fake_openai):
    commands = ["touch no", "touch once", "touch always\n# second line", "touch unasked"]
    fake_openai.play(
        call("write", path="free", content=""), *(call("bash", command=each) for each in commands), "Done"
    )
    user = Watcher(DENY, ONCE, ALWAYS)
    with Agent(**fake_openai.settings, mode="ask") as agent:
        user.run(agent, "Go")
    assert [question.detail for question in user.questions] == commands[:3]
    assert {path.name for path in project.iterdir()} == {
        "pyproject.toml",
        "free",
        "once",
        "always",
        "unasked",
    }


@pytest.mark.parametrize("path", ["../outside", ".envrc", "AGENTS.md"])
def test_where_nobody_can_answer_the_error_names_auto(project, fake_openai, path):
    fake_openai.play(call("write", path=path, content="text"))
    with Agent(**fake_openai.settings) as agent, pytest.raises(CodeGemError, match="--auto"):
        agent.run("Go")
    assert not (project / path).exists()


def test_read_only_refuses_all_but_reading_the_project(project, fake_openai):
    refused = [
        call("write", path="a", content=""),
        call("bash", command="touch a"),
        call("read", path="../a"),
    ]
    fake_openai.play(say("", call("read", path="pyproject.toml"), *refused), "Done")
    with Agent(**fake_openai.settings, mode="read-only") as agent:
        assert ["Refused" in text for text in agent.run("Go").calls.result] == [False, True, True, True]
    assert not (project / "a").exists()


def test_a_prompt_that_failed_unanswered_does_not_spoil_the_next(agent, fake_openai):
    with pytest.raises(CodeGemError):
        agent.run("Poison")
    fake_openai.play("Fine")
    agent.run("Next")
    assert "Poison" not in json.dumps(fake_openai.requests[-1])


def test_in_json_mode_a_circling_model_is_made_to_answer(project, fake_openai):
    fake_openai.play(*[call("read", path="missing")] * 4, "It is missing")
    with Agent(**fake_openai.settings, tool_mode="json") as agent:
        agent.run("Go")
    may_call = ['"tool"' in json.dumps(request["response_format"]) for request in fake_openai.requests]
    assert may_call == [True, True, True, True, False]


def test_a_stopped_prompt_is_marked_as_cancelled_and_keeps_its_half_answer(project, fake_openai):
    class Stopper(User):
        def show(self, event):
            if isinstance(event, TextDelta):
                raise asyncio.CancelledError

    fake_openai.play("Deleting every row now", "4")
    with Agent(**fake_openai.settings) as agent:
        with pytest.raises(CancelledError):
            run_blocking(lambda _: agent.take_turn(Prompt("Delete every row"), Stopper()))
        agent.run("What is 2+2?")
    *_, half, asked = (message["content"] for message in fake_openai.requests[-1]["messages"])
    assert (half.startswith("Del"), half.endswith("[…]"), "so it is cancelled" in asked) == (True, True, True)


def test_a_json_file_may_be_given_as_an_object(project, recording):
    with Agent(recording({"Go": [call("write", path="a.json", content={"rate": 2}), "Done"]})) as agent:
        agent.run("Go")
    assert json.loads((project / "a.json").read_text()) == {"rate": 2}
