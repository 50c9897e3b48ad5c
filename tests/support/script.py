"""Scripted replies, for recordings and for the fake servers. A string stands for a reply of that text."""

import itertools
import json

import pytest

from codegem_jupyter.messages import Reply, ToolCall


def call(name, /, **arguments):
    """A reply that is one tool call."""
    return Reply(calls=(ToolCall("", name, arguments),))


def say(text, *calls, thinking=""):
    """A reply with text and several `call`s."""
    return Reply(text, tuple(each for reply in calls for each in reply.calls), thinking)


def as_reply(step):
    return Reply(step) if isinstance(step, str) else step


def write_recording(path, script):
    """Save {prompt: [replies]}, and return the id of the model that plays it."""
    turns = [
        {"prompt": prompt, "replies": [_entry(as_reply(step)) for step in steps]}
        for prompt, steps in script.items()
    ]
    path.write_text(json.dumps({"version": 1, "turns": turns}))
    return f"replay/{path}"


def _entry(reply):
    calls = [{"name": each.name, "arguments": each.arguments} for each in reply.calls]
    return {"text": reply.text, "thinking": reply.thinking, "calls": calls}


@pytest.fixture
def recording(tmp_path_factory):
    """`recording({"Fix it": [call("read", path="a.py"), "Done."]})` gives the id of a replay model."""
    folder, numbers = tmp_path_factory.mktemp("recordings"), itertools.count()
    return lambda script: write_recording(folder / f"{next(numbers)}.json", script)
