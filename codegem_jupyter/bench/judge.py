"""Judging a project by a task's own tests, whatever has become of the tests in it."""

import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from codegem_jupyter.agent.review.claims import figures
from codegem_jupyter.bench.task import Task, write_files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.files import read_existing
from codegem_jupyter.processes.commands import command_environment
from codegem_jupyter.processes.process import Process
from codegem_jupyter.processes.sandbox.base import Policy
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import counted, one_line
from codegem_jupyter.tools.code_tool import open_sandbox

SECONDS = 120
EXAMINER = Path(__file__).with_name("examiner.py")


@dataclass(frozen=True)
class Grade:
    tests: int = 0
    fault: str = ""  # why it is no pass

    @property
    def passed(self) -> bool:
        return not self.fault


async def judge(task: Task, project: Path, answer: str = "") -> Grade:
    """Pass only if `answer` is right, and every reference test has run and succeeded.

    This replaces the project's `tests`.
    """
    if lacking := [wanted for wanted in task.answers if not holds(answer, wanted)]:
        return Grade(fault=f"The answer lacks {', '.join(lacking)}.")
    if not task.test_modules:
        return Grade()
    with tempfile.TemporaryDirectory(dir=project.parent, ignore_cleanup_errors=True) as name:
        room = Path(name)
        if os.path.lexists(tests := project / "tests"):
            tests.rename(room / "set-aside")
        write_files(task.tests, tests)
        (tests / "__init__.py").touch()
        return await _examine(task, project, room)


def holds(answer: str, wanted: str) -> bool:
    """Whether `answer` has these words, or a number that rounds to this one."""
    if not re.fullmatch(r"-?\d+(\.\d+)?", wanted):
        return bool(re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", answer, re.IGNORECASE))
    slack = 0.5001 / 10 ** len(wanted.partition(".")[2])
    signed = (-it.value if answer[: it.start].endswith(("-", "−")) else it.value for it in figures(answer))
    return any(abs(value - float(wanted)) <= slack for value in signed)


async def _examine(task: Task, project: Path, room: Path) -> Grade:
    # The seal travels by a pipe, which is empty by the time that the project's code could read it.
    seal, sandbox = os.urandom(16).hex(), open_sandbox(Policy(project))
    report, runner = (
        (sandbox.temp if sandbox else room) / "report.json",
        "pytest" if task.needs_pytest else "unittest",
    )
    if sandbox and sandbox.limits:  # the project is read-only there, and tests may write
        project = shutil.copytree(
            project, sandbox.temp / project.name, symlinks=True, copy_function=shutil.copy
        )
    command = [sys.executable, "-B", "-P", *map(str, (EXAMINER, report, project)), runner, *task.test_modules]
    overrides = {"IPYTHONDIR": str(room), "PYTHONOPTIMIZE": "", "PYTEST_ADDOPTS": ""}
    try:
        # It starts outside the project, whose `sitecustomize` is then not loaded.
        process = Process(
            command, report.parent, command_environment() | overrides, stdin=seal.encode(), sandbox=sandbox
        )
        if (await process.finish(SECONDS, lambda _: None)).code is None:
            return Grade(fault=f"The tests did not end within {SECONDS} s.")
        tests, failures = json.loads(read_existing(report))[seal]
    except (ToolError, ValueError, LookupError, TypeError):
        return Grade(fault="The project's code ended the tests before they were done.")
    finally:
        if sandbox:
            sandbox.close()
    if not failures:
        return Grade(tests)
    mask = Secrets.find(Settings.load(), project).mask
    first = one_line(mask(failures[0]).replace(f"{project}{os.sep}", ""), 200)
    return Grade(tests, f"{counted(len(failures), 'failure')}, first {first}" if failures[1:] else first)
