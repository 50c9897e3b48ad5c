"""The command or cells that tell whether a turn's changes work, and what a run of them showed."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path, PurePath

from codegem_jupyter.agent.intent import TEST_COMMAND
from codegem_jupyter.messages import ToolCall, ToolResult
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.dependencies import outdated
from codegem_jupyter.text import clipped, one_line
from codegem_jupyter.workspace.context import TurnContext

FAILURES_SHOWN = 3

_COUNTS = re.compile(r"\b(\d+) (?:failed|errors?|of \d+ cells? did not)\b|\b(?:failures|errors)=(\d+)")
_DID_NOT_START = re.compile(r"during collection|Failed to import test module|\[Timed out")
_NEXT_FAILURE = re.compile(r"^(?=_+ .* _+$|={70}$)", re.MULTILINE)
_TEST_NAME = re.compile(r"(?:_+ (?:\w+\.)?|={70}\n\w+: )(test_[a-z]\w*)")  # it often says what is wanted
# pytest's marks for the failing line and its error; or a traceback's cell, source line and exception.
_TELLING = re.compile(
    r"^(?:>|E) {3,}(?![-+?] |Use -v|At index|(?:Left|Right) contains)(\S.*)"
    r"|^  File .*\n    (\S.*)|^((?:\w[\w.]*(?:Error|Exception)|The first cell|Cell In)\b.*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Verdict:
    subject: str  # what was run
    failures: float  # how many; infinite where the run does not say
    output: str = ""

    @classmethod
    def of(cls, subject: str, result: ToolResult) -> "Verdict":
        if not result.failed:
            return cls(subject, 0, result.text)
        counts = _COUNTS.findall("\n".join(result.text.splitlines()[-3:]))
        failures = 0 if _DID_NOT_START.search(result.text) else sum(int(a or b) for a, b in counts)
        return cls(subject, failures or math.inf, result.text)

    @property
    def is_of_tests(self) -> bool:
        return bool(TEST_COMMAND.fullmatch(self.subject.strip("`")))

    def __str__(self) -> str:
        success = "passes" if self.is_of_tests else "ran without error"
        return f"{self.subject} {'fails' if self.failures else success}"

    def report(self, *, brief: bool) -> str:
        return f"{self}:\n```\n{gist(self.output) if brief else self.output}\n```"


def gist(output: str) -> str:
    """The first failures, each as its name, code and error. On a CPU, a page costs half a minute."""
    failures = []
    for section in _NEXT_FAILURE.split(output):
        if lines := [one_line("".join(parts), 200) for parts in _TELLING.findall(section)]:
            name = _TEST_NAME.match(section)
            failures.append("\n".join([f"{name[1]}:", *lines[-6:]] if name else lines[-6:]))
    if not failures:
        return clipped(output, 600)
    notes = re.findall(r"^\[(?!Exit code)\w.*\.\]$", output, re.MULTILINE)
    return "\n".join([*list(dict.fromkeys(failures))[:FAILURES_SHOWN], *notes])


def is_same_run(one: str, other: str) -> bool:
    """Whether two commands differ only in how much they print."""
    noise = re.compile(r"-[qvs]+|--tb=\w+|-m|python[\d.]*").fullmatch
    return list(filterfalse(noise, one.split())) == list(filterfalse(noise, other.split()))


def command_for(tests: Sequence[str]) -> str:
    """What runs these test files."""
    runner = "pytest -q" if find_spec("pytest") else "unittest"
    return f"python -m {runner} {shlex.join(tests)}"


def tests_of(changed: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Those of the files `names` that test one of the `changed` modules, going by their names."""
    stems = {stem for path in changed for stem in (f"test_{path.stem}", f"{path.stem}_test")}
    return [name for name in names if name.endswith(".py") and PurePath(name).stem in stems]


async def cells_to_rerun(cell_id: str, before: dict[str, str], context: TurnContext) -> list[Cell]:
    """The failed cell, after those above it that differ from their sources `before`, or rest on such."""
    cells = await context.live_cells(context.notebook) or []
    if cell_id not in (ids := [cell.id for cell in cells]):
        return []
    *above, failed = cells[: ids.index(cell_id) + 1]
    old = [replace(cell, source=before[cell.id], execution_count=1) for cell in above if cell.id in before]
    due = {*outdated(old, above), *(cell.id for cell in above if cell.id not in before)}
    return [*(cell for cell in above if cell.kind == "code" and cell.id in due), failed]


async def rerun_of(cell_id: str, before: dict[str, str], context: TurnContext) -> ToolCall | None:
    code = "\n\n".join(cell.source for cell in await cells_to_rerun(cell_id, before, context))
    return make_call("python", {"code": code}) if code and not re.search(r"(?m)^\s*[%!]", code) else None
