"""The `bash` tool."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import ToolSpec
from codegem_jupyter.processes.commands import (
    command_environment,
    ending_notes,
    result_text,
    time_allowed,
)
from codegem_jupyter.processes.output import Output
from codegem_jupyter.processes.process import Process
from codegem_jupyter.tools.base import Outcome, object_schema
from codegem_jupyter.tools.code_tool import CodeTool, open_sandbox

# Python takes a cached module for current if its size and its time in whole seconds match, so a quick
# edit of the same length would go unseen by the next test run.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


class Bash(CodeTool):
    spec = ToolSpec(
        "bash",
        "Run a command in a new shell, with no input. Background processes end with it.",
        object_schema("command", command=("string", "The command"), timeout=("integer", "Seconds")),
    )
    example: Mapping[str, object] = {"command": "python -m pytest -q"}
    aliases: Mapping[str, str] = {"cmd": "command", "script": "command"}
    subject, language = "command", "bash"

    async def run(self, command: str, timeout: float | None = None) -> Outcome:
        context = self.context
        if not command.strip():
            raise ToolError("The command is empty. Give the shell command to run.")
        seconds = time_allowed(timeout, context.settings)
        output = Output(context.secrets)
        argv, environment = [_find_bash(), "-c", "--", command], command_environment() | NO_BYTECODE
        async with self.confinement(command) as confinement:
            sandbox = confinement.sandbox = open_sandbox(confinement.policy)
            ending = await Process(argv, context.cwd, environment, sandbox=sandbox).finish(
                seconds, output.add
            )
            walls = confinement.settle(text := output.text(), failed=ending.code != 0)
        text = result_text(text, [*walls, *ending_notes(ending, seconds)], context.output_limit)
        return Outcome(text, failed=ending.code != 0 or confinement.has_failed, confined=bool(sandbox))


def _find_bash() -> str:
    if sys.platform != "win32":
        return shutil.which("bash") or "/bin/bash"
    # The `bash` on a Windows PATH is usually WSL's, which sees neither these paths nor this Python.
    git = shutil.which("git")
    for folder in Path(git).parents if git else ():
        if (bash := folder / "bin" / "bash.exe").is_file():
            return str(bash)
    raise ToolError("On Windows, the bash tool needs Git Bash. Install Git for Windows, with git on PATH.")
