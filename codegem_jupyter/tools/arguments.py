"""Checking a call's arguments, forgiving what is unambiguous."""

import json
from contextlib import suppress
from typing import Any

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject, ToolCall
from codegem_jupyter.tools.base import Tool

GEMMA_QUOTE = '<|"|>'
_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "integer": (int,), "number": (int, float)}
_TYPES |= {"boolean": (bool,), "array": (list,), "object": (dict,)}


def validated(tool: Tool | type[Tool], call: ToolCall) -> JSONObject:
    """The arguments to run `call` with. The error shows the model a call that would be valid."""
    try:
        if call.defect:
            raise ToolError(call.defect.rstrip("."))
        return _conform(tool, call.arguments)
    except ToolError as error:
        raise ToolError(f"Invalid arguments: {error}. A valid example: {json.dumps(tool.example)}") from None


def _conform(tool: Tool | type[Tool], given: JSONObject) -> JSONObject:
    schema = tool.spec.parameters
    properties = schema.get("properties") or dict.fromkeys(given, {})  # noqa: RUF024
    arguments: JSONObject = {}
    for spelled, value in given.items():
        name = spelled if spelled in properties else tool.aliases.get(spelled)
        if name is None or value is None:
            continue
        value = _as_declared(name, value, properties[name])
        if arguments.setdefault(name, value) != value:
            raise ToolError(f"`{name}` was given twice")
    if missing := [name for name in schema.get("required", ()) if name not in arguments]:
        raise ToolError(f"`{missing[0]}` is missing")
    return arguments


def _as_declared(name: str, value: Any, schema: JSONObject) -> Any:
    kind = schema.get("type")
    if isinstance(value, str):
        value = _unquoted(name, value)
    if isinstance(kind, str) and kind in _TYPES:
        value = _coerced(value, kind)
        if type(value) not in _TYPES[kind]:
            raise ToolError(f"`{name}` must be of type {kind}")
    if "enum" in schema and value not in schema["enum"]:
        raise ToolError(f"`{name}` must be one of {json.dumps(schema['enum'])}")
    return value


def _coerced(value: Any, kind: str) -> Any:
    if kind == "string":
        # A model that writes a JSON file may give its content as an object.
        return json.dumps(value, indent=2) if type(value) in (int, dict) else value
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value.lower() if kind == "boolean" else value)
    return int(value) if kind == "integer" and isinstance(value, float) and value.is_integer() else value


def _unquoted(name: str, value: str) -> str:
    """Some servers leave Gemma's string delimiters in. A pair is dropped; a remnant is never guessed at."""
    if value.count(GEMMA_QUOTE) == 2 and value.startswith(GEMMA_QUOTE) and value.endswith(GEMMA_QUOTE):
        return value[len(GEMMA_QUOTE) : -len(GEMMA_QUOTE)]
    if GEMMA_QUOTE in value or value.startswith(('<|"', '"|>')) or value.endswith(('<|"', '"|>')):
        raise ToolError(f"`{name}` holds a stray string delimiter")
    return value
