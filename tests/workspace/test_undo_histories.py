"""Whole turns, with commands, undone and redone amid the user's own work."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support.needs import need_sandbox
from support.own_task import write_all
from support.script import call, say

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.folders import state_folder
from codegem_jupyter.workspace import baseline, survey
from codegem_jupyter.workspace.undo import store as undo_store
from codegem_jupyter.workspace.undo.turn import Undo


def texts(folder):
    return {path.name: path.read_text() for path in folder.glob("*.py")}


@pytest.mark.parametrize("mode", ["sandbox", "auto"])
def test_moved_code_survives_an_undo_and_the_users_line_is_merged(project, recording, mode):
    (project / "old.py").write_text("def f(): ...\n")
    (project / "u.py").write_text("import old\n\nrate = 1\n")
    move = [call("write", path="new.py", content="def f(): ...\n"), call("bash", command="rm old.py")]
    with Agent(
        recording({"Go": [say("", *move, call("edit", path="u.py", old="old", new="new")), "Ok"]}), mode=mode
    ) as agent:
        assert "-def f(): ..." in agent.run("Go").diff
        (project / "u.py").write_text("import new\n\nrate = 1\nmine = 2\n")
        agent.undo()
    assert texts(project) == {"old.py": "def f(): ...\n", "u.py": "import old\n\nrate = 1\nmine = 2\n"}


def test_a_turn_in_conflict_gives_way_and_stays_undoable(project, recording):
    turns = {
        f"Turn {n}": [call("bash", command=f"echo {n} > {name}.py"), "Ok"] for n, name in enumerate("ab")
    }
    with Agent(recording(turns)) as agent:
        for prompt in turns:
            agent.run(prompt)
        (project / "b.py").write_text("mine")
        assert agent.undo().conflicts
        assert agent.undo().removed == [project / "a.py"]
        (project / "b.py").write_text("1\n")
        assert agent.undo().removed == [project / "b.py"]


@pytest.mark.parametrize(
    "commands",
    [
        ["echo more >> a/x.py", "rm b/x.py", "chmod 600 a/deep/x.py"],
        ["mv a c; mv b a", "echo more >> a/x.py; echo more >> c/deep/x.py"],
        ["mkdir -p new/er; echo 1 > new/er/y.py", "echo 2 >> new/er/y.py; rm -r a"],
        ["cp -al a twin", "echo more >> twin/deep/x.py", "rm -r twin"],
    ],
)
def test_each_unconfined_command_of_a_turn_is_recorded(project, recording, commands):
    def state():
        return {
            path: (path.is_file() and path.read_text(), path.stat().st_mode) for path in project.rglob("*")
        }

    write_all(project, {f"{folder}/x.py": f"{folder}\n" for folder in ("a", "b", "a/deep")})
    before, turn = state(), [call("bash", command=it) for it in ["true", *commands]]
    with Agent(recording({"Go": [*turn, "Ok"]}), mode="auto") as agent:
        agent.run("Go")
        after = state()
        assert not agent.undo().conflicts
        assert state() == before != after


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of changes at once")
def test_after_a_turns_first_look_only_changed_folders_are_listed(project, recording, monkeypatch):
    write_all(project, {f"{folder}/x.py": "" for folder in "abc"})
    listed, listing = [], survey._listing
    monkeypatch.setattr(
        survey, "_listing", lambda at, *rest: listed.append(Path(at).name) or listing(at, *rest)
    )
    turn = [call("bash", command=f"echo {number} >> b/x.py") for number in range(3)]
    with Agent(recording({"Go": [*turn, "Ok"]}), mode="auto") as agent:
        assert agent.run("Go").diff.endswith("+0\n+1\n+2\n")
    assert [listed.count(name) for name in "abc"] == [1, 4, 1]


def test_large_files_come_back_unless_written_in_place(project, recording, monkeypatch):
    for module, name in (
        (baseline, "LARGEST_FILE"),
        (baseline, "LARGEST_COPY"),
        (undo_store, "LARGEST_COPY"),
    ):
        monkeypatch.setattr(module, name, 10)
    for name in "ab":
        (project / f"{name}.py").write_text(name * 50)
    turn = [call("bash", command="rm a.py; echo >> b.py"), "Ok"]
    with Agent(recording({"Go": turn}), mode="auto") as agent:
        agent.run("Go")
        report = agent.undo()
    assert ((project / "a.py").read_text(), (project / "b.py").stat().st_nlink) == ("a" * 50, 1)
    assert [(it.path.name, "none could be kept" in it.reason) for it in report.conflicts] == [("b.py", True)]


def test_looking_at_a_database_leaves_the_kernels_lock_on_it(project, recording):
    looks = [
        call("read", path="wh.db"),
        call("search", pattern="x", path="wh.db"),
        call("bash", command="ls"),
    ]
    other_writer = [
        sys.executable,
        "-c",
        "import sqlite3; sqlite3.connect('wh.db', 0).execute('DROP TABLE t')",
    ]
    with closing(sqlite3.connect("wh.db", isolation_level=None)) as database:
        database.executescript("CREATE TABLE t (n); BEGIN EXCLUSIVE")
        with Agent(recording({"Look": [*looks, "Ok"]}), mode="auto") as agent:
            agent.run("Look")
        assert b"locked" in subprocess.run(other_writer, capture_output=True).stderr


async def test_format_2_is_still_understood(project):
    folder = shutil.copytree(Path(__file__).with_name("undo-format-2"), state_folder(project) / "undo/turn")
    for record in folder.glob("*.json"):
        record.write_text(record.read_text().replace("/project", json.dumps(str(project))[1:-1]))
    (project / "new.py").write_text("rate = 1\n")
    assert not (await Undo(project, "turn").undo()).conflicts
    assert texts(project) == {"old.py": "rate = 1\n"}


@pytest.mark.parametrize("seed", range(8))
def test_no_history_loses_a_line(project, fake_openai, seed):
    """The user's lines stay in the project. The agent's are there, or a `redo` or `undo` away."""
    rng, mine = random.Random(seed), set()
    for name in "ab":
        (project / f"{name}.py").write_text(f"first {name}\n\nlast {name}\n")
    with Agent(**fake_openai.settings, mode=rng.choice(["sandbox", "auto"])) as agent:
        for step in range(14):
            names = sorted(texts(project)) or ["none.py"]
            name, new, before = rng.choice(names), f"n{step}.py", texts(project)
            edits = [
                call("edit", path=name, old="", new=f"agent {step}\n"),
                call("write", path=new, content=f"{step}\n"),
            ]
            commands = [
                f"mv {name} {new}",
                f"sed -i '1i agent {step}' {name}",
                f"cat {name} >> {new}; rm {name}",
            ]
            match rng.choice(["turn", "turn", "type", "rename", "undo", "undo"]):
                case "turn":
                    fake_openai.play(rng.choice(edits + [call("bash", command=it) for it in commands]), "Ok")
                    agent.run("Go")
                case "type":
                    lines = before.get(name, "").splitlines(keepends=True)
                    lines.insert(rng.randint(0, len(lines)), f"user {step}\n")
                    (project / name).write_text("".join(lines))
                    mine.add(f"user {step}")
                case "rename" if name in before:
                    (project / name).rename(project / new)
                case "undo":
                    with suppress(CodeGemError):
                        if agent.undo().restored and rng.random() < 0.5:
                            agent.redo()
                            assert set("".join(before.values()).split("\n")) <= set(
                                "".join(texts(project).values()).split("\n")
                            )
            assert mine <= set("".join(texts(project).values()).split("\n"))


def test_a_database_that_another_program_has_locked_is_not_replaced_by_text(project, recording):
    need_sandbox()
    holding = "import sqlite3; db = sqlite3.connect('wh.db', isolation_level=None); "
    holding += "db.executescript('CREATE TABLE t (n); BEGIN EXCLUSIVE'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with Agent(recording({"Go": [call("bash", command="echo text > wh.db"), "Ok"]})) as agent:
            assert "wh.db is in use" in agent.run("Go").calls.result[0]
        other.communicate(b"\n")
    assert (project / "wh.db").read_bytes().startswith(b"SQLite")
