"""The three modes: what runs freely, what is asked, and what is refused."""

from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.settings import Mode
from codegem_jupyter.text import one_line
from codegem_jupyter.tools.base import Risk
from codegem_jupyter.tools.toolbox import Invocation

ONCE, ALWAYS, DENY = "Allow once", "Always allow this tool", "Deny"


async def approve(invocation: Invocation, *, mode: Mode, user: User, trusted: set[str]) -> None:
    """Return if the call may run. `trusted` holds the tools that the user has allowed for good."""
    name = invocation.call.name
    access = invocation.tool.access(invocation.arguments)
    if access.risk is Risk.READ or mode == "auto":
        return
    if mode == "read-only":
        raise ToolError("Refused: in read-only mode you can only read and search the project's files.")
    if access.risk is Risk.WRITE or name in trusted:
        return
    answer = await user.ask(
        Question(f"Allow {name}?", (ONCE, ALWAYS, DENY), access.detail, ("yes", "always", "no"))
    )
    if answer is None:
        raise CodeGemError(
            f"{name} needs approval ({one_line(access.detail, 120)}), and nobody can answer here. "
            'Add --auto, or set mode="auto", to run without asking.'
        )
    if answer == ALWAYS:
        trusted.add(name)
    elif answer != ONCE:
        raise ToolError("The user declined this call. Do not retry it: find another way, or ask them.")
