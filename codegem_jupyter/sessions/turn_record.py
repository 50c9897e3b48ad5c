"""One prompt and all that came of it, as the log holds it."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Literal

from codegem_jupyter.events import CallFinished, Event, Rejected, Replied
from codegem_jupyter.messages import JSONObject, Message, Reply, ToolCall, ToolResult, Usage, UserMessage

Status = Literal["done", "failed", "stopped"]

UNCERTAIN = (
    "Uncertain: this call was started, but its result was lost. It may have run wholly or in part. "
    "Inspect its effects before you retry it."
)
NOT_RUN = "Not run: the turn ended before this call began."


@dataclass(frozen=True)
class Compaction:
    """How to show a branch in less room. Positions count the branch's messages from its start."""

    shortened: int = 0  # results before this position are cut short
    start: int = 0  # messages before this position give way to `opening`
    opening: UserMessage | None = None
    usage: Usage = field(default_factory=Usage)  # what the summary cost


@dataclass(eq=False)
class TurnRecord:
    id: str
    parent: "TurnRecord | None" = field(repr=False)
    time: float
    request: UserMessage
    cell: str | None = None
    told: JSONObject = field(default_factory=dict)  # what the model knew of the kernel as the turn began

    messages: list[Message] = field(init=False, repr=False)  # as the model sees it
    shown: list[Event] = field(default_factory=list, repr=False)  # as the user sees it; it only grows
    revision: int = 0  # how often `messages` has changed other than by growing
    check: str = ""  # what checking its changes showed
    compactions: list[Compaction] = field(default_factory=list)
    status: Status = "stopped"
    error: str = ""  # why it failed
    undone: str = ""  # what its latest undo or redo did
    about: str | None = None  # the cell that the user pointed at
    seconds: float = 0
    changed: bool = False  # files or cells
    started: set[str] = field(default_factory=set)  # the ids of the calls that were not refused
    inserted: dict[str, str] = field(default_factory=dict)  # the digest of each new cell, by id

    def __post_init__(self) -> None:
        self.messages = [self.request]
        self.open_calls: deque[ToolCall] = deque()
        self.running: str | None = None

    def add_reply(self, reply: Reply) -> None:
        self.close_calls()
        self.messages.append(reply)
        self.shown.append(Replied(reply))
        self.open_calls.extend(reply.calls)

    def add_context(self, text: str) -> None:
        context = "\n\n".join(filter(None, [self.request.context, text]))
        self.request = self.messages[0] = replace(self.request, context=context)
        self.revision += 1

    def add_feedback(self, text: str, keep: int | None) -> None:
        """CodeGem's own words to the model, after the first `keep` messages or after all."""
        self.close_calls()
        if keep is not None:
            del self.messages[max(keep, 1) :]
            self.revision += 1
        if text:
            self.messages.append(UserMessage("", text))

    def add_result(self, result: ToolResult) -> None:
        if any(call.id == result.call_id for call in self.open_calls):
            self.close_calls(before=result.call_id)
            self._answer_call(result)

    def _answer_call(self, result: ToolResult) -> None:
        self.messages.append(result)
        self.shown.append(CallFinished(self.open_calls.popleft(), result))

    def start_call(self, call_id: str) -> None:
        self.close_calls(before=call_id)
        self.running = call_id
        self.started.add(call_id)

    def close_calls(self, before: str | None = None) -> None:
        """Answer the calls whose result never came: servers refuse a history with an open call."""
        while self.open_calls and self.open_calls[0].id != before:
            call = self.open_calls[0]
            text = UNCERTAIN if call.id == self.running else NOT_RUN
            self._answer_call(ToolResult(call.id, call.name, text, failed=True))
        self.running = None

    @property
    def events(self) -> list[Replied | Rejected | CallFinished]:
        """The replies and calls, without the remarks between them."""
        return [event for event in self.shown if isinstance(event, Replied | Rejected | CallFinished)]

    @property
    def replies(self) -> list[Reply]:
        """All of them, also those that the model no longer sees."""
        return [event.reply for event in self.events if not isinstance(event, CallFinished)]

    @property
    def calls(self) -> list[CallFinished]:
        return [event for event in self.events if isinstance(event, CallFinished)]

    def lineage(self) -> "list[TurnRecord]":
        """The branch that ends in this turn, oldest first."""
        turns = [self]
        while parent := turns[-1].parent:
            turns.append(parent)
        return turns[::-1]
