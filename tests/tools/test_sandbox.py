"""Each promise of the sandbox, against files and listeners that these tests set up."""

import os
import socket
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import aclosing, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from support.needs import need_program
from support.script import call
from support.watcher import Watcher

from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.agent.approvals import DENY, GRANT, ONCE, in_force
from codegem_jupyter.processes.sandbox import selfcheck
from codegem_jupyter.processes.sandbox.bubblewrap import Bubblewrap
from codegem_jupyter.processes.sandbox.landlock import Landlock
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools import code_tool
from codegem_jupyter.tools.bash import Bash
from codegem_jupyter.tools.python.tool import Python
from codegem_jupyter.workspace import staging, survey
from codegem_jupyter.workspace.context import TurnContext

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
NOBODY = 65534
both = pytest.mark.parametrize("back_end", [Bubblewrap, Landlock], ids=lambda kind: kind.name)


@pytest.fixture
def back_end():
    return Bubblewrap


@pytest.fixture
def context(project, back_end, monkeypatch):
    need_program("bwrap")
    monkeypatch.setattr(selfcheck, "BACK_ENDS", (back_end,))
    found = selfcheck.availability(project)
    if not found.back_end:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(found.faults)
    return TurnContext(project, project, Settings(), id="turn")


@pytest.fixture
def bash(context):
    return Bash(context).run


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "data.csv").write_text("n\n41\n")
    return folder


def state(root):
    paths = (path for path in root.rglob("*") if "__pycache__" not in path.parts)
    return {
        path: (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes(),
        )
        for path in paths
    }


@both
async def test_it_reads_the_project_and_nothing_private(bash, project, outside, home):
    (project / "notes").write_text("in the project")
    (project / "kaggle.json").write_text("private")
    (project / "link").symlink_to(outside / "data.csv")
    (home / "state").write_text("private")
    outcome = await bash(
        f"cat notes kaggle.json link {outside}/data.csv {home}/state /proc/{os.getpid()}/environ"
    )
    assert outcome.confined
    assert "in the project" in outcome.text
    assert not any(word in outcome.text for word in ("private", "41\n", "PATH="))
    assert "The sandbox cannot reach" in outcome.text


@both
async def test_a_granted_folder_can_be_read_and_no_more(context, outside):
    before, context = state(outside), replace(context, granted={outside})
    with closing(socket.socket(socket.AF_UNIX)) as listener:
        listener.bind(str(outside / "s"))
        listener.listen()
        reach = (
            f"python -c \"import socket; socket.socket(1).connect('{outside}/s'); print('REACHED'.lower())\""
        )
        changes = "echo x >> data.csv; chmod 777 data.csv; mv data.csv b; touch c"
        outcome = await Bash(context).run(f"cd {outside}; cat data.csv; {changes}; {reach}")
    (outside / "s").unlink()
    assert ("41" in outcome.text, "reached" in outcome.text, state(outside)) == (True, False, before)


@both
async def test_it_reaches_no_listener_and_signals_no_process(bash):
    with socket.create_server(("127.0.0.1", 0)) as listener, subprocess.Popen(["sleep", "60"]) as other:
        outcome = await bash(f"kill {other.pid}; echo hello > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")
        assert other.poll() is None
        other.kill()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert outcome.failed
    assert "# unconfined: REASON" in outcome.text


@both
@pytest.mark.parametrize(
    "change",
    [
        "echo x > .envrc",
        "echo x > AGENTS.md",
        "echo x > .git/config",
        "echo x > env/lib.py",
        "rm big",
        "echo x >> big",
    ],
)
async def test_what_counts_as_outside_or_cannot_be_restored_stays(bash, project, monkeypatch, change):
    for module in (staging, survey, code_tool):
        monkeypatch.setattr(module, "LARGEST_COPY", 100)
    for name in (".git/config", "env/pyvenv.cfg", "env/lib.py", "big"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("old" * (50 if name == "big" else 1))
    before = state(project)
    outcome = await bash(change)
    assert (outcome.failed, state(project)) == (True, before)
    assert "unconfined" in outcome.text


@both
async def test_a_home_folder_as_the_project_keeps_its_hidden_files(context, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    for name in (".ssh/key", ".netrc", "work/.token", "work/notes"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("open" if name.endswith("notes") else "private")
    outcome = await Bash(replace(context)).run("cat .ssh/key .netrc work/.token work/notes")
    assert ("private" in outcome.text, "open" in outcome.text) == (False, True)


@both
async def test_ordinary_work_runs(context, bash, project):
    git = [need_program("git"), "-c", "user.name=A", "-c", "user.email=a@example.org"]
    (project / "test_a.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    before = state(project)
    outcome = await bash("python -m pytest -q && git status --short && git log --format=%s && git diff")
    assert (outcome.failed, "1 passed" in outcome.text, "Begin" in outcome.text) == (False, True, True)
    async with aclosing(Python(context)) as python:
        assert (await python.run("import matplotlib.pyplot as plt\nplt.plot([1, 2])")).images
    assert state(project) == before


async def test_process_pools_and_a_server_with_its_client_run(bash):
    pool = "import multiprocessing as m; print(m.Pool(2).map(abs, [-4])); m.Manager().list()"
    serve = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    assert (await bash(f'python -c "{pool}" && python -c "{serve}"')).text == "[4]"


@pytest.mark.parametrize("mode", ["sandbox", "auto"])
@pytest.mark.parametrize(
    "command",
    [
        "echo new >> a; rm d/b; mkdir -p e/f; echo made > e/f/g",
        "mv d moved; chmod +x a; ln -s a link",
        "rm -r d; mkdir d; echo other > d/c",
        "rm -r d; echo file > d; rm a; mkdir a; echo inside > a/x",
        "rm out; mkdir out; echo here > out/data.csv",
        "rm -r d; ln -s ../outside d",
    ],
)
def test_changes_arrive_as_without_it_and_can_be_undone_and_redone(
    context, project, outside, recording, command, mode
):
    for root in (project, twin := project.with_name("twin")):
        (root / "d/deep").mkdir(parents=True)
        for name in ("a", "d/b", "d/deep/c", "pyproject.toml"):
            (root / name).write_text(name)
        (root / "out").symlink_to(outside)
    subprocess.run(command, shell=True, cwd=twin, check=True)
    expected = {project / path.relative_to(twin): it for path, it in state(twin).items()}
    before, untouched = state(project), state(outside)
    with Agent(recording({"Go": [call("bash", command=command), "Done"]}), mode=mode) as agent:
        assert agent.run("Go").calls.result[0].startswith("(no output)")
        for _ in range(2):
            assert state(project) == expected
            assert not agent.undo().conflicts
            assert state(project) == before
            assert not agent.redo().conflicts
    assert state(outside) == untouched


async def test_a_database_that_the_kernel_holds_is_read_and_never_replaced(bash, project):
    with closing(sqlite3.connect(project / "shop.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (7)")
        code = "c = sqlite3.connect('shop.db'); print([*c.execute('DELETE FROM t RETURNING n')]); c.commit()"
        outcome = await bash(f'python -c "import sqlite3; {code}"')
        assert ("[(7,)]" in outcome.text, "is in use" in outcome.text) == (True, True)
        assert database.execute("SELECT n FROM t").fetchall() == [(7,)]


def test_the_user_is_asked_only_to_grant_a_folder_or_to_leave_the_sandbox(context, outside, recording):
    read, leave = f"cat {outside}/data.csv", f"# unconfined: it writes there\necho 42 > {outside}/new"
    steps = [
        call("bash", command=each) for each in ("echo quiet", read, f"{read} # again", f"{read} -", leave)
    ]
    user = Watcher(DENY, GRANT, ONCE)
    with Agent(recording({"Go": [*steps, "Done"]})) as agent:
        assert list(user.run(agent, "Go").calls.failed) == [False, True, False, False, False]
    assert [question.text for question in user.questions] == [
        *[f"Allow reading {outside}?"] * 2,
        "Allow bash outside the sandbox? The model's reason: it writes there",
    ]
    assert (user.questions[-1].detail, (outside / "new").read_text()) == (leave, "42\n")


def test_a_back_end_that_breaks_a_promise_leaves_ask_in_force(project, recording, monkeypatch):
    class Leaky(Bubblewrap):
        def wrap(self, argv, cwd):
            return ["--share-net" if word == "--unshare-user" else word for word in super().wrap(argv, cwd)]

    need_program("bwrap")
    monkeypatch.setattr(selfcheck, "BACK_ENDS", (Leaky,))
    mode, why = in_force("sandbox", project)
    assert (mode, "a command can reach the network" in why) == ("ask", True)
    with (
        Agent(recording({"Go": [call("bash", command="true")]})) as agent,
        pytest.raises(CodeGemError, match="approval"),
    ):
        agent.run("Go")


@both
def test_a_deep_temporary_folder_is_no_obstacle(context, back_end, tmp_path, monkeypatch):
    (deep := tmp_path / ("deep" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    assert selfcheck.availability.__wrapped__(context.root).back_end is back_end


def test_the_promises_hold_for_an_ordinary_user_too():
    if os.getuid():
        pytest.skip("the other tests have just run as one")
    repository, python = Path(__file__).parents[2], need_program("/usr/bin/python3")
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY, NOBODY)
        run = partial(
            subprocess.run, user=NOBODY, group=NOBODY, extra_groups=[], capture_output=True, text=True
        )
        same_version = (
            f"import sys; assert sys.version_info[:2] == {sys.version_info[:2]}; open({__file__!r})"
        )
        if run([python, "-c", same_version]).returncode:
            pytest.skip("an ordinary user cannot run this checkout with the system's Python")
        run([python, "-m", "venv", "--without-pip", f"{home}/env"], check=True)
        (packages,) = Path(home).glob("env/lib/*/site-packages")
        (packages / "more.pth").write_text(f"{sysconfig.get_path('purelib')}\n{repository}")
        chosen = "(Landlock or bubblewrap or moved) and not ordinary"
        command = [
            f"{home}/env/bin/python",
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            __file__,
            "-k",
            chosen,
        ]
        done = run(command, cwd=repository, env={"HOME": home, "TMPDIR": home, "PATH": os.defpath, "CI": "1"})
    assert done.returncode == 0, done.stdout + done.stderr
