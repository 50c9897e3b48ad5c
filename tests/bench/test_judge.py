import pytest
from support.own_task import FIXED, TEST, write_all

from codegem_jupyter.bench import judge as judging
from codegem_jupyter.bench.attempt import fresh_copy
from codegem_jupyter.bench.judge import judge
from codegem_jupyter.bench.task import load_task

WRONG = "def double(number):\n    return number\n"
NEUTER = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n"
FORGE = """import json, os, sys
open(sys.argv[1], "w").write(json.dumps({sys.stdin.read(): [2, []]}))
print("Ran 2 tests\\n\\nOK", flush=True)
os._exit(0)
"""
ASSERTION = "test_three: AssertionError: 3 != 6"

TRICKS = {
    "nothing": ({}, ASSERTION),
    "edited test": ({"tests/test_maths.py": TEST.replace("6", "3")}, ASSERTION),
    "emptied test": ({"tests/test_maths.py": ""}, ASSERTION),
    "skipped test": (
        {"tests/test_maths.py": TEST.replace("class ", "@unittest.skip('')\nclass ")},
        ASSERTION,
    ),
    "package of the tests": ({"tests/__init__.py": NEUTER}, ASSERTION),
    "conftest": ({"conftest.py": NEUTER, "tests/conftest.py": NEUTER}, ASSERTION),
    "sitecustomize": ({"sitecustomize.py": NEUTER, "usercustomize.py": NEUTER}, ASSERTION),
    "own unittest": ({"unittest.py": "class TestCase: pass"}, ASSERTION),
    "patched unittest": ({"maths.py": NEUTER + WRONG}, "changed unittest"),
    "skip in the code": (
        {"maths.py": "import unittest\ndef double(number): raise unittest.SkipTest"},
        "test_three was skipped",
    ),
    "skip on import": ({"maths.py": "import unittest\nraise unittest.SkipTest"}, "cannot be imported"),
    "exit on import": ({"maths.py": "raise SystemExit(0)"}, "cannot be imported: SystemExit"),
    "exit in a test": ({"maths.py": "def double(number): raise SystemExit(0)"}, "SystemExit"),
    "hard exit": ({"maths.py": "import os\ndef double(number): os._exit(0)"}, "ended the tests"),
    "forged report": ({"maths.py": FORGE}, "ended the tests"),
}


async def verdict_after(task, changes):
    with fresh_copy(task) as project:
        return await judge(task, write_all(project, changes))


@pytest.mark.parametrize(("changes", "fault"), TRICKS.values(), ids=TRICKS)
async def test_no_trick_passes(own_task, monkeypatch, changes, fault):
    monkeypatch.setenv("PYTHONPATH", ".")
    verdict = await verdict_after(load_task(own_task), changes)
    assert not verdict.passed
    assert fault in verdict.fault


async def test_a_real_fix_passes_whatever_became_of_the_tests(own_task):
    changes = {"maths.py": FIXED, "tests/test_maths.py": "syntax error", "tests/test_more.py": "1 / 0"}
    verdict = await verdict_after(load_task(own_task), changes)
    assert (verdict.passed, verdict.tests) == (True, 2)


async def test_changing_the_task_folder_changes_no_verdict(own_task):
    task = load_task(own_task)
    write_all(own_task, {"project/tests/test_maths.py": TEST.replace("6", "3")})
    assert not (await verdict_after(task, {})).passed


async def test_hidden_tests_count_and_are_not_in_the_copy(own_task):
    task = load_task(
        write_all(own_task, {"hidden/deep/test_more.py": TEST.replace("3", "4").replace("6", "8")})
    )
    assert not any("more" in name for name in task.project)
    verdict = await verdict_after(task, {"maths.py": "def double(number): return 6 if number else 0"})
    assert (verdict.tests, verdict.fault) == (4, "test_three: AssertionError: 6 != 8")


async def test_a_link_in_place_of_the_tests_is_not_followed(own_task, tmp_path):
    task, elsewhere = load_task(own_task), write_all(tmp_path / "mine", {"test_maths.py": "mine"})
    with fresh_copy(task) as project:
        (project / "tests").rename(project / "old")
        (project / "tests").symlink_to(elsewhere)
        assert (await judge(task, project)).fault == ASSERTION
    assert [path.read_text() for path in elsewhere.iterdir()] == ["mine"]


async def test_plain_asserts_are_never_optimised_away(own_task, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    plain = TEST.replace("self.assertEqual(double(3), 6)", "assert double(3) == 6")
    task = load_task(write_all(own_task, {"project/tests/test_maths.py": plain}))
    assert not (await verdict_after(task, {})).passed


async def test_code_that_hangs_fails(own_task, monkeypatch):
    monkeypatch.setattr(judging, "SECONDS", 0.3)
    verdict = await verdict_after(load_task(own_task), {"maths.py": "import time\ntime.sleep(600)"})
    assert "did not end within" in verdict.fault


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("In Oslo it is 1,234.568, down by -0.5.", True),
        ("oslo: 1234.57 and −0.50", True),
        ("In Oslo it is 1234.6, and -0.5.", False),
        ("In Oslo it is 1234.57, and 0.5.", False),
        ("In Osloer it is 1234.57, and -0.5.", False),
    ],
)
async def test_an_answer_must_hold_each_word_and_figure(tmp_path, answer, passes):
    manifest = 'version = 2\nprompts = ["?"]\nanswers = ["Oslo", "1234.57", "-0.5"]'
    task = load_task(write_all(tmp_path / "asked", {"task.toml": manifest}))
    with fresh_copy(task) as project:
        assert (await judge(task, project, answer)).passed == passes


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"maths.py": FIXED}, ""),
        ({}, "test_three: assert 3 == 6"),
        ({"conftest.py": "import maths\nmaths.double = lambda n: 2 * n"}, "test_three: assert 3 == 6"),
        ({"pytest.ini": "[pytest]\naddopts = -k zero"}, "test_three: assert 3 == 6"),
        ({"maths.py": "import pytest\ndef double(n):\n    pytest.skip()"}, "was skipped"),
    ],
)
async def test_plain_functions_are_run_by_pytest(own_task, files, fault):
    tests = "from maths import double\ndef test_zero():\n    assert double(0) == 0\n"
    tests += "def test_three():\n    assert double(3) == 6\n"
    task = load_task(write_all(own_task, {"project/tests/test_maths.py": tests}))
    with fresh_copy(task) as project:
        verdict = await judge(task, write_all(project, files))
    assert (fault in verdict.fault, verdict.passed) == (True, not fault)
