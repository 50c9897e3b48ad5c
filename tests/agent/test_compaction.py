import json

import pytest
from support.fake_server import whole
from support.script import call, say
from support.watcher import Watcher

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.settings import Settings

REQUEST = "Go through every file, and never change a test."


def answer_summaries(server, summary):
    """Requests for a summary get `summary`, without using up the script."""
    respond = server.respond

    def with_summaries(received):
        if b"Summarise the transcript" in received.content:
            server.script.insert(0, summary)
        return respond(received)

    server.respond = with_summaries


def write_files(project, count, lines=60):
    for number in range(count):
        (project / f"f{number}.py").write_text(f"value_{number} = 'some text that takes room'\n" * lines)
    return [call("read", path=f"f{number}.py") for number in range(count)]


@pytest.fixture
def small_window(fake_openai):
    fake_openai.context = 8192
    return fake_openai


def test_two_hundred_steps_fit_a_small_window(project, fake):
    (project / "AGENTS.md").write_text("Project rule")
    answer_summaries(fake, "Only task A was discussed.")
    fake.play(
        "A is done", call("write", path="changed.txt", content="x"), *write_files(project, 199), "B is done"
    )
    user = Watcher()
    with Agent(**fake.settings, context=8192, max_steps=250) as agent:
        agent.run("Do task A")
        assert user.run(agent, REQUEST).text == "B is done"
    assert not fake.rejections
    assert max(len(each.content) for each in fake.received) < 3 * 8192
    last = json.dumps(fake.requests[-1])
    for kept in (REQUEST, "Project rule", "Files changed so far: changed.txt", "Only task A", "value_198"):
        assert kept in last
    assert user.notices.index("shortened old tool results") < user.notices.index("summarised old messages")


@pytest.mark.parametrize("summary", [whole({"error": {"message": "no"}}, 400), ""])
def test_a_long_history_resumes_in_a_small_window_without_a_summary(project, fake_openai, summary):
    fake_openai.context = 200_000
    fake_openai.play(*(say("Thinking aloud. " * 200, each) for each in write_files(project, 60)), "Read")
    with Agent(**fake_openai.settings, session="long", context=200_000) as agent:
        agent.run("Read everything")
    fake_openai.context, user = 8192, Watcher()
    answer_summaries(fake_openai, summary)
    fake_openai.play("Fine", "Still fine")
    with Agent(**fake_openai.settings, session="long") as agent:
        assert user.run(agent, REQUEST).text == "Fine"
    assert "mechanical digest" in user.notices
    assert not fake_openai.rejections
    with Agent(**fake_openai.settings, session="long") as agent:
        agent.run("And now?")
    compacted, resumed = (request["messages"] for request in fake_openai.requests[-2:])
    assert resumed[: len(compacted)] == compacted


def test_a_servers_overflow_error_compacts_and_retries(project, fake_openai):
    answer_summaries(fake_openai, "Summary")
    fake_openai.play("Hello", *write_files(project, 12), "Done")
    with Agent(**fake_openai.settings) as agent:
        agent.run("Hello")
        fake_openai.context = 5000  # less than it has advertised
        assert agent.run(REQUEST).text == "Done"
    assert 1 <= len(fake_openai.rejections) <= 3


def test_a_reply_with_more_results_than_fit_still_goes_on(project, small_window):
    answer_summaries(small_window, "Summary")
    small_window.play(say("", *write_files(project, 16, lines=200)), "Done")
    with Agent(**small_window.settings) as agent:
        assert agent.run(REQUEST).text == "Done"
    assert not small_window.rejections


def test_a_prompt_beyond_the_window_is_refused_and_forgotten(project, small_window):
    small_window.play("Fine")
    with Agent(**small_window.settings) as agent:
        with pytest.raises(CodeGemError, match="raise the setting context"):
            agent.run("word " * 10_000)
        assert agent.run("Short").text == "Fine"
    assert len(small_window.requests) == 1


def test_compact_on_request_keeps_the_full_log(project, fake):
    answer_summaries(fake, "The gist")
    fake.play(*write_files(project, 2), "Read", "Next answer")
    with Agent(**fake.settings) as agent:
        agent.run(REQUEST)
        run_blocking(lambda user: agent.compact(user, Settings().updated(fake.settings)))
        agent.run("Next")
        assert "value_0" in agent.turns[0].calls.result[0]
    last = json.dumps(fake.requests[-1])
    assert "The gist" in last
    assert "value_0" not in last
