"""One exchange in the panel: what the user sent, and all that came of it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import Question
from codegem_jupyter.events import CallFinished, Event, Notice, Replied, Retrying
from codegem_jupyter.jupyter.output.blocks import Asked, Block
from codegem_jupyter.jupyter.output.transcript import Transcript
from codegem_jupyter.messages import Image, JSONObject

ENDINGS = {"done": "", "stopped": "Stopped.", "failed": "This turn failed."}


@dataclass(eq=False)
class Entry:
    """What a turn leaves behind is read from its log, also while it runs. So it is the same when reopened."""

    prompt: str
    images: Sequence[Image] = ()
    cell: str | None = None  # that the prompt is about
    turn: Turn | None = None  # None for a command, and for a prompt until its turn begins
    may_retry: bool = False  # if it is cut short
    working: bool = True
    ending: str = ""  # why it was cut short
    undoable: bool = False
    undone: str = ""
    question: tuple[str, Question] | None = None  # with its id, so that a late click answers no other
    table: str = ""  # a command's result, as HTML
    transcript: Transcript = field(default_factory=Transcript)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _read: int = 0  # of the log's events

    @classmethod
    def of(cls, turn: Turn, *, working: bool) -> "Entry":
        record = turn.record
        entry = cls(turn.prompt, record.request.images, record.about, turn, may_retry=not record.cell)
        started, *_, finished = turn.events()
        entry.transcript.add(started)
        if not working:
            entry.show(finished)
            entry.finish()
        entry._read_log()
        return entry

    def show(self, event: Event) -> None:
        """Take an event as it happens. A notice about the kernel, and not the turn, is in no log."""
        has_read = self._read_log()
        is_logged = isinstance(event, Replied | Retrying | CallFinished) or (
            isinstance(event, Notice) and has_read
        )
        if not (self.turn and is_logged):
            self.transcript.add(event)

    def finish(self, ending: str = "") -> None:
        self.transcript.finish()
        self.working = False
        self.ending = (self.turn.record.error or ending or ENDINGS[self.turn.status]) if self.turn else ending
        self.check_undo()

    def check_undo(self) -> None:
        if self.turn:
            self.undoable, self.undone = self.turn.undoable, self.turn.record.undone

    def whole(self) -> JSONObject:
        images = [f"data:{image.media_type};base64,{image.data}" for image in self.images]
        return {"prompt": self.prompt, "images": images, "cell": self.cell, **self.since(0)}

    def since(self, start: int) -> JSONObject:
        """All that a view needs which already has `start` of the settled blocks."""
        return {
            "id": self.id,
            "start": start,
            "settled": [block.html for block in self.transcript.settled[start:]],
            "pending": self.table or _html([] if self.question else self.transcript.pending),
            "question": self.question and _question(*self.question),
            "ending": self.ending,
            "retry": self.may_retry and bool(self.ending),
            "undoable": self.undoable,
            "undone": self.undone,
        }

    def _read_log(self) -> bool:
        """Whether it had anything new."""
        new = self.turn.record.shown[self._read :] if self.turn else []
        self._read += len(new)
        for event in new:
            self.transcript.add(event)
        return bool(new)


def _html(blocks: Sequence[Block]) -> str:
    return "".join(block.html for block in blocks)


def _question(question_id: str, question: Question) -> JSONObject:
    html = Asked(question.text, question.detail).html
    return {"id": question_id, "html": html, "options": list(question.options)}
