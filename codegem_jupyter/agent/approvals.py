"""The four modes: what runs freely, what is asked, and what is refused."""

from pathlib import Path

from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.processes.sandbox.selfcheck import availability
from codegem_jupyter.settings import Mode
from codegem_jupyter.text import one_line
from codegem_jupyter.tools.base import Risk
from codegem_jupyter.tools.toolbox import Invocation

MODES = {
    "sandbox": "Edits the project freely, and runs commands confined",
    "ask": "Edits the project freely, and asks before running anything",
    "auto": "Edits and runs without asking",
    "read-only": "Only reads and searches the project",
}
ONCE, ALWAYS, DENY = "Allow once", "Always allow this tool", "Deny"
GRANT = "Allow for this kernel"
DECLINED = "The user declined this call. Do not retry it: find another way, or ask them."
READ_ONLY = "Refused: in read-only mode you can only read and search the project's files."
UNANSWERED = "Nobody is here to allow that. Do without it, or say what is needed."


async def approve(invocation: Invocation, *, user: User, trusted: set[str]) -> None:
    """Return if the call may run. `trusted` holds the tools that the user has allowed for good."""
    name, context = invocation.call.name, invocation.tool.context
    await invocation.tool.look_up(invocation.arguments)
    access, mode = invocation.tool.access(invocation.arguments), context.settings.mode
    if access.risk is Risk.READ or mode == "auto":
        return
    if mode == "read-only":
        raise ToolError(READ_ONLY)
    for folder in access.folders:  # without a grant the call still runs, and meets the wall
        if (
            await user.ask(Question(f"Allow reading {folder}?", (GRANT, DENY), access.detail, ("yes", "no")))
            == GRANT
        ):
            context.granted.add(folder)
    if access.risk in (Risk.WRITE, Risk.CONFINED) or name in trusted:
        return
    text = (
        f"Allow {name} outside the sandbox? The model's reason: {access.reason}"
        if access.reason
        else f"Allow {name}?"
    )
    answer = await user.ask(Question(text, (ONCE, ALWAYS, DENY), access.detail, ("yes", "always", "no")))
    if answer is None and access.reason:
        raise ToolError(UNANSWERED)
    if answer is None:
        raise CodeGemError(
            f"{name} needs approval ({one_line(access.detail, 120)}), and nobody can answer here. "
            'Add --auto, or set mode="auto", to run without asking.'
        )
    if answer == ALWAYS:
        trusted.add(name)
    elif answer != ONCE:
        raise ToolError(DECLINED)


def in_force(mode: Mode, root: Path) -> tuple[Mode, str]:
    """The mode that really holds in this project, and why."""
    if mode != "sandbox":
        return mode, MODES[mode]
    if (found := availability(root)).back_end is None:
        return "ask", f"There is no sandbox, so each command is asked. {found.faults}"
    limited = " The project is read-only to them." * bool(found.back_end.limits)
    return mode, f"Commands run unasked, confined by {found.back_end.name}.{limited} {found.faults}".strip()
