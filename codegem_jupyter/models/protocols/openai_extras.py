"""Fields of a streamed reply that the standard lacks. Hosts keep signatures there, and want them back."""

from typing import Any

from codegem_jupyter.messages import JSONObject

MESSAGE_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal", "annotations"}
MESSAGE_FIELDS |= {"reasoning", "reasoning_content"}
CALL_FIELDS = {"id", "index", "type", "function"}

_STREAMED = ("text", "summary")  # of an item of OpenRouter's `reasoning_details`


def gather(extras: JSONObject, fragment: JSONObject, known: set[str]) -> None:
    """Add to `extras` what `fragment` has besides the `known` fields."""
    for name, value in fragment.items():
        if name not in known and value not in (None, "", [], {}):
            extras[name] = _joined(extras.get(name), value)


def _joined(old: Any, new: Any) -> Any:
    match old, new:
        case dict(), dict():
            return old | {name: _joined(old.get(name), value) for name, value in new.items()}
        case list() | None, list():
            items = old or []
            for item in new:
                _append(items, item)
            return items
    return old if new is None else new


def _append(items: list[Any], item: Any) -> None:
    """The pieces of one block become the block, since its signature covers the whole text."""
    last = items[-1] if items else None
    if not (isinstance(last, dict) and isinstance(item, dict) and _continues(last, item)):
        items.append(item)
        return
    texts = {name: (last.get(name) or "") + item[name] for name in _STREAMED if item.get(name)}
    last |= {name: value for name, value in item.items() if value or name not in last} | texts


def _continues(last: JSONObject, item: JSONObject) -> bool:
    is_open = any(name in last for name in _STREAMED) and not last.get("signature")
    return is_open and all(last.get(name) == item.get(name) for name in ("type", "index"))
