import json
from pathlib import Path

import pytest
from support.script import call, say
from support.talk import spelled

from codegem_jupyter.errors import CodeGemError, ModelError
from codegem_jupyter.messages import ToolResult, UserMessage
from codegem_jupyter.models.replay import save_recording

SAMPLE = Path(__file__).with_name("recording-v1.json")


async def test_the_stored_sample_plays_by_prompt_and_step(talk_to):
    talk = talk_to(model=f"replay/{SAMPLE}")
    first = await talk.ask(UserMessage("Fix it\n", context="Variables: x"))
    assert (talk.streamed, first.thinking, spelled(first)) == (
        "Reading.",
        "Look first.",
        [("read", {"path": "a.py"})],
    )
    assert (await talk.ask(ToolResult(first.calls[0].id, "read", "…"), step=1)).text == "Fixed."
    assert talk.model.scripted
    assert (await talk.ask(step=2)).text == "Fixed."
    with pytest.raises(ModelError, match=r"no reply to 'Other'.*'Fix it'"):
        await talk.ask("Other")


async def test_a_recording_that_ends_in_a_call_says_so(talk_to, recording):
    with pytest.raises(ModelError, match="ends before this turn does"):
        await talk_to(model=recording({"Go": [call("read", path="a")]})).ask("Go", step=1)


def test_a_recording_is_written_like_the_stored_sample(tmp_path):
    reply = say("Reading.", call("read", path="a.py"), thinking="Look first.")
    save_recording(tmp_path / "new.json", [("Unanswered", []), ("Fix it", [reply, say("Fixed.")])])
    assert json.loads((tmp_path / "new.json").read_text()) == json.loads(SAMPLE.read_text())


def test_nothing_to_record_leaves_the_file_alone(tmp_path):
    with pytest.raises(CodeGemError, match="no replies"):
        save_recording(tmp_path / "new.json", [("Hi", [])])
    assert not (tmp_path / "new.json").exists()


def test_a_recording_replaces_only_a_recording(tmp_path):
    path = tmp_path / "r.json"
    for answer in ("One.", "Two."):
        save_recording(path, [("Hi", [say(answer)])])
    assert "Two." in path.read_text()
    path.write_text('{"cells": []}')
    with pytest.raises(CodeGemError, match="Choose another file"):
        save_recording(path, [("Hi", [say("Three.")])])
    assert path.read_text() == '{"cells": []}'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_recording_plays_as_windows_editors_save_it(talk_to, tmp_path, encoding):
    (tmp_path / "r.json").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    assert (await talk_to(model=f"replay/{tmp_path}/r.json").ask("Fix it")).text == "Reading."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "There is no recording"),
        ("{", "Cannot play"),
        ("[]", "Cannot play"),
        ('{"turns": []}', "'version' is missing"),
        ('{"version": 2}', "Upgrade"),
        ('{"version": 1, "turns": [{"prompt": "a", "replies": ["b"]}]}', 'found "b"'),
    ],
)
async def test_a_bad_recording_is_explained(talk_to, tmp_path, content, message):
    if content:
        (tmp_path / "r.json").write_text(content)
    with pytest.raises(CodeGemError, match=message):
        await talk_to(model=f"replay/{tmp_path}/r.json").start()
