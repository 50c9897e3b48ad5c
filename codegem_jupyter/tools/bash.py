"""The `bash` tool."""

import asyncio
import shutil
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.folders import write_state
from codegem_jupyter.messages import ToolSpec
from codegem_jupyter.processes.commands import (
    command_environment,
    ending_notes,
    result_text,
    time_allowed,
)
from codegem_jupyter.processes.jobs import BackgroundJob
from codegem_jupyter.processes.output import Output, log_folder
from codegem_jupyter.processes.process import Process
from codegem_jupyter.tools.base import Outcome, object_schema
from codegem_jupyter.tools.code_tool import CodeTool, open_sandbox

# Python takes a cached module for current if its size and its time in whole seconds match, so a quick
# edit of the same length would go unseen by the next test run.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
MOST_JOBS, LOG_LINES, LONGEST_JOB = 8, 60, 30 * 86_400


class Bash(CodeTool):
    spec = ToolSpec(
        "bash",
        "Run a command in a new shell, with no input.",
        object_schema(
            "command",
            command=("string", "The command"),
            timeout=("integer", "Seconds"),
            background=("boolean", "For long work: return at once"),
        ),
    )
    example: Mapping[str, object] = {"command": "python -m pytest -q"}
    aliases: Mapping[str, str] = {"cmd": "command", "script": "command"}
    subject, language = "command", "bash"

    async def run(self, command: str, timeout: float | None = None, background: bool = False) -> Outcome:
        if not command.strip():
            raise ToolError("The command is empty. Give the shell command to run.")
        if background:
            return self._start_job(command)
        return await self._run(
            command, time_allowed(timeout, self.context.settings), Output(self.context.secrets)
        )

    async def _run(self, command: str, seconds: float, output: Output) -> Outcome:
        context = self.context
        argv, environment = [_find_bash(), "-c", "--", command], command_environment() | NO_BYTECODE
        async with self.confinement(command) as confinement:
            sandbox = confinement.sandbox = open_sandbox(confinement.policy)
            process = Process(argv, context.cwd, environment, sandbox=sandbox)
            ending = await confinement.finish(process, seconds, output)
            walls = confinement.settle(text := output.text(), failed=ending.code != 0)
        text = result_text(text, [*walls, *ending_notes(ending, seconds)], context.output_limit)
        return Outcome(text, failed=ending.code != 0 or confinement.has_failed, confined=bool(sandbox))

    def _start_job(self, command: str) -> Outcome:
        context, output = self.context, Output(self.context.secrets)
        if sum(job.state == "running" for job in context.jobs) >= MOST_JOBS:
            raise ToolError(f"{MOST_JOBS} jobs are running already. Ask the user to stop one.")
        log = log_folder() / f"{time.time_ns():x}.job"
        job = BackgroundJob(len(context.jobs) + 1, context.secrets.mask(command), log)

        def save(text: str) -> None:
            write_state(log, f"{text}\n[Job {job.id}: {job.state}.]\n".encode(errors="replace"))

        async def work() -> None:
            worker = Bash(replace(context, emit=lambda _: save(output.tail(LOG_LINES))))
            try:
                outcome = await worker._run(command, LONGEST_JOB, output)
                job.state, text = "failed" if outcome.failed else "done", outcome.text
            except (asyncio.CancelledError, CodeGemError, OSError) as error:
                job.state, text = "stopped", f"{output.tail(LOG_LINES)}\n{error}".strip()
            save(text)

        save("")
        job.task = asyncio.create_task(work())
        context.jobs.append(job)
        if not (is_confined := self.is_confined(command)):
            context.undo.note_unrecorded(f"What job {job.id} changed was not recorded.")
        late = " Its changes to files appear when it ends." * is_confined
        return Outcome(f"Started job {job.id}. `read` its log later: {log}{late}")


def _find_bash() -> str:
    if sys.platform != "win32":
        return shutil.which("bash") or "/bin/bash"
    # The `bash` on a Windows PATH is usually WSL's, which sees neither these paths nor this Python.
    git = shutil.which("git")
    for folder in Path(git).parents if git else ():
        if (bash := folder / "bin" / "bash.exe").is_file():
            return str(bash)
    raise ToolError("On Windows, the bash tool needs Git Bash. Install Git for Windows, with git on PATH.")
