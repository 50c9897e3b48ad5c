"""The OpenAI-compatible protocol: llama.cpp, LM Studio, Docker Model Runner, vLLM and others."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import groupby

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Notice, Progress, Retrying
from codegem_jupyter.messages import (
    Image,
    JSONObject,
    Message,
    Reply,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.models.errors import RefusedError
from codegem_jupyter.models.protocols import listings
from codegem_jupyter.models.protocols.client import ChatRequest, Client, Draft, ModelInfo, function_tools
from codegem_jupyter.models.protocols.connection import Connection, to_json
from codegem_jupyter.models.protocols.openai_dialect import Dialect
from codegem_jupyter.models.protocols.openai_extras import CALL_FIELDS, MESSAGE_FIELDS, gather
from codegem_jupyter.settings import Settings


class OpenAIClient(Client):
    def __init__(self, connection: Connection, settings: Settings) -> None:
        super().__init__(connection, settings)
        self._dialect = Dialect()

    def authorize(self, key: str) -> None:
        super().authorize(key)
        if key and "api-version=" in self.connection.query:  # Azure
            self.connection.headers["api-key"] = key

    async def models(self) -> list[ModelInfo]:
        return await listings.list_models(self.connection)

    async def describe(self, name: str) -> ModelInfo:
        return await listings.describe(self.connection, name, self.settings.context)

    async def exchange(self, chat: ChatRequest, draft: Draft) -> None:
        system = [{"role": "system", "content": chat.system}] if chat.system else []
        body = self._dialect.fit(self._fields(chat) | {"messages": [*system, *self._entries(chat)]})
        calls, has_reasoning_content = _StreamedCalls(), False
        extras: JSONObject = {}
        response = await self.connection.send("/chat/completions", body, slow=True)
        async with aclosing(self.connection.values(response)) as chunks:
            async for chunk in chunks:
                if chunk.get("usage"):
                    draft.usage = _usage(chunk)
                if progress := _progress(chunk):
                    draft.emit(progress)
                for choice in chunk.get("choices") or ():
                    delta = choice.get("delta") or choice.get("message") or {}
                    for fragment in delta.get("tool_calls") or ():
                        calls.add(fragment)
                    gather(extras, delta, MESSAGE_FIELDS)
                    has_reasoning_content |= bool(delta.get("reasoning_content"))
                    thinking = delta.get("reasoning_content") or delta.get("reasoning")
                    draft.add(delta.get("content"), thinking)
                    self._note_ending(choice.get("finish_reason"), draft)
        draft.calls = calls.whole()
        if has_reasoning_content and draft.calls and not self.provider.reasoning_field:
            extras["reasoning_content"] = "".join(draft.thinking)
        if extras or any(calls.extras()):
            draft.native = {"message": extras, "calls": calls.extras()}

    def adapt(self, error: RefusedError) -> Notice | Retrying | None:
        return self._dialect.adapt(error.said)

    def _note_ending(self, reason: str | None, draft: Draft) -> None:
        if reason in ("stop", "tool_calls", "function_call", "eos"):
            draft.ending = "stop"
        elif reason == "length":
            draft.ending = "length"
        elif reason:
            raise ModelError(f"{self.provider.title} ended the reply early ({reason}). Check its log.")

    def _fields(self, chat: ChatRequest) -> JSONObject:
        fields: JSONObject = {
            "model": chat.model.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_tokens": chat.limits.output,
            **chat.sampling,
        }
        if self.provider.is_generic:
            fields.pop("top_k", None)  # not in the standard, so an unknown server may refuse it
            if chat.thinking and self.settings.thinking not in ("auto", "on"):
                fields["reasoning_effort"] = self.settings.thinking
        if self.provider.thinking_switch:
            fields["chat_template_kwargs"] = {"enable_thinking": chat.thinking}
        if self.provider.reports_progress:
            fields["return_progress"] = True
        if chat.tools:
            fields["tools"] = function_tools(chat.tools)
        if chat.grammar:
            fields["grammar"] = chat.grammar
        if chat.schema:
            schema = {"name": "reply", "schema": chat.schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        return fields

    def _entries(self, chat: ChatRequest) -> Iterator[JSONObject]:
        for _, run in groupby(chat.messages, type):
            pictured: list[Image] = []
            for message in run:
                yield self._entry(message, f"{self.provider.name}/{chat.model.name}")
                pictured += message.images if isinstance(message, ToolResult) else ()
            if pictured:  # few servers take images in a tool message, and nothing may come between those
                yield _user_entry("The images from those tool results:", pictured)

    def _entry(self, message: Message, model: str) -> JSONObject:
        match message:
            case UserMessage():
                return _user_entry(message.text, message.images)
            case ToolResult():
                return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            case Reply():
                entry: JSONObject = {"role": "assistant", "content": message.text}
                if message.calls:
                    entry["tool_calls"] = [_call_entry(call) for call in message.calls]
                if message.calls and message.thinking and self.provider.reasoning_field:
                    entry[self.provider.reasoning_field] = message.thinking
                is_own = message.model == model and isinstance(message.native, dict)
                return _with_extras(entry, message.native) if is_own else entry


def _with_extras(entry: JSONObject, native: JSONObject) -> JSONObject:
    for call, extras in zip(entry.get("tool_calls", ()), native["calls"], strict=False):
        call |= extras
    return entry | dict(native["message"])


def _user_entry(text: str, images: Sequence[Image]) -> JSONObject:
    pictures = [
        {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{image.data}"}}
        for image in images
    ]
    return {"role": "user", "content": [*pictures, {"type": "text", "text": text}] if pictures else text}


def _call_entry(call: ToolCall) -> JSONObject:
    function = {"name": call.name, "arguments": to_json(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _progress(chunk: JSONObject) -> Progress | None:
    """How far llama.cpp has read the part of the prompt that it had not cached, if that is long."""
    counts = chunk.get("prompt_progress") or {}
    done, total = (counts.get(name, 0) - counts.get("cache", 0) for name in ("processed", "total"))
    if total < 256:
        return None
    return Progress("Reading the prompt", done, total) if done < total else Progress("Writing")


def _usage(chunk: JSONObject) -> Usage:
    usage = chunk["usage"]
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    thinking = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    return Usage(
        prompt=usage.get("prompt_tokens") or 0,
        output=max(0, (usage.get("completion_tokens") or 0) - thinking),
        cached=cached or (chunk.get("timings") or {}).get("cache_n") or 0,
        thinking=thinking,
    )


@dataclass
class _PartialCall:
    id: str | None
    index: int | None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: JSONObject = field(default_factory=dict)

    def whole(self) -> ToolCall:
        return make_call(self.name, "".join(self.pieces), self.id)


class _StreamedCalls:
    """Joins fragments into calls. Some gateways leave out the index or the id, or never change them."""

    def __init__(self) -> None:
        self._calls: list[_PartialCall] = []

    def add(self, fragment: JSONObject) -> None:
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call = self._continued_by(fragment)
        # Some servers repeat the id and the name in every fragment, a last empty one included.
        opens_call = name and (arguments or not fragment.get("id"))
        if call is None or (opens_call and call.pieces and not call.whole().defect):
            call = _PartialCall(fragment.get("id"), fragment.get("index"))
            self._calls.append(call)
        gather(call.extras, fragment, CALL_FIELDS)
        if name != call.name:
            call.name += name
        if arguments:
            call.pieces.append(arguments if isinstance(arguments, str) else to_json(arguments))

    def whole(self) -> list[ToolCall]:
        return [call.whole() for call in self._calls]

    def extras(self) -> list[JSONObject]:
        return [call.extras for call in self._calls]

    def _continued_by(self, fragment: JSONObject) -> _PartialCall | None:
        call_id, index = fragment.get("id"), fragment.get("index")
        fitting = (
            call
            for call in reversed(self._calls)
            if (not call_id or call.id == call_id) and (index is None or call.index == index)
        )
        return next(fitting, None)
