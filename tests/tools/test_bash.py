import asyncio
import json
import os
import shlex
import signal
import subprocess
import sys
from dataclasses import asdict, replace

import psutil
import pytest
from support.children import is_alive, pids_in, until
from support.needs import need_program

from codegem_jupyter.errors import ToolError
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.base import Access, Risk
from codegem_jupyter.tools.bash import Bash
from codegem_jupyter.tools.python.tool import Python
from codegem_jupyter.workspace.context import TurnContext

DETACH = "import subprocess as s; print(s.Popen(['sleep', '300'], start_new_session=True).pid)"
# Five processes that hide in different ways, and the shell that waits for them.
FAMILY = f"""
sleep 300 | cat & echo $! >> pids
(trap '' TERM; sleep 300) & echo $! >> pids
(env -i /bin/sleep 300 & echo $! >> pids)
python -c {shlex.quote(DETACH)} >> pids
set -m; sleep 300 & echo $! >> pids
echo $$ >> pids; wait
"""


@pytest.fixture
def context(project):
    return TurnContext(project, project, Settings(mode="auto"))


@pytest.fixture
def bash(context):
    return Bash(context)


async def test_both_streams_come_back_in_order_with_the_exit_code(bash):
    outcome = await bash.run("echo one; echo two >&2; echo three; exit 3")
    assert (outcome.text, outcome.failed) == ("one\ntwo\nthree\n[Exit code 3.]", True)
    quiet = await bash.run("true")
    assert (quiet.text, quiet.failed) == ("(no output)", False)
    assert "signal 9" in (await bash.run("kill -9 $$")).text


async def test_python_is_this_interpreter_and_the_folder_is_the_turns(bash, project, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.chdir(project.parent)
    outcome = await bash.run("python -c 'import sys; print(sys.prefix)'; pwd -P")
    assert outcome.text.splitlines() == [sys.prefix, str(project)]


async def test_nothing_waits_for_a_person(bash, monkeypatch):
    need_program("git")
    for name in ("GIT_EDITOR", "GIT_PAGER"):
        monkeypatch.setenv(name, "sleep 300 #")
    git = "git -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false"
    outcome = await bash.run(
        f"git init -q; {git} commit -q --allow-empty -m first; git --paginate log; git add .; {git} commit;"
        "read answer || echo no input; cat /dev/tty || echo no terminal"
    )
    for expected in ("first", "empty commit message", "no input", "no terminal"):
        assert expected in outcome.text


@pytest.mark.parametrize("start", ["sleep 300 & echo $!", "sleep 300 &> /dev/null & echo $!"])
async def test_a_background_child_is_stopped_and_that_is_said(bash, start):
    outcome = await bash.run(start)
    pid, note = outcome.text.splitlines()
    assert "Background processes were stopped" in note
    assert not outcome.failed
    assert not is_alive(int(pid))


async def test_output_that_is_still_on_its_way_is_kept(bash):
    assert (await bash.run("echo late > >(cat)")).text.startswith("late")


async def test_a_timeout_keeps_the_output_and_is_capped_by_the_settings(project):
    bash = Bash(TurnContext(project, project, Settings(mode="auto").updated({"max_command_timeout": 1})))
    outcome = await bash.run("sleep 300 | cat & echo $!; wait", timeout=1000)
    pid, note = outcome.text.splitlines()
    assert outcome.failed
    assert "Timed out after 1 s" in note
    assert not is_alive(int(pid))


async def test_cancelling_ends_the_whole_tree_and_nothing_else(bash, project):
    before = psutil.Process().children()
    bystander = asyncio.create_task(bash.run("until [ -e done ]; do sleep 0.02; done; echo untouched"))
    call = asyncio.create_task(bash.run(FAMILY))
    pids = await pids_in(project / "pids", 6)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert not any(map(is_alive, pids))
    (project / "done").touch()
    assert (await bystander).text == "untouched"
    await until(lambda: set(psutil.Process().children()) <= set(before))


async def test_the_tree_ends_when_the_kernel_is_killed_outright(project):
    program = (
        "import asyncio, pathlib, sys\n"
        "from codegem_jupyter.settings import Settings\n"
        "from codegem_jupyter.tools.bash import Bash\n"
        "from codegem_jupyter.workspace.context import TurnContext\n"
        "asyncio.run(Bash(TurnContext(*[pathlib.Path.cwd()] * 2, Settings(mode='auto'))).run(sys.argv[1]))"
    )
    with subprocess.Popen([sys.executable, "-c", program, FAMILY], start_new_session=True) as kernel:
        pids = await pids_in(project / "pids", 6)
        assert all(map(is_alive, pids))
        os.killpg(kernel.pid, signal.SIGKILL)  # as Jupyter does
    await until(lambda: not any(map(is_alive, pids)))


async def test_secrets_reach_neither_the_result_nor_the_log(project, home, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "dummy-7431")
    (project / ".env").write_text("DB_PASSWORD=dummy-9920\n")
    bash = Bash(TurnContext(project, project, Settings(mode="auto")))
    assert (await bash.run("echo ${GEMINI_API_KEY-absent}")).text == "absent"
    outcome = await bash.run(
        "echo NEW_TOKEN=dummy-5518 >> .env; cat .env; seq 50000; grep --color=always dummy .env"
    )
    (log,) = home.glob("logs/*")
    assert outcome.text.count("[secret:") == 4
    assert "dummy" not in outcome.text + log.read_text()


async def test_a_flood_fits_the_limit_and_names_its_log(bash, context, project, home):
    bash.begin_turn(replace(context, output_limit=1000))
    outcome = await bash.run("seq 2000000; exit 1")
    (log,) = home.glob("logs/*")
    assert len(outcome.text) <= 1000
    assert outcome.text.startswith("1\n2\n")
    assert outcome.text.endswith("\n2000000\n[Exit code 1.]")
    assert str(log) in outcome.text
    assert log.stat().st_size < 6_000_000


async def test_an_edit_of_the_same_size_in_the_same_second_is_seen(bash, project):
    for value in "12":
        (project / "rates.py").write_text(f"RATE = {value}\n")
        os.utime(project / "rates.py", (1e9, 1e9))
        assert (await bash.run("python -c 'import rates; print(rates.RATE)'")).text == value


@pytest.mark.parametrize(
    ("command", "cause"), [(" ", "empty"), ("echo \0", "null"), ("x" * 5_000_000, "long")], ids=range(3)
)
async def test_a_command_that_cannot_start_gets_a_clear_error(bash, command, cause):
    with pytest.raises(ToolError, match=cause):
        await bash.run(command)


async def test_windows_without_git_bash_is_told_what_to_install(bash, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("shutil.which", lambda _: None)
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(ToolError, match="Git Bash"):
            await bash.run("ls")


def test_the_user_is_asked_about_the_exact_text(context):
    assert Bash(context).access({"command": "rm -r build\n"}) == Access(Risk.OTHER, "rm -r build\n")
    assert Python(context).access({"code": "df.head()"}) == Access(Risk.OTHER, "df.head()")


def test_the_two_specs_are_short():
    assert sum(len(json.dumps(asdict(tool.spec))) for tool in (Bash, Python)) <= 850
