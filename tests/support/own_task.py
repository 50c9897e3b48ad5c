"""A bench task as a user would write one."""

import json

import pytest

PROMPT = "Fix double."
FIXED = "def double(number):\n    return 2 * number\n"
TEST = """\
import unittest

from maths import double


class DoubleTest(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(double(0), 0)

    def test_three(self):
        self.assertEqual(double(3), 6)
"""


def write_all(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return folder


@pytest.fixture
def own_task(tmp_path):
    """The folder of a task named `double`, with a solution."""
    fix = {"name": "edit", "arguments": {"path": "maths.py", "old": "2 + number - 2", "new": "2 * number"}}
    solution = {"version": 1, "turns": [{"prompt": PROMPT, "replies": [{"calls": [fix]}, {"text": "Done."}]}]}
    files = {
        "task.toml": f'version = 1\nprompts = ["{PROMPT}"]\n',
        "project/maths.py": "def double(number):\n    return 2 + number - 2\n",
        "project/tests/test_maths.py": TEST,
        "solution.json": json.dumps(solution),
    }
    return write_all(tmp_path / "tasks" / "double", files)
