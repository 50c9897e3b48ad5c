"""Gemini's GenerateContent protocol, which also serves hosted Gemma."""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Notice, Retrying
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models import gemma
from codegem_jupyter.models.base import Capabilities
from codegem_jupyter.models.errors import BusyError, RefusedError
from codegem_jupyter.models.protocols.client import ChatRequest, Client, Draft, ModelInfo
from codegem_jupyter.models.protocols.connection import Connection
from codegem_jupyter.models.protocols.gemini_history import Dialect, contents
from codegem_jupyter.models.protocols.gemini_reply import Assembly
from codegem_jupyter.models.retry import Backoff
from codegem_jupyter.settings import Settings

# Defaults, best first, where the account has them. Argon is being retired.
PREFERRED = ("gemini-4-hydrogen", "gemini-helium", "gemini-flash-latest", "gemini-3.8-flash")

GEMINI_CONTEXT = 1_048_576
GEMMA_CONTEXT = 131_072
USUAL_OUTPUT = 65_536  # what a request gives where it names no budget
LONG_OUTPUT = 262_144

_NOT_FOR_CODE = re.compile("tts|image|banana|live|audio|transcribe|embedding|robotics|omni|computer-use")
_SAMPLING = {"temperature": "temperature", "top_p": "topP", "top_k": "topK", "seed": "seed"}
_LEVELS = {"auto": "", "off": "MINIMAL", "on": "HIGH"}
# Each model takes other levels, and its description does not say which.
_NEXT_BEST = {"MINIMAL": "LOW", "MEDIUM": "HIGH", "XHIGH": "HIGH"}
_LEVEL_REFUSED = re.compile(r"thinking[ _]?level", re.IGNORECASE)

# What the service says when it refuses a part of the dialect.
_REFUSALS = {
    "own_signatures": re.compile(r"thought[ _]?signature", re.IGNORECASE),
    "call_ids": re.compile(r'unknown name "id"', re.IGNORECASE),
    "nested_images": re.compile(r'multimodal function responses|unknown name "parts"', re.IGNORECASE),
}


class GeminiClient(Client):
    def __init__(self, connection: Connection, settings: Settings) -> None:
        super().__init__(connection, settings)
        self._refused: dict[str, bool] = {}
        self._level = _LEVELS.get(settings.thinking, settings.thinking.upper())

    def authorize(self, key: str) -> None:
        if not key:
            raise ModelError("Set GEMINI_API_KEY to a key from https://aistudio.google.com/apikey.")
        self.connection.headers["x-goog-api-key"] = key

    async def models(self) -> list[ModelInfo]:
        models = await self._pages("/models?pageSize=1000", "models")
        return for_code([_info(it) for it in models if "generateContent" in _methods(it)])

    async def describe(self, name: str) -> ModelInfo:
        return replace(_info(await self.connection.fetch(await self._resource(name))), name=name)

    def capabilities(self, model: ModelInfo) -> Capabilities:
        limit = model.context or (GEMMA_CONTEXT if model.gemma else GEMINI_CONTEXT)
        context = min(self.settings.context or limit, limit)
        return Capabilities(
            context,
            output=min(model.output or USUAL_OUTPUT, LONG_OUTPUT, context // 4),
            tool_mode=self.tool_mode(model),
            thinking=model.gemma not in (1, 2, 3) if model.thinking is None else model.thinking,
            vision=True,
        )

    def best(self, models: Sequence[ModelInfo]) -> ModelInfo:
        def rank(info: ModelInfo) -> tuple[object, ...]:
            place = PREFERRED.index(info.name) if info.name in PREFERRED else len(PREFERRED)
            return place, bool(info.gemma), bool(re.search("argon|preview|exp|lite", info.name))

        return min(models, key=rank)

    async def exchange(self, chat: ChatRequest, draft: Draft) -> None:
        fields, assembly, backoff = self._fields(chat), Assembly(draft), Backoff()
        while True:
            resumed_from = assembly.token
            dialect = Dialect(
                f"{self.provider.name}/{chat.model.name}", not chat.model.gemma, **self._refused
            )
            resume = {"continuationToken": resumed_from} if resumed_from else {}
            body = fields | resume | {"contents": list(contents(chat.messages, dialect))}
            try:
                path = f"{await self._resource(chat.model.name)}:streamGenerateContent?alt=sse"
                await assembly.read(self.connection.values(await self.connection.send(path, body, slow=True)))
            except RefusedError as error:
                self._simplify(error)
                draft.emit(
                    Retrying("Gemini refused the form of the history; it goes again in a plainer one.")
                )
                assembly.rewind()
            except BusyError as error:
                if not assembly.token:
                    raise
                backoff = backoff if assembly.token == resumed_from else Backoff()
                await backoff.wait(error, draft.emit)
                assembly.rewind()
            else:
                if assembly.token == resumed_from or not _continues(assembly, fields, chat):
                    return assembly.finish()

    def adapt(self, error: RefusedError) -> Notice | None:
        if not (self._level and _LEVEL_REFUSED.search(error.said)):
            return None
        refused, self._level = self._level, _NEXT_BEST.get(self._level, "")
        instead = self._level.lower() or "its default"
        return Notice(f"This model has no thinking level {refused.lower()}, so it uses {instead}.")

    async def _resource(self, name: str) -> str:
        return f"/models/{quote(name.removeprefix('models/'), safe='')}"

    async def _pages(self, path: str, key: str) -> list[JSONObject]:
        page = await self.connection.fetch(path)
        items, seen = list(page.get(key, ())), set()
        while (token := page.get("nextPageToken")) and token not in seen:
            seen.add(token)
            page = await self.connection.fetch(f"{path}&pageToken={quote(token, safe='')}")
            items += page.get(key, ())
        return items

    def _simplify(self, error: RefusedError) -> None:
        """Give up the part of the dialect that `error` is about; or raise it, if that is none."""
        for feature, refusal in _REFUSALS.items():
            if feature not in self._refused and refusal.search(error.said):
                self._refused[feature] = False
                return
        raise error

    def _fields(self, chat: ChatRequest) -> JSONObject:
        config: JSONObject = {_SAMPLING[name]: value for name, value in chat.sampling.items()}
        if thinking := self._thinking(chat):
            config["thinkingConfig"] = thinking
        if chat.limits.output > USUAL_OUTPUT:
            config["maxOutputTokens"] = chat.limits.output
        if chat.schema:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": chat.schema}
        fields: JSONObject = {"generationConfig": config}
        if chat.system:
            fields["systemInstruction"] = {"parts": [{"text": chat.system}]}
        if chat.tools:
            # `parameters` would refuse most of JSON Schema.
            declarations = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in chat.tools
            ]
            fields["tools"] = [{"functionDeclarations": declarations}]
        return fields

    def _thinking(self, chat: ChatRequest) -> JSONObject:
        """A level only if the user chose one, and never a budget."""
        if not chat.limits.thinking:
            return {}
        config: JSONObject = {"includeThoughts": True} if chat.thinking else {}
        if chat.model.gemma and chat.thinking and self.settings.thinking in ("auto", "off"):
            config["thinkingLevel"] = "HIGH"  # it has failed without
        elif self._level:
            config["thinkingLevel"] = self._level
        return config


def _continues(assembly: Assembly, fields: JSONObject, chat: ChatRequest) -> bool:
    """Whether the reply goes on in another request. One that has spent the usual budget gets a larger."""
    config = fields["generationConfig"]
    budget = min(LONG_OUTPUT, chat.limits.context // 4)
    if assembly.finish_reason == "MAX_TOKENS" and config.get("maxOutputTokens", USUAL_OUTPUT) < budget:
        config["maxOutputTokens"] = budget
        return True
    return assembly.finish_reason == "CONTINUATION"


def for_code(models: list[ModelInfo]) -> list[ModelInfo]:
    return [
        it for it in models if it.name.startswith(("gemini", "gemma")) and not _NOT_FOR_CODE.search(it.name)
    ]


def _methods(model: JSONObject) -> Sequence[str]:
    return model.get("supportedGenerationMethods") or ["generateContent"]


def _info(model: JSONObject) -> ModelInfo:
    return ModelInfo(
        model["name"].removeprefix("models/"),
        context=model.get("inputTokenLimit", 0),
        output=model.get("outputTokenLimit", 0),
        thinking=model.get("thinking", gemma.generation(model["name"]) >= 4),
    )
