"""What happens during a turn. The magic, the panel and the terminal all consume these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from codegem_jupyter.messages import Reply, ToolCall, ToolResult, Usage

# Of a saved turn: an answer that still holds or was not checked, or a record of work that is done or undone.
Standing = Literal["current", "unchecked", "done", "undone"]


@dataclass(frozen=True)
class TurnStarted:
    prompt: str
    model: str
    scripted: bool = False  # the replies come from a recording, and must be labelled so
    saved_at: float | None = None  # set when an earlier turn is shown
    standing: Standing = "current"


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class ThinkingDelta:
    text: str


@dataclass(frozen=True)
class Thought(ThinkingDelta):
    """All the thinking of a reply that was cut short, which supersedes its deltas."""


@dataclass(frozen=True)
class Retrying:
    """The reply so far is void; it is asked for again after `delay` seconds."""

    reason: str
    delay: float = 0


@dataclass(frozen=True, kw_only=True)
class Rejected(Retrying):
    """The reply is whole, but it is no answer to show. The model does not see it again either."""

    reply: Reply


@dataclass(frozen=True)
class Replied:
    """The whole reply, which supersedes its deltas."""

    reply: Reply


@dataclass(frozen=True)
class CallStarted:
    """The call is valid and approved, and runs next."""

    call: ToolCall


@dataclass(frozen=True)
class CallPrinted:
    """The last lines of the running call's output, which supersede those before."""

    tail: str


@dataclass(frozen=True)
class CallFinished:
    """Every call ends with this, also one that never started."""

    call: ToolCall
    result: ToolResult


@dataclass(frozen=True)
class Checked(CallFinished):
    """A call that CodeGem made itself, to see whether the code works."""


@dataclass(frozen=True)
class Notice:
    """Something that the user should know."""

    text: str


@dataclass(frozen=True)
class Progress:
    """A long wait, such as a download. It supersedes the last one with this label."""

    label: str
    done: int = 0
    total: int = 0  # zero where unknown


@dataclass(frozen=True)
class TurnFinished:
    seconds: float
    usage: Usage
    check: str = ""  # what checking the turn's changes showed


Event = (
    TurnStarted
    | TextDelta
    | ThinkingDelta
    | Retrying
    | Replied
    | CallStarted
    | CallPrinted
    | CallFinished
    | Notice
    | Progress
    | TurnFinished
)


Emit = Callable[[Event], None]


def discard(event: Event) -> None:
    """An `Emit` for work that nobody watches."""
