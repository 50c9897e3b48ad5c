import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from support.children import is_alive, pids_in
from support.script import call

PROGRAM = [sys.executable, "-m", "codegem_jupyter"]


def codegem(*arguments, status=0):
    done = subprocess.run([*PROGRAM, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def as_json(*arguments):
    return json.loads(codegem(*arguments, "--json").stdout)


@pytest.fixture
def server(project, fake_openai, monkeypatch):
    monkeypatch.setenv("CODEGEM_MODEL", fake_openai.settings["model"])
    monkeypatch.setenv("CODEGEM_BASE_URL", fake_openai.settings["base_url"])
    return fake_openai


def test_changes_are_shown_and_undone_turn_by_turn_from_new_processes(project, server, monkeypatch):
    monkeypatch.chdir(project.parent)
    where = ("--root", "project", "--session", "work")
    server.play(
        call("write", path="a", content="one\n"),
        "Wrote \x1b[2Jit",
        call("edit", path="a", old="one", new="two"),
        "Ok",
    )
    first = codegem("run", "Write", *where)
    assert (first.stdout, "✓ write a" in first.stderr) == ("Wrote \\x1b[2Jit\n", True)
    assert as_json("run", "Edit", *where)["calls"][0]["tool"] == "edit"
    assert "-one\n+two" in codegem("diff", *where[:2]).stdout
    assert "Undo of 'Edit':\nRestored a." in codegem("undo", *where).stdout
    assert (project / "a").read_text() == "one\n"
    codegem("undo", *where)
    assert not (project / "a").exists()
    assert "nothing to undo" in codegem("undo", *where, status=1).stderr
    server.play("Noted")
    codegem("run", "Next", *where)
    assert "The user undid your changes for 'Edit'" in server.requests[-1]["messages"][-1]["content"]


def test_each_run_starts_afresh_until_a_conversation_is_resumed(server):
    server.play(*"abcd")
    first = as_json("run", "One")["session"]
    codegem("run", "Two")
    codegem("resume", first)
    codegem("run", "Three")
    assert [row["request"] for row in as_json("usage")] == ["One", "Three"]
    codegem("run", "Four", "--new")
    assert [len(request["messages"]) for request in server.requests] == [2, 2, 4, 2]
    assert [(row["turns"], row["current"]) for row in as_json("sessions")] == [
        (1, False),
        (2, False),
        (1, False),
    ]


def test_a_recording_plays_again_with_real_tools_and_a_label(project, server):
    server.play(call("write", path="a", content="text"), "Done")
    codegem("run", "Write")
    codegem("record", "take.json")
    (project / "a").unlink()
    assert "Scripted replay" in codegem("run", "Write", "--model", "replay/take.json").stderr
    assert (project / "a").read_text() == "text"


def test_use_is_remembered_for_the_project(project, recording):
    codegem("use", recording({"Hi": ["Hello"]}))
    assert codegem("run", "Hi").stdout == "Hello\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", ""], "The prompt is empty"),
        (["run", "Hi"], "No model is set"),
        (["run", "Hi", "--model", "olama/x"], "'ollama'"),
        (["run", "Hi", "--model", "gemini/gemini-4-argon"], "API_KEY"),
        (["run", "Hi", "--model", "ollama/gemma4"], "127.0.0.1"),
        (["run", "Hi", "--root", "nowhere"], "is not a folder"),
        (["resume", "nothing"], "Unknown conversation"),
        (["fix"], "only in a notebook"),
    ],
)
def test_bad_input_gives_one_clear_message(project, arguments, message):
    (line,) = codegem(*arguments, status=1).stderr.splitlines()
    assert message in line


def test_a_closed_pipe_or_a_narrow_encoding_gives_no_traceback(server, monkeypatch):
    server.play("Hello", "Olá")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*PROGRAM, "run", "Hi"], stdout=writer, stderr=subprocess.PIPE, text=True, check=False
    )
    os.close(writer)
    assert (done.returncode, "Error" in done.stderr) == (141, False)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert codegem("run", "Hi").stdout == "Ol\\xe1\n"


def test_at_a_terminal_a_command_is_asked_about(project, server):
    server.play(call("bash", command="touch \x1b[8mhidden"), "Done")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"maybe\ny\n")
    done = subprocess.run(
        [*PROGRAM, "run", "--mode=ask", "Go"], stdin=terminal, capture_output=True, text=True, check=True
    )
    os.close(keyboard)
    os.close(terminal)
    assert "Allow bash?\ntouch \\x1b[8mhidden\n" in done.stderr
    assert (project / "\x1b[8mhidden").exists()


async def test_interrupt_ends_the_children_without_a_traceback(project, server):
    server.play(call("bash", command="sleep 100 & echo $! > pid; wait"))
    with subprocess.Popen([*PROGRAM, "run", "Go", "--auto"], stderr=subprocess.PIPE, text=True) as process:
        (child,) = await pids_in(project / "pid", 1)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, is_alive(child)) == (130, False)


def test_a_token_that_only_an_mcp_server_is_given_stays_out_of_the_index(project, home, monkeypatch):
    monkeypatch.setenv("CODEGEM_EMBEDDING_MODEL", "none")
    (project / "db.py").write_text("connect('zq9920wxyzk')\n")
    assert "zq9920wxyzk" in codegem("search", "connect").stdout
    settings = '[mcp_servers.db]\ncommand = "db"\nenv = { DB_TOKEN = "zq9920wxyzk" }\n'
    (home / "config.toml").write_text(settings)
    assert "[secret:DB_TOKEN]" in codegem("search", "connect").stdout
    assert not any(b"9920wxyzk" in file.read_bytes() for file in home.glob("projects/*/index.sqlite3*"))
