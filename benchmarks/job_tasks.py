"""Three public task sets as bench tasks. Their data stays out of this project."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

# A bug that loops for ever should cost a second, and not the whole time limit of a command.
CASES = """\
import signal

import pytest

from {name} import {name}


@pytest.fixture(autouse=True)
def time_limit():
    def stop(*_):
        raise TimeoutError("it does not end")

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(1)
    yield
    signal.alarm(0)

"""
CASE = """
def test_{number}():
    assert {call} == {expected!r}
"""


def write_tasks(data: Path, target: Path) -> dict[str, Path]:
    """A folder of tasks for each set in `data`."""
    shutil.rmtree(target, ignore_errors=True)
    for name, make in (("dabench", _questions), ("quixbugs", _repairs), ("exercism", _exercises)):
        for task, manifest, files in make(data / name):
            lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in manifest.items())
            for path, content in {"task.toml": f"version = 2\n{''.join(lines)}".encode(), **files}.items():
                (file := target / name / task / path).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
    return {folder.name: folder for folder in sorted(target.iterdir())}


Made = Iterator[tuple[str, dict[str, list[str]], dict[str, bytes]]]


def _questions(folder: Path) -> Made:
    """The easy and medium ones whose answers are all numbers, without the set's own format for them."""
    for entry in map(json.loads, (folder / "questions.jsonl").read_text("utf-8").splitlines()):
        answers = list(entry["answers"].values())
        if entry["level"] != "hard" and all(re.fullmatch(r"-?[\d.]+", answer) for answer in answers):
            prompt = f"In @df: {entry['question']}\n{entry['constraints']}"
            files = {
                "kernel.py": b"import pandas as pd\n\ndf = pd.read_csv('table.csv')\n",
                "project/table.csv": (folder / "tables" / entry["file_name"]).read_bytes(),
            }
            yield f"question-{entry['id']:03}", {"prompts": [prompt], "answers": answers}, files


def _repairs(folder: Path) -> Made:
    for program in sorted(folder.glob("*/buggy.py")):
        name, tests = program.parent.name, CASES.format(name=program.parent.name)
        for number, line in enumerate(program.with_name("cases.jsonl").read_text().splitlines(), 1):
            arguments, expected = json.loads(line)
            call = f"{name}({', '.join(map(repr, arguments))})"
            call = f"list({call})" if "yield" in program.read_text() else call
            tests += CASE.format(number=number, call=call, expected=expected)
        files = {f"project/{name}.py": program.read_bytes(), f"project/tests/test_{name}.py": tests.encode()}
        yield f"repair-{name}", {"prompts": [f"`python -m pytest` fails. Fix the bug in {name}.py."]}, files


def _exercises(folder: Path) -> Made:
    for tests in sorted(folder.glob("*/*_test.py")):
        stub = tests.with_name(tests.name.replace("_test", ""))
        pages = sorted(tests.parent.glob("instructions*.md"), key=lambda page: len(page.name))
        files = {
            f"project/{stub.name}": stub.read_bytes(),
            "project/instructions.md": b"\n".join(page.read_bytes() for page in pages),
            f"project/tests/test_{stub.name}": tests.read_bytes(),
        }
        prompt = f"Implement {stub.name} as instructions.md describes, so that `python -m pytest` passes."
        yield f"exercise-{tests.parent.name}", {"prompts": [prompt]}, files
