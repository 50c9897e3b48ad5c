"""Running a turn's check when it is due, under the same approvals as the model's own calls."""

import asyncio
import math
import os
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from pathlib import Path

from codegem_jupyter.agent import checks
from codegem_jupyter.agent.captions import file_list
from codegem_jupyter.agent.checks import Verdict
from codegem_jupyter.agent.goal import Goal
from codegem_jupyter.agent.intent import SOURCE_FILES, TEST_COMMAND
from codegem_jupyter.agent.lint import lint
from codegem_jupyter.agent.loop import Approver
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallFinished, CallStarted, Checked, Event
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.tools.toolbox import Toolbox
from codegem_jupyter.workspace.workspace import Workspace

FIRST_LOOK_SECONDS = 15  # the model should not wait long for what is only a hint


class Checker:
    def __init__(
        self, goal: Goal, tools: Toolbox, approve: Approver, workspace: Workspace, *, small: bool
    ) -> None:
        self._goal, self._tools, self._approve, self._workspace = goal, tools, approve, workspace
        self._small = small
        self._command = goal.command
        self._cells: dict[str, str] = {}
        self._is_refused = self._has_run_commands = False
        self._marked: tuple[Verdict | None, bool] = None, False
        self.verdict: Verdict | None = None  # of the latest run
        self.is_due = False

    @property
    def failure(self) -> Verdict | None:
        return self.verdict if self.verdict and self.verdict.failures else None

    @property
    def has_changed(self) -> bool:
        return bool(self._changed()) or (self._has_run_commands and self._goal.intent.edits)

    @property
    def has_changed_tests(self) -> bool:
        """Those that were there before, unless the user asked for it."""
        changed = {self._workspace.name(path) for path in self._changed() if checks.is_test_file(path)}
        return bool(changed.intersection(self._goal.names)) and not self._goal.intent.edits_tests

    def summary(self) -> str:
        """For the footer."""
        if not self.has_changed or not (self.verdict or self._changed()):
            return ""
        if self.verdict and not self.is_due:
            return f"{self.verdict}{', with changed tests' * self.has_changed_tests}"
        return "not checked" if any(path.suffix in SOURCE_FILES for path in self._changed()) else ""

    def doubt(self) -> str:
        """What to tell the user of changed code that no test has passed."""
        changed = [path for path in self._changed() if path.suffix in SOURCE_FILES]
        verdict = None if self.is_due else self.verdict
        if not changed or (verdict and verdict.is_of_tests):
            return ""
        ran = (
            f"{verdict}, but no test has judged the result" if verdict else "Nothing has tested the new code"
        )
        return f"I changed {file_list(changed, self._workspace.root)}. {ran}, so look it over."

    async def look_first(self) -> AsyncGenerator[Event, None]:
        """See the failure that the user speaks of."""
        intent, editor = self._goal.intent, self._workspace.editor
        if self._goal.failed_cell and editor and editor.running:
            self._cells = {cell.id: cell.source for cell in await editor.cells(editor.running) or ()}
        if self._command and (intent.names_failure or (self._small and self._goal.lead)):
            arguments = {"command": self._command, "timeout": FIRST_LOOK_SECONDS}
            async for event in self._run(make_call("bash", arguments), f"`{self._command}`"):
                yield event

    def observe(self, finished: Sequence[CallFinished]) -> None:
        """A test run of the model's own counts as the check."""
        for each in finished:
            command = str(each.call.arguments.get("command", "")) if each.call.name == "bash" else ""
            if not self._goal.command and TEST_COMMAND.fullmatch(command):
                self._command = command
            if command and checks.is_same_run(command, self._command):
                self.verdict, self.is_due = Verdict.of(f"`{self._command}`", each.result), False
            elif each.result.diff:
                self.is_due = True
            elif each.call.name in ("bash", "python") and self.failure:  # it may have changed files
                self.is_due = self._has_run_commands = True

    async def run_if_due(self) -> AsyncGenerator[Event, None]:
        if not self.is_due:
            return
        self.verdict = None
        if self._small and self.has_changed_tests:
            self.verdict = Verdict("The edit", math.inf, "Leave the tests as they are, and change the code.")
        elif self._small and (verdict := await asyncio.to_thread(lint, self._goal.names, self._workspace)):
            self.verdict = verdict
        elif command := self._command or self._own_tests():
            async for event in self._run(make_call("bash", {"command": command}), f"`{command}`"):
                yield event
        elif call := await checks.rerun_of(self._goal.failed_cell, self._cells, self._workspace):
            async for event in self._run(call, "On copies, the cell"):
                yield event
        self.is_due = self.verdict is None

    def mark(self) -> None:
        self._marked = self.verdict, self.is_due

    def rewind(self) -> None:
        """The files are as they were at the mark."""
        self.verdict, self.is_due = self._marked

    async def _run(self, call: ToolCall, subject: str) -> AsyncGenerator[Event, None]:
        invocation = self._tools.prepare(call)
        if self._is_refused:
            return
        try:
            await self._approve(invocation)
        except CodeGemError:  # the turn goes on unchecked, and its footer says so
            self._is_refused = True
            return
        yield CallStarted(call)
        result = await self._tools.run(invocation)
        result = replace(result, text=result.text.replace(f"{self._workspace.cwd}{os.sep}", ""))
        self.verdict, self.is_due = Verdict.of(subject, result), False
        yield Checked(call, result)

    def _own_tests(self) -> str:
        """A larger model runs them unasked; a small one never does."""
        tests = checks.tests_of(self._changed(), self._goal.names) if self._small else []
        return checks.command_for(tests) if tests else ""

    def _changed(self) -> list[Path]:
        return self._workspace.undo.changed(self._workspace.turn_id)
