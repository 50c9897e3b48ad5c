"""Tool calls for models that have none: tools are described in the prompt, and each reply is one JSON object.

The layer turns a conversation into plain, alternating turns, so it serves every protocol.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from codegem_jupyter.messages import JSONObject, Message, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.models.errors import BadReplyError

_FORMS = '{"tool": NAME, "arguments": {...}} to use a tool, or {"answer": TEXT} to answer the user'

_ATTEMPT = re.compile(r'\A\s*(?:```(?:json)?\s*)?\{|\{\s*"tool"\s*:')
# Shown no example, a small model keeps to whichever form the instructions name first.
_DRILL = (
    UserMessage("A drill first. Run `echo ready`"),
    Reply('{"tool": "bash", "arguments": {"command": "echo ready"}}'),
    UserMessage("Result of bash:\nready"),
    Reply('{"answer": "It printed ready."}'),
)

_FENCED = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL)
_ANSWER_OPENING = re.compile(r'\s*(?:```(?:json)?\s*)?\{\s*"answer"\s*:\s*"')
# As much of a string's inside as can be decoded: no half escape, and no half of a surrogate pair.
_DECODABLE = re.compile(r'(?:[^"\\]+|\\[^u]|\\u[dD][89abAB]\w\w\\u\w{4}|\\u(?![dD][89abAB])\w{4})*+')


def with_instructions(messages: Sequence[Message], system: str, tools: Sequence[ToolSpec]) -> list[Message]:
    """`messages`, opening with the instructions in the user's voice: these models have no system role."""
    first, *rest = [*_DRILL, *messages] if any(tool.name == "bash" for tool in tools) else messages
    preface = f"{system}\n\n{_instructions(tools)}"
    if isinstance(first, UserMessage):
        return [replace(first, context=preface), *rest]
    return [UserMessage(preface), first, *rest]


def _instructions(tools: Sequence[ToolSpec]) -> str:
    """What the model is told in place of a tool list."""
    if not tools:
        return 'Reply with one JSON object: {"answer": TEXT}.'
    described = "\n".join(map(_describe, tools))
    return f"Tools (? marks an optional argument):\n{described}\n\nReply with one JSON object: {_FORMS}."


def _describe(tool: ToolSpec) -> str:
    required = tool.parameters.get("required", ())
    lines = [f"{tool.name}: {tool.description}"]
    for name, argument in tool.parameters.get("properties", {}).items():
        shape = {key: value for key, value in argument.items() if key != "description"}
        kind = shape["type"] if list(shape) == ["type"] else json.dumps(shape)
        lines.append(f"  {name}{'' if name in required else '?'} ({kind}) {argument.get('description', '')}")
    return "\n".join(lines)


def reply_schema(tools: Sequence[ToolSpec]) -> JSONObject:
    calls = [
        _exactly(tool={"type": "string", "enum": [tool.name]}, arguments=_closed(tool.parameters))
        for tool in tools
    ]
    return {"anyOf": [*calls, _exactly(answer={"type": "string"})]}


def _exactly(**properties: JSONObject) -> JSONObject:
    return _closed({"type": "object", "properties": properties, "required": list(properties)})


def _closed(schema: JSONObject) -> JSONObject:
    return {"additionalProperties": False} | schema if schema.get("properties") else schema


def as_plain(message: Message) -> UserMessage | Reply:
    """`message` with no call or result in it: as the model would have written it, or as the user's words."""
    match message:
        case ToolResult():
            heading = "Error from" if message.failed else "Result of"
            return UserMessage(f"{heading} {message.name}:\n{message.text}", images=message.images)
        case Reply():
            objects = [{"tool": call.name, "arguments": call.arguments} for call in message.calls]
            lines = (json.dumps(entry, ensure_ascii=False) for entry in objects or [{"answer": message.text}])
            return Reply("\n".join(lines))
    return message


def is_attempt(text: str) -> bool:
    """Whether `text` is meant as JSON. Where the server enforces no schema, a model may answer in prose."""
    return bool(_ATTEMPT.search(text))


def decode(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    """The call or answer that the text of `reply` spells."""
    text = reply.text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        value = None
    calls: tuple[ToolCall, ...]
    match value:
        case {"tool": str(name)} if any(tool.name == name for tool in tools):
            text, calls = "", (make_call(name, value.get("arguments")),)
        case {"answer": str(answer)} if "tool" not in value:
            text, calls = answer, ()
        case _:
            raise BadReplyError(
                "The model's reply is neither a call to one of its tools nor an answer.",
                advice=f"Reply with exactly one JSON object: {_FORMS}.",
            )
    return replace(reply, text=text, calls=calls, native=None)


class AnswerReader:
    """Gives the text of `{"answer": "…"}` while it arrives, and nothing of a call."""

    def __init__(self) -> None:
        self._unread = ""
        self._state = "before"

    def feed(self, delta: str) -> str:
        if self._state == "after":
            return ""
        self._unread += delta
        if self._state == "before":
            if not (opening := _ANSWER_OPENING.match(self._unread)):
                self._state = "after" if len(self._unread) > 80 else "before"
                return ""
            self._state, self._unread = "inside", self._unread[opening.end() :]
        end = decodable.end() if (decodable := _DECODABLE.match(self._unread)) else 0
        ready, self._unread = self._unread[:end], self._unread[end:]
        if self._unread.startswith('"'):
            self._state = "after"
        try:
            return str(json.loads(f'"{ready}"', strict=False))
        except ValueError:  # `decode` will report it
            self._state = "after"
            return ""
