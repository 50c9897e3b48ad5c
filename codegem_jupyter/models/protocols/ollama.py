"""Ollama's own protocol. Its OpenAI-compatible route can set neither the context nor truncation."""

import asyncio
import re
from contextlib import aclosing

from codegem_jupyter.events import Notice
from codegem_jupyter.messages import JSONObject, Message, Reply, ToolResult, Usage, UserMessage
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.models.errors import SMALLER_CALL, BadReplyError, RefusedError
from codegem_jupyter.models.protocols.client import ChatRequest, Client, Draft, ModelInfo, function_tools
from codegem_jupyter.models.protocols.connection import Connection
from codegem_jupyter.settings import Settings

_LOST_CALL = 48  # tokens
_LEVELS = {"minimal": "low", "low": "low", "medium": "medium", "high": "high", "xhigh": "max"}
_LEVEL_REFUSED = re.compile(r"think (value|must be|of type bool)")


class OllamaClient(Client):
    def __init__(self, connection: Connection, settings: Settings) -> None:
        super().__init__(connection, settings)
        self._level = _LEVELS.get(settings.thinking, "")

    async def models(self) -> list[ModelInfo]:
        listed = (await self.connection.fetch("/api/tags"))["models"] or ()
        described = await asyncio.gather(*map(self._info, listed))
        return [info for info in described if info]

    async def describe(self, name: str) -> ModelInfo:
        return _from_show(name, await self.connection.fetch("/api/show", {"model": name}))

    async def exchange(self, chat: ChatRequest, draft: Draft) -> None:
        system = [{"role": "system", "content": chat.system}] if chat.system else []
        body = _fields(chat, self._level) | {"messages": [*system, *map(_entry, chat.messages)]}
        response = await self.connection.send("/api/chat", body, slow=True)
        async with aclosing(self.connection.values(response)) as chunks:
            async for chunk in chunks:
                message = chunk.get("message") or {}
                draft.add(message.get("content"), message.get("thinking"))
                for call in message.get("tool_calls") or ():
                    function = call["function"]
                    draft.calls.append(make_call(function["name"], function.get("arguments"), call.get("id")))
                if chunk.get("done"):
                    draft.ending = "length" if chunk.get("done_reason") == "length" else "stop"
                    draft.usage = Usage(chunk.get("prompt_eval_count", 0), chunk.get("eval_count", 0))
        # Ollama drops a call that it cannot parse, and only the count of tokens tells. It also drops what
        # Gemma thinks unasked, so an answer may be whole after all: with thinking on, the next try shows it.
        if chat.tools and draft.ending == "stop" and not draft.calls and draft.unseen_tokens > _LOST_CALL:
            raise BadReplyError(
                "Ollama could not parse the model's tool call.",
                advice=f"{SMALLER_CALL} If you made none, answer again.",
                cure="Ollama's log shows the call. Try tool_mode code, or update Ollama.",
                thinking=True if draft.text else None,
            )

    def adapt(self, error: RefusedError) -> Notice | None:
        if not (self._level and _LEVEL_REFUSED.search(error.said)):
            return None
        refused, self._level = self._level, "high" if self._level == "max" else ""
        return Notice(f"Ollama refused the thinking level {refused}, so thinking is {self._level or 'on'}.")

    def how_to_add(self, name: str = "") -> str:
        return f"Get it with `ollama pull {name}`." if name else "Get one with `ollama pull gemma4:e4b`."

    async def _info(self, listed: JSONObject) -> ModelInfo | None:
        name = listed["name"]
        if listed.get("remote_host"):  # to describe it, Ollama would call that host
            return ModelInfo(name, relayed=True)
        try:
            shown = await self.connection.fetch("/api/show", {"model": name})
        except RefusedError:  # one broken model must not hide the others
            return ModelInfo(name)
        return None if "embedding" in (shown.get("capabilities") or ()) else _from_show(name, shown)


def _from_show(name: str, shown: JSONObject) -> ModelInfo:
    facts, abilities = shown.get("model_info") or {}, shown.get("capabilities")
    family = facts.get("general.architecture", "")
    lengths = (length for key, length in facts.items() if key.partition(".")[2] == "context_length")
    tools, thinking, vision = (
        ability in abilities if abilities else None for ability in ("tools", "thinking", "vision")
    )
    return ModelInfo(
        name, next(lengths, 0), 0, tools, thinking, vision, family, bool(shown.get("remote_host"))
    )


def _fields(chat: ChatRequest, level: str) -> JSONObject:
    options = {
        "num_ctx": chat.limits.context,  # never varied: a change reloads the model
        "num_predict": chat.limits.output,
        "repeat_penalty": 1.0,  # the default punishes the repetition that code and calls are made of
    }
    fields: JSONObject = {
        "model": chat.model.name,
        "think": chat.thinking and (level or True),  # left out, it means on
        "truncate": False,  # or the oldest messages are dropped without a word
        "shift": False,
        "options": {**options, **chat.sampling},
    }
    if chat.tools:
        fields["tools"] = function_tools(chat.tools)
    if chat.schema:
        fields["format"] = chat.schema
    return fields


def _entry(message: Message) -> JSONObject:
    entry: JSONObject = {"content": message.text}
    match message:
        case UserMessage():
            entry["role"] = "user"
        case ToolResult():
            entry |= {"role": "tool", "tool_call_id": message.call_id, "tool_name": message.name}
        case Reply():
            entry["role"] = "assistant"
            if message.calls:
                entry["thinking"] = message.thinking
                entry["tool_calls"] = [
                    {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
                    for call in message.calls
                ]
            return entry
    if message.images:
        entry["images"] = [image.data for image in message.images]
    return entry
