"""What every tool is."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Literal

from codegem_jupyter.messages import Image, JSONObject, ToolSpec
from codegem_jupyter.workspace.context import TurnContext


class Risk(Enum):
    READ = "read"  # reads inside the project
    WRITE = "write"  # changes a file inside the project, and can be undone
    CONFINED = "confined"  # runs in the sandbox
    OTHER = "other"  # a command, an outside file or another toolset


@dataclass(frozen=True)
class Access:
    """What a call would do, for the mode to judge."""

    risk: Risk
    detail: str = ""  # exactly what the user is asked to approve
    reason: str = ""  # the model's, for leaving the sandbox
    folders: tuple[Path, ...] = ()  # that a confined call names, and cannot read without a grant


@dataclass(frozen=True)
class Outcome:
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()  # for the model if it has vision, and for the user
    diff: str = ""
    # For the user: {"table": {"columns": [...], "index": [...], "rows": [[...]], "shape": [r, c]}},
    # every value a string; or {"text": "..."}, perhaps with sanitised "html", "markdown" or a "bundle".
    displays: tuple[JSONObject, ...] = ()
    files: tuple[Path, ...] = ()  # those that `read` or `search` has shown
    confined: bool = False


class Tool(ABC):
    spec: ToolSpec
    example: Mapping[str, object]  # valid arguments, shown to a model that sent bad ones
    aliases: Mapping[str, str] = {}  # other names that models use for an argument
    effect: Literal["reads", "edits", "runs", "unknown"] = "unknown"
    subject = ""  # the argument that says what a call is about
    language = ""  # of that argument, if it is code

    # Takes the validated arguments by name. Raises `ToolError` where it cannot do the job.
    run: Callable[..., Awaitable[Outcome]]

    def __init__(self, context: TurnContext) -> None:
        self.context = context

    async def look_up(self, arguments: JSONObject) -> None:  # noqa: B027
        """Fetch what `access` must show, where the arguments only refer to it."""

    @abstractmethod
    def access(self, arguments: JSONObject) -> Access: ...

    def begin_turn(self, context: TurnContext) -> None:
        """May prepare in the background, but returns at once."""
        self.context = context

    async def aclose(self) -> None:  # noqa: B027
        """Called when the conversation ends."""


def object_schema(*required: str, **properties: tuple[str, str]) -> JSONObject:
    """The schema of flat arguments, each given as (JSON type, description)."""
    described = {name: {"type": kind, "description": doc} for name, (kind, doc) in properties.items()}
    return {"type": "object", "properties": described, "required": list(required)}
