"""From a turn's events to the blocks that the user reads. The magic and the panel share it."""

import time

from codegem_jupyter.agent import captions
from codegem_jupyter.events import (
    CallFinished,
    CallPrinted,
    CallStarted,
    Event,
    Notice,
    Progress,
    Replied,
    Retrying,
    TextDelta,
    ThinkingDelta,
    Thought,
    TurnFinished,
    TurnStarted,
)
from codegem_jupyter.jupyter.output.blocks import (
    Answer,
    Block,
    Call,
    Drawing,
    Folded,
    Footer,
    Note,
    Picture,
    Tail,
    Thinking,
    Waiting,
)
from codegem_jupyter.messages import ToolCall, ToolResult
from codegem_jupyter.sessions.turn_record import UNCERTAIN

WORKING, RUNNING, SILENT = Progress("Working"), Progress("Running"), Progress("Waiting for the model")
NOTICEABLE_SECONDS = 3


class Transcript:
    """`settled` only grows. `pending` follows it, and is replaced as the turn goes on."""

    def __init__(self) -> None:
        self.settled: list[Block] = []
        self._thinking: list[str] = []
        self._text: list[str] = []
        self._activity: Progress | ToolCall | None = None
        self._tail = ""
        self._since = time.monotonic()  # the start of the present wait
        self._folded: list[Block] | None = None

    @property
    def pending(self) -> list[Block]:
        found = _reply_blocks("".join(self._thinking), "".join(self._text), streaming=True)
        waited = int(time.monotonic() - self._since)
        seconds = waited if waited >= NOTICEABLE_SECONDS else 0
        if isinstance(self._activity, Progress):
            return [*found, Waiting(self._activity, seconds)]
        if self._activity:
            found += [Call(self._activity), *[Tail(self._tail)] * bool(self._tail)]
        if found and seconds:
            found.append(Waiting(RUNNING if self._activity else SILENT, seconds))
        return found

    def add(self, event: Event) -> None:  # noqa: C901
        is_same_wait = isinstance(event, Progress) and self._activity is not None
        if not (is_same_wait or isinstance(event, CallPrinted | Notice)):
            self._since = time.monotonic()
        match event:
            case TurnStarted():
                self._started = event
                self._advance([Note(label) for label in captions.labels(event)], WORKING)
                self._folded = [] if event.standing == "unchecked" else None
            case Thought(text):
                self._advance([Thinking(text)])
            case ThinkingDelta(text) | TextDelta(text):
                (self._text if isinstance(event, TextDelta) else self._thinking).append(text)
                self._activity = None
            case Retrying():
                self._advance([Note(captions.retrying(event))], WORKING)
            case Replied(reply):
                self._advance(_reply_blocks(reply.thinking, reply.text))
            case CallStarted(call):
                self._activity, self._tail = call, ""
            case CallPrinted(tail):
                self._tail = tail
            case CallFinished(call, result):
                self._advance([Call(call, result), *_media(call, result)], WORKING)
            case Progress():
                self._activity = event
            case Notice(text):
                self.settle(Note(text))
            case TurnFinished():
                self.finish()
                self.settled += [Folded(tuple(self._folded))] if self._folded else []
                self.settle(Footer(captions.footer(self._started, event)))

    def settle(self, block: Block) -> None:
        self.settled.append(block)
        if isinstance(self._activity, Progress) and self._activity is not WORKING:
            self._activity = None

    def finish(self) -> None:
        """Keep what a turn that was cut short has shown so far."""
        left = _reply_blocks("".join(self._thinking), "".join(self._text))
        if isinstance(call := self._activity, ToolCall):
            left.append(Call(call, ToolResult(call.id, call.name, UNCERTAIN, failed=True)))
        self._advance(left)

    def _advance(self, done: list[Block], activity: Progress | None = None) -> None:
        (self.settled if self._folded is None else self._folded).extend(done)
        self._thinking, self._text, self._activity = [], [], activity


def _media(call: ToolCall, result: ToolResult) -> list[Block]:
    if call.name == "read" and any(str(it).lower().endswith(".ipynb") for it in call.arguments.values()):
        return []  # the user has these plots already
    pictures = dict(enumerate(map(Picture, result.images)))
    drawings = [
        Drawing(it, pictures.pop(it.get("picture", -1), None)) for it in result.displays if "bundle" in it
    ]
    return [*drawings, *pictures.values()]


def _reply_blocks(thinking: str, text: str, *, streaming: bool = False) -> list[Block]:
    found: list[Block] = [Thinking(thinking, live=streaming and not text)] if thinking.strip() else []
    return [*found, Answer(text)] if text.strip() else found
