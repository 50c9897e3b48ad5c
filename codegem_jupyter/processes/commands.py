"""What `bash` and `python` share: a command's environment, its time and its result."""

import os
import signal
import sys
from collections.abc import Iterable
from pathlib import Path

from codegem_jupyter.processes.output import excerpt
from codegem_jupyter.processes.process import Ending
from codegem_jupyter.secrets import child_environment
from codegem_jupyter.settings import Settings

INSIDE = "_CODEGEM_INSIDE"  # tells a prompt cell that it is being run by the agent
UNATTENDED = {
    **dict.fromkeys(["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"], "cat"),
    **dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"], "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "MPLBACKEND": "agg",  # `plt.show()` would wait for its window to be closed
    "TERM": "dumb",
    INSIDE: "1",
    "NO_COLOR": "1",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONUNBUFFERED": "1",  # or a timeout would lose what was printed
}
FORCED_COLOUR = ("FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE")  # ipykernel sets these


def command_environment() -> dict[str, str]:
    """This process's environment without provider keys, for a command that nobody attends."""
    environment = {name: value for name, value in child_environment().items() if name not in FORCED_COLOUR}
    path = os.pathsep.join([str(Path(sys.executable).parent), environment.get("PATH", os.defpath)])
    return environment | UNATTENDED | {"PATH": path}


def time_allowed(requested: float | None, settings: Settings) -> float:
    return min(max(requested or 0, 0) or settings.command_timeout, settings.max_command_timeout)


def ending_notes(ending: Ending, seconds: float) -> list[str]:
    if ending.code is None:
        return [f"Timed out after {seconds:g} s, and was stopped with its child processes."]
    notes = ["Background processes were stopped: they last only for one call."] * ending.left_children
    if ending.code < 0:
        return [*notes, f"Ended by signal {-ending.code}: {signal.strsignal(-ending.code)}."]
    return [*notes, f"Exit code {ending.code}."] if ending.code else notes


def result_text(output: str, notes: Iterable[str], limit: int) -> str:
    """The output and then the notes, in `limit` characters. The output gives way first."""
    footer = "".join(f"\n[{note}]" for note in notes)[: limit // 2]
    return excerpt(output.strip("\n") or "(no output)", limit - len(footer)) + footer
