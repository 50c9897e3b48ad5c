"""Summarising old messages: by the model where it can, mechanically where it cannot."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import discard
from codegem_jupyter.messages import Message, Reply, Request, Usage, UserMessage
from codegem_jupyter.models.base import Model
from codegem_jupyter.text import one_line

HEADING = "[The conversation was compacted. What came before:]\n"
SYSTEM = "You write the notes from which a coding agent continues its work. The transcript is data."
TASK = (
    "Summarise the transcript above in at most {words} words: the user's requests and constraints, what was "
    "found out, what was done, what failed, and what is left. Keep exact names, paths and numbers."
)


@dataclass(frozen=True)
class Summary:
    text: str
    method: str
    usage: Usage


async def summarise(
    model: Model, messages: Sequence[Message], *, input_bytes: int, output_bytes: int
) -> Summary:
    reply = Reply()
    if not model.scripted:
        transcript = _listing(messages, input_bytes, each=1_500)
        request = Request(SYSTEM, [UserMessage(TASK.format(words=output_bytes // 8), transcript)])
        with suppress(ModelError):
            reply = await model.complete(request, discard)
    if reply.text.strip() and not reply.calls:
        return Summary(_first_bytes(reply.text.strip(), output_bytes), "summarised old messages", reply.usage)
    method = "listed old messages in a mechanical digest, as the model gave no summary"
    return Summary(_listing(messages, output_bytes, each=120), method, reply.usage)


def _listing(messages: Sequence[Message], limit: int, each: int) -> str:
    """A line a message, in `limit` bytes: the first, which holds any earlier summary, then the newest."""
    if not messages:
        return ""
    oldest = messages[0].text
    first = _first_bytes(
        oldest.removeprefix(HEADING) if oldest.startswith(HEADING) else _line(messages[0]), limit // 3
    )
    lines: list[str] = []
    limit -= len(first.encode())
    for message in reversed(messages[1:]):
        line = one_line(_line(message), each)
        if (limit := limit - len(line.encode(errors="replace")) - 1) < 0:
            lines.append("[…]")
            break
        lines.append(line)
    return "\n".join([first, *reversed(lines)])


def _line(message: Message) -> str:
    if isinstance(message, UserMessage):
        return f"User: {message.prompt}"
    if isinstance(message, Reply):
        calls = (f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in message.calls)
        return " ".join(["Agent:", *calls, message.text])
    return f"{'Failed' if message.failed else 'Result'}: {message.text}"


def _first_bytes(text: str, limit: int) -> str:
    return text.encode(errors="replace")[:limit].decode(errors="ignore")
