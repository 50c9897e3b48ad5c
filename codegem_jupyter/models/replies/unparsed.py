"""Calls and thinking that a server's parser missed, and so left in the text of a reply."""

import json
import re
from collections.abc import Sequence
from typing import Any

from codegem_jupyter.messages import ToolCall, ToolSpec
from codegem_jupyter.models.calls import make_call

_MARKERS = ("<|tool_call>", "<tool_call>", "<function=", "<|channel>", "<think>")
_THOUGHT_END = re.compile(r"<channel\|>|</think>")
_THOUGHT = re.compile(r"\s*(?:<\|channel>thought\b|<think>)(.*?)(?:<channel\|>|</think>|\Z)", re.DOTALL)
_CALL_START = re.compile(
    r"<\|?tool_call>\s*(?:call\b|[{<]|\Z)"
    r"|<function=[\w.-]+>"
    r"|\bcall:(?P<bare>[\w.-]+)\{"
    r'|\{\s*"name"\s*:\s*"(?P<json>[\w.-]+)"\s*,\s*"(?:arg|param)'
)
_OPENING = re.compile(r"\s*(?:<\|?tool_call>\s*)?(?:call:(?P<gemma>[\w.-]+)|<function=(?P<tag>[\w.-]+)>\s*)?")
# Qwen puts each value on lines of its own.
_PARAMETER = re.compile(r"<parameter=([\w.-]+)>\n?((?:(?!<parameter=).)*?)\n?</parameter>\s*", re.DOTALL)
_FUNCTION_END = re.compile(r"\s*</function>")
_CLOSING = re.compile(r"\s*(?:<tool_call\|>|</tool_call>)?\s*(?:<\|tool_response>|<turn\|>|<eos>)?\s*")
# Gemma's arguments are JSON but for bare keys and its own quotes.
_TOKEN = re.compile(
    r'<\|"\|>(?P<quoted>.*?)<\|"\|>|(?P<key>\w+)(?=\s*:)|"(?:[^"\\]|\\.)*+"|[\w.+-]+|[][{}:,\s]', re.DOTALL
)


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking with which `text` opens, and the rest."""
    thought = _THOUGHT.match(text)
    return (thought[1].strip(), text[thought.end() :].lstrip()) if thought else ("", text)


def find_call(text: str, tools: Sequence[ToolSpec]) -> int | None:
    """Where the first thing that looks like a call begins."""
    names = {None, *(tool.name for tool in tools)}
    starts = (
        found.start() for found in _CALL_START.finditer(text) if (found["bare"] or found["json"]) in names
    )
    return next(starts, None) if tools else None


def is_quoted(text: str, start: int) -> bool:
    """Whether the call at `start` stands in code or in a sentence, and so may be only an example."""
    before = text[:start]
    line = before.rpartition("\n")[2]
    in_code = before.count("```") % 2 or line.count("`") % 2 or line.lstrip().startswith(">")
    return bool(in_code or (line.strip() and not text.startswith("<", start)))


def parse_calls(text: str, tools: Sequence[ToolSpec]) -> list[ToolCall]:
    """The calls that make up all of `text`; none if one is incomplete or invalid, or if prose follows."""
    calls, at = [], 0
    while at < len(text):
        try:
            call, at = _parse_call(text, at)
        except (ValueError, RecursionError):
            return []
        if not any(_fits(call, tool) for tool in tools):
            return []
        calls.append(call)
    return calls


def _parse_call(text: str, at: int) -> tuple[ToolCall, int]:
    opening = _match(_OPENING, text, at)
    has_tags = opening["tag"] and not text.startswith("{", opening.end())
    value, at = (_parse_parameters if has_tags else _parse_object)(text, opening.end())
    if opening["tag"]:
        at = _match(_FUNCTION_END, text, at).end()
    if name := opening["gemma"] or opening["tag"]:
        call = make_call(name, value)
    else:
        call = make_call(str(value.get("name")), value.get("arguments", value.get("parameters")))
    return call, _match(_CLOSING, text, at).end()


def _parse_parameters(text: str, at: int) -> tuple[Any, int]:
    """All values are text. A tool converts those that it declares otherwise."""
    values = {}
    while found := _PARAMETER.match(text, at):
        values[found[1]], at = found[2], found.end()
    return values, at


def _parse_object(text: str, at: int) -> tuple[Any, int]:
    if not text.startswith("{", at):
        raise ValueError("no object")
    pieces: list[str] = []
    depth = 0
    while depth or not pieces:
        token = _match(_TOKEN, text, at)
        pieces.append(json.dumps(token[token.lastgroup]) if token.lastgroup else token[0])
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        at = token.end()
    return json.loads("".join(pieces), strict=False), at


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if found := pattern.match(text, at):
        return found
    raise ValueError("no match")


def _fits(call: ToolCall, tool: ToolSpec) -> bool:
    required, known = tool.parameters.get("required", ()), tool.parameters.get("properties", {})
    return call.name == tool.name and not call.defect and {*required} <= call.arguments.keys() <= known.keys()


class MarkupHider:
    """Passes streamed text on, but for thinking and all that follows the start of a call."""

    def __init__(self) -> None:
        self._held = ""  # may be the beginning of a marker
        self._hiding = False

    def feed(self, delta: str) -> str:
        text = self._held + delta
        if self._hiding:
            if not (end := _THOUGHT_END.search(text)):
                self._held = text[-len("<channel|>") :]
                return ""
            text, self._hiding = text[end.end() :], False
        if found := [text.index(marker) for marker in _MARKERS if marker in text]:
            self._held, self._hiding = text[min(found) :], True
            return text[: min(found)]
        last = text.rfind("<")
        undecided = last >= 0 and any(marker.startswith(text[last:]) for marker in _MARKERS)
        shown, self._held = (text[:last], text[last:]) if undecided else (text, "")
        return shown
