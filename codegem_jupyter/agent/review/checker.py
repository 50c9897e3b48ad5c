"""Running a turn's check when it is due, under the same approvals as the model's own calls."""

import asyncio
import math
import os
from collections.abc import Sequence
from dataclasses import replace

from codegem_jupyter.agent.captions import file_list
from codegem_jupyter.agent.intent import SOURCE_FILES, TEST_COMMAND, is_test_file
from codegem_jupyter.agent.loop import Approver
from codegem_jupyter.agent.review import checks
from codegem_jupyter.agent.review.checks import Verdict
from codegem_jupyter.agent.review.evidence import as_cells
from codegem_jupyter.agent.review.goal import Goal
from codegem_jupyter.agent.review.lint import lint
from codegem_jupyter.agent.review.trial import Trial
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallFinished, CallStarted, Checked, Emit
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.tools.run.tool import Run
from codegem_jupyter.tools.toolbox import Toolbox, traits
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.syntax import defined_in

TRIED = "A first call"
FIRST_LOOK_SECONDS = 15  # the model should not wait long for what is only a hint


class Checker:
    def __init__(
        self, goal: Goal, tools: Toolbox, approve: Approver, context: TurnContext, emit: Emit, *, small: bool
    ) -> None:
        self.goal, self._tools, self._approve, self.context = goal, tools, approve, context
        self.emit, self._small = emit, small
        self._command = goal.command
        self._cells: dict[str, str] = {}
        self._is_refused = self._has_run_commands = False
        self._marked: tuple[Verdict | None, bool] = None, False
        self.verdict: Verdict | None = None  # of the latest run
        self.is_due = False
        self.trial: Trial | None = None

    @property
    def failure(self) -> Verdict | None:
        return self.verdict if self.verdict and self.verdict.failures else None

    @property
    def has_changed(self) -> bool:
        return bool(self.context.undo.changed()) or (self._has_run_commands and self.goal.intent.edits)

    @property
    def has_changed_tests(self) -> bool:
        """Those that were there before, unless the user asked for it."""
        changed = {self.context.name(path) for path in self.context.undo.changed() if is_test_file(path)}
        return bool(changed.intersection(self.goal.names)) and not self.goal.intent.edits_tests

    def summary(self) -> str:
        """For the footer."""
        if not self.has_changed or not (self.verdict or self.context.undo.changed()):
            return ""
        if self.verdict and not self.is_due:
            return f"{self.verdict}{', with changed tests' * self.has_changed_tests}"
        return "not checked" * any(path.suffix in SOURCE_FILES for path in self.context.undo.changed())

    def doubt(self) -> str:
        """What to tell the user of changed code that no test has passed."""
        changed = [path for path in self.context.undo.changed() if path.suffix in SOURCE_FILES]
        verdict = None if self.is_due else self.verdict
        if not changed or (verdict and verdict.is_of_tests):
            return ""
        ran = f"{verdict}, but no test has judged it" if verdict else "Nothing has tested the new code"
        return f"I changed {file_list(changed, self.context.root)}. {ran}, so look it over."

    def untried_modules(self) -> list[str]:
        """Only the sandbox makes it safe to call code on a whim."""
        if self.verdict or self.trial or not self.context.is_sandboxed or self.goal.intent.forbids_running:
            return []
        texts = self.context.undo.texts(".py")
        return [
            self.context.name(path) for path, _, text in texts if defined_in(text) and not is_test_file(path)
        ]

    async def look_first(self) -> None:
        """See the failure that the user speaks of."""
        intent, context = self.goal.intent, self.context
        if self.goal.failed_cell:
            self._cells = {cell.id: cell.source for cell in await context.live_cells(context.notebook) or ()}
        if self._command and (intent.names_failure or (self._small and self.goal.lead)):
            arguments = {"command": self._command, "timeout": FIRST_LOOK_SECONDS}
            await self._run(make_call("bash", arguments), f"`{self._command}`")
        elif self.goal.notebook:
            await self._run_notebook()
            self.verdict = self.failure  # one that runs may still be wrong

    def observe(self, finished: Sequence[CallFinished]) -> None:
        """A test run of the model's own counts as the check."""
        for each in finished:
            tool = traits(each.call.name)
            command = str(each.call.arguments.get(tool.subject, "")) if tool.language == "bash" else ""
            if not self.goal.command and TEST_COMMAND.fullmatch(command):
                self._command = command
            if command and checks.is_same_run(command, self._command):
                self.verdict, self.is_due = Verdict.of(f"`{self._command}`", each.result), False
            elif tool is Run:
                subject = "The notebook" if each.call.arguments.get("clean") else "The cell"
                self.verdict, self.is_due = Verdict.of(subject, each.result), False
            elif each.result.diff:
                self.is_due = True
            elif tool.effect == "runs" and self.failure:  # it may have changed files
                self.is_due = self._has_run_commands = True

    async def run_if_due(self) -> None:
        if not self.is_due:
            return
        self.verdict = None
        if self._small and self.has_changed_tests:
            self.verdict = Verdict("The edit", math.inf, "Leave the tests as they are, and change the code.")
        elif self._small and (verdict := await asyncio.to_thread(lint, self.goal.names, self.context)):
            self.verdict = verdict
        elif self.goal.notebook:
            await self._run_notebook()
        elif command := self._command or self._own_tests():
            await self._run(make_call("bash", {"command": command}), f"`{command}`")
        elif call := await checks.rerun_of(self.goal.failed_cell, self._cells, self.context):
            await self._run(call, "On copies, the cell")
        elif self.trial:
            changes = self.context.undo.count()
            await self._run(make_call("python", {"code": self.trial.code}), TRIED)
            await self.context.undo.retract(changes)
            if self.failure and not self.trial.shows_a_fault(self.failure.output):
                self.verdict = None
        self.is_due = self.verdict is None

    async def run_in_kernel(self, turn: TurnRecord) -> None:
        """What works on copies is of no use to the user until their kernel has it."""
        context, goal = self.context, self.goal
        if not context.kernel or self.failure or any(traits(each.call.name) is Run for each in turn.calls):
            return
        if goal.failed_cell and context.undo.changed():
            cells = await checks.cells_to_rerun(goal.failed_cell, self._cells, context)
            await self._run(make_call("run", {"cell": " ".join(cell.id for cell in cells)}), "The cell")
        elif goal.intent.wants_cells and (sources := as_cells(turn)) and not context.undo.changed():
            await self._run(make_call("run", {"code": "\n# %%\n".join(sources)}), "The new code")

    def mark(self) -> None:
        self._marked = self.verdict, self.is_due

    def rewind(self) -> None:
        """The files are as they were at the mark."""
        self.verdict, self.is_due = self._marked

    async def _run_notebook(self) -> None:
        await self._run(make_call("run", {"clean": True, "path": self.goal.notebook}), "The notebook")

    async def _run(self, call: ToolCall, subject: str) -> None:
        invocation = self._tools.prepare(call)
        if self._is_refused:
            return
        try:
            await self._approve(invocation)
        except CodeGemError:  # the turn goes on unchecked, and its footer says so
            self._is_refused = True
            return
        self.emit(CallStarted(call))
        is_in_kernel = invocation.tool.spec == Run.spec and not call.arguments.get("clean")
        bindings = [] if is_in_kernel else self.context.bindings.copy()
        self.context.bindings.clear()  # a check stands on the kernel alone, and leaves nothing
        try:
            result = await self._tools.run(invocation)
        finally:
            self.context.bindings[:] = bindings
        result = replace(result, text=result.text.replace(f"{self.context.cwd}{os.sep}", ""))
        self.verdict, self.is_due = Verdict.of(subject, result), False
        self.emit(Checked(call, result))

    def _own_tests(self) -> str:
        """A larger model runs them unasked; a small one never does."""
        tests = checks.tests_of(self.context.undo.changed(), self.goal.names) if self._small else []
        return checks.command_for(tests) if tests else ""
