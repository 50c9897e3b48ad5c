"""One exchange in the panel: what the user sent, and all that came of it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import Question
from codegem_jupyter.jupyter.output.blocks import Asked, Block
from codegem_jupyter.jupyter.output.transcript import Transcript
from codegem_jupyter.messages import Image, JSONObject

ENDINGS = {"done": "", "stopped": "Stopped.", "failed": "This turn failed."}


@dataclass(eq=False)
class Entry:
    prompt: str
    images: Sequence[Image] = ()
    turn: Turn | None = None  # None for a command, and for a prompt until its turn begins
    working: bool = True
    ending: str = ""  # why it was cut short
    undoable: bool = False
    question: tuple[str, Question] | None = None  # with its id, so that a late click answers no other
    table: str = ""  # a command's result, as HTML
    transcript: Transcript = field(default_factory=Transcript)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, turn: Turn, *, working: bool) -> "Entry":
        entry = cls(turn.prompt, turn.record.request.images, turn)
        *events, last = turn.events()
        for event in events if working else (*events, last):
            entry.transcript.add(event)
        if not working:
            entry.finish()
        return entry

    def finish(self, ending: str = "") -> None:
        self.transcript.finish()
        self.working = False
        self.ending = ending or (ENDINGS[self.turn.status] if self.turn else "")
        self.undoable = bool(self.turn and self.turn.undoable)

    def whole(self) -> JSONObject:
        images = [f"data:{image.media_type};base64,{image.data}" for image in self.images]
        return {"prompt": self.prompt, "images": images, **self.since(0)}

    def since(self, start: int) -> JSONObject:
        """All that a view needs which already has `start` of the settled blocks."""
        return {
            "id": self.id,
            "start": start,
            "settled": [block.html for block in self.transcript.settled[start:]],
            "pending": self.table or _html([] if self.question else self.transcript.pending),
            "question": self.question and _question(*self.question),
            "ending": self.ending,
            "undoable": self.undoable,
        }


def _html(blocks: Sequence[Block]) -> str:
    return "".join(block.html for block in blocks)


def _question(question_id: str, question: Question) -> JSONObject:
    html = Asked(question.text, question.detail).html
    return {"id": question_id, "html": html, "options": list(question.options)}
