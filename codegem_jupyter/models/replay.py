"""Recordings: a conversation's replies, saved to be played again. The tools really run."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from codegem_jupyter.errors import CodeGemError, ModelError, refuse_newer
from codegem_jupyter.events import Emit, TextDelta, ThinkingDelta
from codegem_jupyter.messages import JSONObject, Reply, Request, ToolCall, UserMessage
from codegem_jupyter.models.base import Capabilities, Model
from codegem_jupyter.models.calls import new_call_id
from codegem_jupyter.settings import ToolMode

VERSION = 1
MAX_BYTES = 64 * 2**20

_KINDS = {int: "a whole number", str: "text", list: "a list", dict: "an object"}
_FEW_WORDS = re.compile(r"(?:\S+\s*){1,8}|\s+")


class ReplayModel(Model):
    scripted = True
    capabilities = Capabilities(context=2**30, output=8192, thinking=True, vision=True)

    def __init__(self, file: str) -> None:
        if not file:
            raise ModelError("Name the recording to play, as in replay/repair.json.")
        self.name = f"replay/{file}"
        self._path = Path(file).expanduser().absolute()
        self._replies: dict[str, list[Reply]] = {}

    async def start(self, emit: Emit) -> None:
        self._replies, is_code = _load(self._path)
        # Its failed tries are then taken back as they were when it was made.
        tool_mode: ToolMode = "code" if is_code else "native"
        self.capabilities = replace(self.capabilities, tool_mode=tool_mode, small=is_code)

    async def complete(self, request: Request, emit: Emit) -> Reply:
        reply = self._find(request)
        for words in _FEW_WORDS.findall(reply.thinking):
            emit(ThinkingDelta(words))
        for words in _FEW_WORDS.findall(reply.text):
            emit(TextDelta(words))
        calls = tuple(replace(call, id=new_call_id()) for call in reply.calls)
        return replace(reply, calls=calls, model=self.name)

    def _find(self, request: Request) -> Reply:
        asked = (message.prompt for message in reversed(request.messages) if isinstance(message, UserMessage))
        prompt = next(filter(None, asked), "").strip()
        if prompt not in self._replies:
            recorded = ", ".join(repr(known[:60]) for known in list(self._replies)[:5]) or "none"
            raise ModelError(
                f"The recording {self._path.name} has no reply to {prompt[:60]!r}. "
                f"Choose a real model, or one of its prompts: {recorded}."
            )
        # A recording cannot improve on an answer that was sent back.
        if request.step >= len(replies := self._replies[prompt]) and (not replies or replies[-1].calls):
            raise ModelError(
                f"The recording {self._path.name} ends before this turn does. Record the whole turn again."
            )
        return replies[min(request.step, len(replies) - 1)]


def save_recording(path: Path, exchanges: Sequence[tuple[str, Sequence[Reply]]]) -> None:
    """Write each prompt and its replies. Tool results and context stay out of the file."""
    turns = [{"prompt": prompt, "replies": [*map(_encode, replies)]} for prompt, replies in exchanges]
    recording = {"version": VERSION, "turns": [turn for turn in turns if turn["replies"]]}
    if any(reply.written for _, replies in exchanges for reply in replies):
        recording["tool_mode"] = "code"
    if not recording["turns"]:
        raise CodeGemError("The conversation has no replies to record. Ask the model something first.")
    try:
        if path.is_file() and path.stat().st_size:
            _load(path)  # a slip in the name must not cost the user a file
        path.write_text(json.dumps(recording, indent=2, ensure_ascii=False) + "\n", "utf-8", "replace")
    except CodeGemError:
        raise CodeGemError(
            f"{path} exists, and is no recording that this version can play. Choose another file."
        ) from None
    except OSError as error:
        raise CodeGemError(f"Cannot write {path}: {error.strerror}. Choose another file.") from None


def _encode(reply: Reply) -> JSONObject:
    calls = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
    fields = {"thinking": reply.thinking, "text": reply.text, "calls": calls}
    return {name: value for name, value in fields.items() if value}


def _load(path: Path) -> tuple[dict[str, list[Reply]], bool]:
    """The replies to each prompt, of which the later counts; and whether the tool mode was `code`."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise ModelError(f"There is no recording (a file of up to 64 MB) at {path}. `record FILE` makes one.")
    try:
        recording = json.loads(path.read_bytes())
        refuse_newer(path, _typed(recording["version"], int), VERSION)
        return {
            _typed(turn["prompt"], str).strip(): [_decode(reply) for reply in _typed(turn["replies"], list)]
            for turn in _typed(recording["turns"], list)
        }, recording.get("tool_mode") == "code"
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise ModelError(f"Cannot play {path}: {cause}. Correct the file, or record it again.") from None


def _decode(reply: Any) -> Reply:
    calls = tuple(
        ToolCall("", _typed(call["name"], str), _typed(call.get("arguments", {}), dict))
        for call in _typed(_typed(reply, dict).get("calls", []), list)
    )
    return Reply(_typed(reply.get("text", ""), str), calls, _typed(reply.get("thinking", ""), str))


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"found {json.dumps(value)[:40]} in place of {_KINDS[kind]}")
    return value
