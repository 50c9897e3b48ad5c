"""Messages as the JSON that the log stores, and back."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from codegem_jupyter.messages import Image, JSONObject, Reply, ToolCall, ToolResult, Usage, UserMessage
from codegem_jupyter.sessions.turn_record import Compaction


def to_json(value: Any) -> Any:
    """Dataclasses become objects without their default values. Provider content passes untouched."""
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if not is_dataclass(value):
        return value
    pairs = ((field, getattr(value, field.name)) for field in fields(value))
    return {field.name: to_json(item) for field, item in pairs if item != field.default}


def user_message(data: JSONObject) -> UserMessage:
    return replace(UserMessage(**data), images=_images(data))


def reply(data: JSONObject) -> Reply:
    calls = tuple(ToolCall(**call) for call in data.get("calls", ()))
    return replace(Reply(**data), calls=calls, usage=Usage(**data.get("usage", {})))


def result(data: JSONObject) -> ToolResult:
    return replace(ToolResult(**data), images=_images(data), displays=tuple(data.get("displays", ())))


def compaction(data: JSONObject) -> Compaction:
    opening = user_message(data["opening"]) if "opening" in data else None
    return replace(Compaction(**data), opening=opening, usage=Usage(**data["usage"]))


def _images(data: JSONObject) -> tuple[Image, ...]:
    return tuple(Image(**image) for image in data.get("images", ()))
