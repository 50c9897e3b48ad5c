"""Making tool calls out of what servers send."""

import json
import os
from typing import NoReturn

from codegem_jupyter.messages import ToolCall


def new_call_id() -> str:
    return f"call_{os.urandom(6).hex()}"


def make_call(name: str, arguments: object, call_id: str | None = None) -> ToolCall:
    """A call from arguments that are an object, or the JSON text of one.

    Anything else becomes `{}` and a defect, since servers refuse a history that holds broken arguments.
    """
    call_id = call_id or new_call_id()
    if isinstance(arguments, str) and arguments.strip():
        try:
            arguments = json.loads(arguments, strict=False, parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            return ToolCall(call_id, name, {}, f"the arguments are not valid JSON: {error}")
    if isinstance(arguments, dict):
        return ToolCall(call_id, name, arguments)
    is_blank = arguments is None or (isinstance(arguments, str) and not arguments.strip())
    return ToolCall(call_id, name, {}, "" if is_blank else "the arguments are not a JSON object")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON value")
