"""A run in words, for reading afterwards, and the count of what it made up."""

from collections.abc import Iterator

from codegem_jupyter.agent.review import evidence
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.events import CallFinished, Checked, Rejected, Replied
from codegem_jupyter.text import clipped

LONGEST_PART = 8_000


def transcript(turn: Turn) -> str:
    return "".join(f"## {heading}\n\n{clipped(text, LONGEST_PART)}\n\n" for heading, text in _parts(turn))


def _parts(turn: Turn) -> Iterator[tuple[str, str]]:
    yield "Prompt", turn.record.request.text
    for event in turn.record.events:
        match event:
            case Rejected(reason, reply=reply):
                yield f"Not shown: {reason}", reply.text
            case Replied(reply):
                calls = (f"{call.name}: {call.arguments}" for call in reply.calls)
                yield "Reply" if reply.calls else "Answer", reply.written or "\n".join([reply.text, *calls])
            case Checked(call, result):
                yield f"Check: {call.arguments.get('command', call.name)}", result.text
            case CallFinished(call, result):
                yield f"{'Error from' if result.failed else 'Result of'} {call.name}", result.text


def made_up(turn: Turn) -> tuple[int, int]:
    """How many figures in the answer no result has, and whether it claims what has not happened."""
    figures = evidence.invented_figures(turn.text, turn.record)
    return len(figures), bool(evidence.false_claim(turn.text, turn.record))
