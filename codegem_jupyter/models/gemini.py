"""Gemini's GenerateContent protocol, which also serves hosted Gemma."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from urllib.parse import quote

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Event, Retrying
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models import gemma
from codegem_jupyter.models.base import Capabilities
from codegem_jupyter.models.connection import Connection
from codegem_jupyter.models.failures import BusyError, RefusedError
from codegem_jupyter.models.gemini_history import Dialect, contents
from codegem_jupyter.models.gemini_reply import Assembly
from codegem_jupyter.models.patience import Patience
from codegem_jupyter.models.wire import Draft, Offer, Question, Wire
from codegem_jupyter.settings import Settings

# Defaults, best first, where the account has them. Argon is being retired.
PREFERRED = ("gemini-4-hydrogen", "gemini-helium", "gemini-flash-latest", "gemini-3.8-flash")

GEMINI_CONTEXT = 1_048_576
GEMMA_CONTEXT = 131_072
USUAL_OUTPUT = 65_536  # what a request gives where it names no budget
LONG_OUTPUT = 262_144

_NOT_FOR_CODE = re.compile("tts|image|banana|live|audio|transcribe|embedding|robotics|omni|computer-use")
_SAMPLING = {"temperature": "temperature", "top_p": "topP", "top_k": "topK", "seed": "seed"}
_LEVELS = {"off": "MINIMAL", "on": "HIGH"}

# What the service says when it refuses a part of the dialect.
_REFUSALS = {
    "own_signatures": re.compile(r"thought[ _]?signature", re.IGNORECASE),
    "call_ids": re.compile(r'unknown name "id"', re.IGNORECASE),
    "nested_images": re.compile(r'multimodal function responses|unknown name "parts"', re.IGNORECASE),
}


class GeminiWire(Wire):
    def __init__(self, connection: Connection, settings: Settings) -> None:
        super().__init__(connection, settings)
        self._refused: dict[str, bool] = {}

    def authorize(self, key: str) -> None:
        if not key:
            raise ModelError("Set GEMINI_API_KEY to a key from https://aistudio.google.com/apikey.")
        self.connection.headers["x-goog-api-key"] = key

    async def offers(self) -> list[Offer]:
        models = await self._pages("/models?pageSize=1000", "models")
        return for_code([_offer(it) for it in models if "generateContent" in _methods(it)])

    async def describe(self, name: str) -> Offer:
        return replace(_offer(await self.connection.fetch(await self._resource(name))), name=name)

    def capabilities(self, model: Offer) -> Capabilities:
        limit = model.context or (GEMMA_CONTEXT if model.gemma else GEMINI_CONTEXT)
        context = min(self.settings.context or limit, limit)
        return Capabilities(
            context,
            output=min(model.output or USUAL_OUTPUT, LONG_OUTPUT, context // 4),
            tool_mode=self.tool_mode(model),
            thinking=model.gemma not in (1, 2, 3) if model.thinking is None else model.thinking,
            vision=True,
        )

    def best(self, offers: Sequence[Offer]) -> Offer:
        def rank(offer: Offer) -> tuple[object, ...]:
            place = PREFERRED.index(offer.name) if offer.name in PREFERRED else len(PREFERRED)
            return place, bool(offer.gemma), bool(re.search("argon|preview|exp|lite", offer.name))

        return min(offers, key=rank)

    async def exchange(self, question: Question, draft: Draft) -> AsyncGenerator[Event, None]:
        fields, assembly, patience = self._fields(question), Assembly(draft), Patience()
        while True:
            resumed_from = assembly.token
            try:
                async with aclosing(self._request(question, fields, assembly)) as events:
                    async for event in events:
                        yield event
            except RefusedError as error:
                self._adapt(error)
                yield Retrying("Gemini refused the form of the history; it goes again in a plainer one.")
            except BusyError as error:
                if not assembly.token:
                    raise
                patience = patience if assembly.token == resumed_from else Patience()
                async for event in patience.wait(error):
                    yield event
            else:
                if assembly.token == resumed_from or not _continues(assembly, fields, question):
                    assembly.finish()
                    return
                continue
            for event in assembly.rewind():
                yield event

    async def _request(
        self, question: Question, fields: JSONObject, assembly: Assembly
    ) -> AsyncGenerator[Event, None]:
        model = question.model
        dialect = Dialect(f"{self.service.provider}/{model.name}", not model.gemma, **self._refused)
        resume = {"continuationToken": assembly.token} if assembly.token else {}
        body = fields | resume | {"contents": list(contents(question.messages, dialect))}
        path = f"{await self._resource(model.name)}:streamGenerateContent?alt=sse"
        assembly.begin_request()
        async with aclosing(self.connection.stream(path, body)) as chunks:
            async for chunk in chunks:
                for event in assembly.add(chunk):
                    yield event
        if not assembly.finish_reason:
            raise BusyError("The reply broke off before its end.")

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

    def _adapt(self, error: RefusedError) -> None:
        """Give up the part of the dialect that `error` is about; or raise it, if that is none."""
        for feature, refusal in _REFUSALS.items():
            if feature not in self._refused and refusal.search(error.said):
                self._refused[feature] = False
                return
        raise error

    def _fields(self, question: Question) -> JSONObject:
        config: JSONObject = {_SAMPLING[name]: value for name, value in question.sampling.items()}
        if thinking := self._thinking(question):
            config["thinkingConfig"] = thinking
        if question.limits.output > USUAL_OUTPUT:
            config["maxOutputTokens"] = question.limits.output
        if question.schema:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": question.schema}
        fields: JSONObject = {"generationConfig": config}
        if question.system:
            fields["systemInstruction"] = {"parts": [{"text": question.system}]}
        if question.tools:
            # `parameters` would refuse most of JSON Schema.
            declarations = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in question.tools
            ]
            fields["tools"] = [{"functionDeclarations": declarations}]
        return fields

    def _thinking(self, question: Question) -> JSONObject:
        """A level only if the user chose one, and never a budget."""
        if not question.limits.thinking:
            return {}
        config: JSONObject = {"includeThoughts": True} if question.thinking else {}
        if (chosen := self.settings.thinking) != "auto":
            config["thinkingLevel"] = _LEVELS.get(chosen, chosen.upper())
        return config


def _continues(assembly: Assembly, fields: JSONObject, question: Question) -> bool:
    """Whether the reply goes on in another request. One that has spent the usual budget gets a larger."""
    config = fields["generationConfig"]
    budget = min(LONG_OUTPUT, question.limits.context // 4)
    if assembly.finish_reason == "MAX_TOKENS" and config.get("maxOutputTokens", USUAL_OUTPUT) < budget:
        config["maxOutputTokens"] = budget
        return True
    return assembly.finish_reason == "CONTINUATION"


def for_code(offers: list[Offer]) -> list[Offer]:
    return [
        it for it in offers if it.name.startswith(("gemini", "gemma")) and not _NOT_FOR_CODE.search(it.name)
    ]


def _methods(model: JSONObject) -> Sequence[str]:
    return model.get("supportedGenerationMethods") or ["generateContent"]


def _offer(model: JSONObject) -> Offer:
    return Offer(
        model["name"].removeprefix("models/"),
        context=model.get("inputTokenLimit", 0),
        output=model.get("outputTokenLimit", 0),
        thinking=model.get("thinking", gemma.generation(model["name"]) >= 4),
    )
