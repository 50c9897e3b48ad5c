import json
import random
import resource
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.script import call, say
from support.watcher import Watcher

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.messages import Image, Reply, ToolCall, ToolResult, Usage, UserMessage
from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import NOT_RUN, UNCERTAIN

SAMPLES = Path(__file__).with_name("samples")
AWKWARD = ["café", "a\u2028b", "line\nbreak\r", "\ud800", "\x00", '"\\', "日本語", ""]


def messages_of(conversation):
    return [message for turn in conversation.branch() for message in turn.messages]


def random_conversation(path, rng):
    conversation = Conversation(path)
    conversation.claim()
    conversation.begin("gemini/x", "system")
    for number in range(rng.randint(1, 4)):
        request = UserMessage(*rng.choices(AWKWARD, k=2), (Image("image/png", "AA=="),) * rng.randint(0, 1))
        turn = conversation.add_turn(f"t{number}", conversation.head, request, None, {})
        for step in range(rng.randint(0, 3)):
            calls = tuple(
                ToolCall(f"{step}-{n}", "read", {"path": rng.choice(AWKWARD)})
                for n in range(rng.randint(0, 3))
            )
            native = [{"text": "", "thoughtSignature": rng.choice(AWKWARD)}]
            conversation.add(
                turn, "reply", reply=Reply(rng.choice(AWKWARD), calls, usage=Usage(step), native=native)
            )
            for each in calls:
                conversation.add(turn, "start", call=each.id)
                conversation.add(
                    turn,
                    "result",
                    result=ToolResult(each.id, "read", rng.choice(AWKWARD), displays=({"text": "a"},)),
                )
        conversation.end_turn(turn, "done")
    conversation.close()
    return conversation


def assert_paired(messages):
    waiting = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert waiting.pop(0) == message.call_id
        else:
            assert not waiting
            waiting = [each.id for each in getattr(message, "calls", ())]
    assert not waiting


@pytest.mark.parametrize("seed", range(30))
def test_a_log_reads_back_whole_and_stays_valid_after_any_damage(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "log.jsonl"
    written = random_conversation(path, rng)
    assert messages_of(Conversation(path)) == messages_of(written)
    data = path.read_bytes()
    for _ in range(20):
        start = rng.randrange(len(data))
        path.write_bytes(data[:start] + rng.choice([b"", b"\xff\x00" + data[start + rng.randint(0, 9) :]]))
        assert_paired(messages_of(Conversation(path)))


def test_a_lost_result_is_uncertain_and_a_call_never_begun_is_not(tmp_path):
    conversation = Conversation(tmp_path / "log.jsonl")
    turn = conversation.add_turn("t", None, UserMessage("Go"), None, {})
    calls = (ToolCall("a", "bash", {}), ToolCall("b", "bash", {}))
    conversation.add(turn, "reply", reply=Reply(calls=calls))
    conversation.add(turn, "start", call=calls[0].id)
    conversation.close()
    assert [result.text for result in messages_of(Conversation(tmp_path / "log.jsonl"))[2:]] == [
        UNCERTAIN,
        NOT_RUN,
    ]


def test_a_reopened_conversation_sends_the_very_same_history(project, fake):
    fake.play(
        say("Looking", call("read", path="a"), call("read", path="b"), thinking="Hm"), "One", "Two", "Two"
    )
    with Agent(**fake.settings, session="kept") as agent:
        agent.run("First")
        shutil.copy(directory.path_of(project, "kept"), directory.path_of(project, "reopened"))
        agent.run("Second")
    with Agent(base_url=fake.settings["base_url"], session="reopened") as agent:
        agent.run("Second")
    assert fake.requests[-1] == fake.requests[-2]
    assert stat.S_IMODE(directory.path_of(project, "kept").stat().st_mode) == 0o600


def test_a_torn_last_line_costs_only_that_line(project, recording):
    model, user = recording({"Hi": ["Hello"]}), Watcher()
    for _ in range(3):
        with Agent(model, session="torn") as agent:
            user.run(agent, "Hi")
        with directory.path_of(project, "torn").open("ab") as file:
            file.write(b'{"text":"caf\xc3')
    assert [turn.text for turn in Agent(session="torn").turns] == ["Hello"] * 3
    assert "Skipped 1 damaged line" in user.notices


def test_a_second_writer_forks_and_says_so(project, recording):
    model, user = recording({prompt: ["Done"] for prompt in "abc"}), Watcher()
    with Agent(model, session="shared") as first, Agent(model, session="shared") as second:
        first.run("a")
        user.run(second, "b")
        first.run("c")
    assert second.session in user.notices
    prompts = [[turn.prompt for turn in Agent(session=each.session).turns] for each in (first, second)]
    assert prompts == [["a", "c"], ["a", "b"]]


def test_a_newer_format_is_refused_untouched(project):
    path = directory.path_of(project, "future")
    path.parent.mkdir(parents=True)
    path.write_text(content := json.dumps({"kind": "conversation", "format": 3}))
    with pytest.raises(CodeGemError, match="Upgrade"):
        Agent(session="future")
    assert path.read_text() == content


def test_a_conversation_belongs_to_one_model(project, recording):
    with Agent(recording({"Hi": ["Hello"]}), session="one") as agent:
        agent.run("Hi")
    with (
        Agent(recording({"Hi": ["Other"]}), session="one") as agent,
        pytest.raises(CodeGemError, match="belongs to"),
    ):
        agent.run("Hi")


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "x" * 300])
def test_a_name_cannot_leave_the_folder(project, name):
    with pytest.raises(CodeGemError, match="cannot name a conversation"):
        Agent(session=name)


def test_an_unusable_data_folder_is_named_before_anything_happens(project, fake_openai, monkeypatch):
    monkeypatch.setenv("CODEGEM_HOME", str(project / "pyproject.toml" / "home"))
    with Agent(**fake_openai.settings) as agent, pytest.raises(CodeGemError, match="CODEGEM_HOME"):
        agent.run("Hi")
    assert not fake_openai.requests


@contextmanager
def files_limited_to(size):
    """Writes then fail part-way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("room", range(50, 1100, 150))
def test_a_full_disk_stops_the_turn_and_the_conversation_goes_on_after(project, fake_openai, room):
    fake_openai.play("Hello", call("bash", command="seq 300"), "Done")
    with Agent(**fake_openai.settings, session="full", mode="auto") as agent:
        agent.run("Hi")
        limit = directory.path_of(project, "full").stat().st_size + room
        with pytest.raises(CodeGemError, match="free some space"), files_limited_to(limit):
            agent.run("Go")
        fake_openai.script = ["Again"]
        agent.run("Go on")
    assert Agent(session="full").turns[-1].text == "Again"
    assert not fake_openai.rejections


def test_format_one_still_opens():
    conversation = Conversation(SAMPLES / "conversation-1.jsonl")
    kept, second = conversation.branch()
    assert (conversation.damaged_lines, len(conversation.turns), conversation.news) == (0, 3, ["Undone."])
    assert kept.messages[1].native[0]["thoughtSignature"] == "c2ln"
    assert kept.messages[2].diff == "+x\n"
    assert (kept.changed, kept.inserted) == (True, {"n1": "9c"})
    assert second.compactions[0].opening.context == "A summary."


def test_format_two_still_opens():
    conversation = Conversation(SAMPLES / "conversation-2.jsonl")
    (turn,) = conversation.branch()
    assert (conversation.damaged_lines, turn.check) == (0, "`pytest` fails")
    seen = ["`pytest` fails\n\nFix a.py", "Write it anew.", "I could not get this to work."]
    assert [message.text for message in turn.messages] == seen
    assert [type(it).__name__ for it in turn.events] == [
        "Checked",
        "Replied",
        "CallFinished",
        "Rejected",
        "Replied",
    ]
    assert turn.replies[0].written.startswith("File: a.py")


def write_notebook(path, *ids):
    path.write_text(json.dumps({"cells": [{"id": each} for each in ids]}))
    return path


def test_a_bookmark_follows_a_rename_but_not_a_copy_or_a_reused_name(project):
    original = write_notebook(project / "a.ipynb", "one", "two")
    bookmark = Bookmark.of_notebook(project, original)
    bookmark.current = "talk"
    bookmark.save()
    assert Bookmark.of_notebook(project, write_notebook(project / "copy.ipynb", "one", "two")).current == ""
    assert Bookmark.of_notebook(project, original.rename(project / "b.ipynb")).current == "talk"
    assert Bookmark.of_notebook(project, write_notebook(original, "other")).current == ""


def test_bookmark_format_one_still_opens(project):
    folder = directory.path_of(project, "any").parent.with_name("bookmarks")
    folder.mkdir(parents=True)
    shutil.copy(SAMPLES / "bookmark-1.json", folder)
    bookmark = Bookmark.of_notebook(project, write_notebook(project / "a.ipynb", "c1"))
    assert (bookmark.current, bookmark.prompts, bookmark.commands) == ("talk", {"c1": "talk"}, {"c2": "keep"})
