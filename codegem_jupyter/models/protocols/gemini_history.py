"""A conversation as Gemini's `contents`. The service checks signatures, pairing and order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from codegem_jupyter.messages import Image, JSONObject, Message, Reply, ToolResult, UserMessage

UNSIGNED = "skip_thought_signature_validator"


@dataclass(frozen=True)
class Dialect:
    """What this model accepts. Each switch goes off when the service refuses it."""

    model: str  # provider/name
    stand_in_signatures: bool  # hosted Gemma refuses them
    own_signatures: bool = True
    call_ids: bool = True
    nested_images: bool = True


def contents(messages: Sequence[Message], dialect: Dialect) -> Iterator[JSONObject]:
    echoed_ids: set[str] = set()
    for _, group in groupby(messages, type):
        results = []
        for message in group:
            match message:
                case UserMessage():
                    yield _entry("user", [*map(_picture, message.images), *_text(message.text)])
                case Reply() if parts := _model_parts(message, dialect):
                    echoed_ids = {part["functionCall"].get("id") for part in parts if "functionCall" in part}
                    yield _entry("model", parts)
                case ToolResult():
                    results.append(message)
        if results:  # all in one entry, with nothing else in it
            yield _entry("user", [_response(result, echoed_ids, dialect) for result in results])
        if not dialect.nested_images and (images := [image for each in results for image in each.images]):
            yield _entry("user", [*map(_picture, images), *_text("The images from those tool results.")])


def _model_parts(reply: Reply, dialect: Dialect) -> list[JSONObject]:
    is_own = reply.model == dialect.model and isinstance(reply.native, list)
    if is_own and dialect.own_signatures and _count_calls(reply.native) == len(reply.calls):
        return reply.native if dialect.call_ids else [_without_id(part) for part in reply.native]
    calls: list[JSONObject] = [
        {"functionCall": {"name": it.name, "args": it.arguments}} for it in reply.calls
    ]
    if calls and dialect.stand_in_signatures:
        calls[0]["thoughtSignature"] = UNSIGNED
    return _text(reply.text) + calls


def _count_calls(parts: list[JSONObject]) -> int:
    return sum("functionCall" in part for part in parts)


def _without_id(part: JSONObject) -> JSONObject:
    if "functionCall" not in part:
        return part
    return part | {"functionCall": {key: value for key, value in part["functionCall"].items() if key != "id"}}


def _response(result: ToolResult, echoed_ids: set[str], dialect: Dialect) -> JSONObject:
    response: JSONObject = {
        "name": result.name,
        "response": {"error" if result.failed else "output": result.text},
    }
    if result.call_id in echoed_ids:  # an id that CodeGem made up stays off the wire
        response["id"] = result.call_id
    if result.images and dialect.nested_images:
        response["parts"] = [_picture(image) for image in result.images]
    return {"functionResponse": response}


def _text(text: str) -> list[JSONObject]:
    return [{"text": text}] if text else []


def _picture(image: Image) -> JSONObject:
    return {"inlineData": {"mimeType": image.media_type, "data": image.data}}


def _entry(role: str, parts: list[JSONObject]) -> JSONObject:
    return {"role": role, "parts": parts}
