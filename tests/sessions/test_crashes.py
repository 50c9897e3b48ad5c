"""Kill the process at 200 random moments of a turn. Nothing may be half written, refused or run twice."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import pytest
from support.fake_gemini import FakeGemini
from support.fake_ollama import FakeOllama
from support.fake_openai import FakeOpenAI
from support.script import call, say

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.processes.sandbox.bubblewrap import Bubblewrap
from codegem_jupyter.processes.sandbox.selfcheck import availability

KILLS = 200
OLD, NEW = "old line\n" * 400, "new line\n" * 400

# Each victim is a fork of one process that has paid for the imports already.
NURSERY = """
import json, os, sys
import filelock, httpx
from codegem_jupyter import Agent
from codegem_jupyter.models.protocols import gemini, ollama, openai
from codegem_jupyter.models import served
for line in sys.stdin:
    if (victim := os.fork()) == 0:
        agent = Agent(**json.loads(line))
        print(os.getpid(), flush=True)
        agent.run("Change everything")
        os._exit(0)
    os.waitpid(victim, 0)
    print("ended", flush=True)
"""


def steps():
    return [
        say(
            "First",
            call("bash", command="echo one >> ran"),
            call("edit", path="a.txt", old="old", new="new", all=True),
        ),
        say("", call("write", path="b.txt", content=NEW), call("bash", command="echo two >> ran")),
        call("bash", command="echo three >> ran"),
        "Done",
    ]


@pytest.fixture
def nursery(fake_gemini):
    command = [sys.executable, "-c", NURSERY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.stdin.close()


def run_victim(nursery, server, settings, lifetime):
    """Seconds from its first request to its end; it is killed `lifetime` seconds after that request."""
    server.script, server.received = steps(), []
    print(json.dumps(settings), file=nursery.stdin, flush=True)
    victim = int(nursery.stdout.readline())
    while len(server.script) == len(steps()):
        time.sleep(0.001)
    start = time.monotonic()
    if lifetime is not None:
        time.sleep(lifetime)
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
    assert nursery.stdout.readline() == "ended\n"
    return time.monotonic() - start


def undoes_and_redoes(agent, root):
    """Whether all was taken back. An unconfined command that was cut off has no record, which `undo` says."""

    def texts():
        return {path.name: path.read_text() for path in root.glob("[!.]*")}

    left, report = texts(), agent.undo()
    assert texts()["a.txt"] == OLD
    is_whole = texts() == {"a.txt": OLD}
    assert is_whole or report.unrecorded
    with suppress(CodeGemError):  # the kill came between a record and its change
        assert not agent.redo().conflicts
    assert texts() == left
    return is_whole


def test_a_killed_turn_leaves_whole_files_and_can_be_resumed_and_undone(tmp_path, nursery):
    rng, outcomes, durations = random.Random(7), Counter(), {}
    modes = ["auto"] * 3 + ["sandbox" if availability(tmp_path).back_end is Bubblewrap else "auto"]
    for number in range(KILLS + len(set(modes))):
        duration = durations.get(mode := modes[number % len(modes)])
        (root := tmp_path / str(number)).mkdir()
        (root / "a.txt").write_text(OLD)
        with (FakeGemini, FakeOllama, FakeOpenAI)[number % 3]() as server:
            settings = server.settings | {"root": str(root), "session": "crash", "mode": mode}
            seconds = run_victim(nursery, server, settings, duration and rng.uniform(0, duration))
            durations.setdefault(mode, seconds)  # the first victim lives, to show how long a turn takes
            signed = getattr(server, "signed", None)
        with type(server)() as server:  # a request of the victim's may still be on its way to the other
            server.signed = signed
            server.play("Resumed")
            with Agent(**settings | server.settings) as agent:
                assert agent.run("Go on").text == "Resumed"
                assert agent.session == "crash"
                killed = agent.turns[0]
                assert (root / "a.txt").read_text() in (OLD, NEW)
                assert not (root / "b.txt").exists() or (root / "b.txt").read_text() == NEW
                ran = (root / "ran").read_text().split() if (root / "ran").exists() else []
                outcomes["undone"] += killed.undoable and undoes_and_redoes(agent, root)
        assert not server.rejections
        assert ran == ["one", "two", "three"][: len(ran)]
        for row in killed.call_rows:
            outcomes[row["result"].partition(":")[0]] += 1
            if row["tool"] == "bash" and row["result"].startswith("Not run"):
                assert row["arguments"]["command"].split()[1] not in ran
    assert outcomes["undone"] > KILLS // 4
    assert outcomes["Uncertain"] > 0
    assert outcomes["Not run"] > 0
