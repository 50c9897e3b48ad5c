"""The judge's program, which runs the tests: `examiner.py REPORT PROJECT RUNNER MODULE...`, fed a seal.

It takes no exit code or printed word for a pass, only each test's own success.
"""

import json
import os
import sys
import unittest
from importlib import import_module
from pathlib import Path
from typing import Any


class Tally(unittest.TestResult):
    def __init__(self) -> None:
        super().__init__()
        self.successes = 0

    def addSuccess(self, test: unittest.TestCase) -> None:  # noqa: N802
        self.successes += 1


def examine(modules: list[str]) -> tuple[int, list[str]]:
    """The number of tests, and what went wrong."""
    machinery, suite, tally = _machinery(), unittest.TestSuite(), Tally()
    for name in modules:
        try:
            found = unittest.TestLoader().loadTestsFromModule(import_module(name))
        except (Exception, SystemExit) as error:  # noqa: BLE001
            return 0, [f"{name} cannot be imported: {type(error).__name__}: {error}"]
        if not found.countTestCases():
            return 0, [f"{name} has no unittest.TestCase with tests."]
        suite.addTest(found)
    expected, is_intact = suite.countTestCases(), _machinery() == machinery
    suite.run(tally)
    if not is_intact or _machinery() != machinery:
        return expected, ["The project's code changed unittest itself."]
    failures = [f"{_name(test)}: {_cause(trace)}" for test, trace in (*tally.errors, *tally.failures)]
    failures += [f"{_name(test)} was skipped." for test, _ in tally.skipped]
    if not failures and tally.successes != expected:
        failures.append(f"Only {tally.successes} of {expected} tests ran and succeeded.")
    return expected, failures


class PytestTally:
    """A plugin of pytest."""

    def __init__(self) -> None:
        self.expected = self.successes = 0
        self.failures: list[str] = []

    def pytest_itemcollected(self) -> None:
        self.expected += 1

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            cause = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E").strip()
            self.failures.append(f"{report.nodeid} cannot be imported: {cause}")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.passed:
            self.successes += report.when == "call"
        else:
            cause = getattr(getattr(report.longrepr, "reprcrash", None), "message", "was skipped")
            self.failures.append(f"{report.nodeid.rpartition('::')[2]}: {cause}")


def examine_with_pytest(modules: list[str]) -> tuple[int, list[str]]:
    """Only the task's own conftest.py is loaded, and no settings file or installed plugin."""
    import pytest

    tally, os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = PytestTally(), "1"
    options = ["-c", os.devnull, "--rootdir=.", "--confcutdir=tests", "-p", "no:cacheprovider"]
    pytest.main([*options, *(f"{name.replace('.', '/')}.py" for name in modules)], [tally])
    if not tally.failures and not 0 < tally.expected == tally.successes:
        tally.failures.append(f"Only {tally.successes} of {tally.expected} tests ran and succeeded.")
    return tally.expected, tally.failures


def _machinery() -> list[object]:
    """Whatever decides if a test succeeds."""
    kinds = (unittest.TestCase, unittest.TestSuite, unittest.TestLoader, unittest.TestResult)
    owners = (*kinds, unittest.BaseTestSuite, Tally)
    methods = [value for owner in owners for value in vars(owner).values() if callable(value)]
    return [sys.modules["unittest"], *kinds, *methods]


def _name(test: unittest.TestCase) -> str:
    return str(test).partition(" ")[0]


def _cause(trace: str) -> str:
    """The exception's own line, which is the first one below the last stack."""
    lines = trace.rpartition("Traceback (most recent call last):\n")[2].splitlines()
    return next((line for line in lines if line[:1].strip()), "")


def main(report: str, project: str, runner: str, *modules: str) -> None:
    seal = sys.stdin.read()
    import_module(runner)  # before the project could offer one of its own
    os.chdir(project)
    sys.path.insert(0, project)
    run = examine_with_pytest if runner == "pytest" else examine
    Path(report).write_text(json.dumps({seal: run(list(modules))}))
    os._exit(0)  # the project may have left threads or exit handlers


if __name__ == "__main__":
    main(*sys.argv[1:])
