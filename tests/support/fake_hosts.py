"""Strict stand-ins for hosts that speak OpenAI's protocol, each with its own demands and wording."""

import json

from support.fake_gemini import UNSIGNED
from support.fake_openai import FIELDS, FakeOpenAI, delta
from support.fake_server import require, sse


class FakeHost(FakeOpenAI):
    provider, model, context = "openai", "coder", 400_000
    fields = FIELDS - {"top_k", "min_p", "grammar", "chat_template_kwargs"}

    def __init__(self):
        super().__init__()
        self.listed = {}  # what the listing says besides the name

    def describe(self, received):
        self._check_key(received)
        require(received.path == f"{self.base_path}/models", "Not found", 404)
        return {"data": [{"id": self.model, **self.listed}]}


class FakeReasoningHost(FakeHost):
    """OpenAI's own, with a reasoning model."""

    fields = FakeHost.fields | {"max_completion_tokens"}
    most_output = 4096

    def check(self, body, received):
        require(
            "max_tokens" not in body,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
        require(
            body["max_completion_tokens"] <= self.most_output,
            f"max_tokens is too large. This model supports at most {self.most_output} completion tokens.",
        )
        require(
            body.get("temperature", 1) == 1,
            "Unsupported value: 'temperature' does not support that. Only the default (1) is supported.",
        )
        require(
            "tools" not in body or body.get("reasoning_effort") == "none",
            "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )
        super().check(body, received)


class FakeAzure(FakeHost):
    base_path, query = "/openai/deployments/coder", "?api-version=2024-10-21"

    def is_chat(self, path):
        return path == f"{self.base_path}/chat/completions{self.query}"

    def _check_key(self, received):
        require(received.headers.get("api-key") == self.key, "Access denied due to invalid key.", 401)


class FakeCompatibleGemini(FakeHost):
    model, base_path = "gemini-4-hydrogen", "/v1beta/openai"
    signature = "c2lnbmVk"

    def check(self, body, received):
        super().check(body, received)
        for message in body["messages"]:
            for call in message.get("tool_calls", ())[:1]:
                signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                require(signature, "Function call is missing a thought_signature in functionCall parts.")
                require(signature in (self.signature, UNSIGNED), "Corrupted thought signature.")

    def render(self, reply, body, prompt_tokens):
        calls = _whole_calls(reply, self._numbers)
        for call in calls[:1]:
            call["extra_content"] = {"google": {"thought_signature": self.signature}}
        return sse(delta("stop", content=reply.text, tool_calls=calls), "[DONE]")


class FakeOpenRouter(FakeHost):
    base_path = "/api/v1"
    _TEXT = {"type": "reasoning.text", "index": 0}  # noqa: RUF012
    _SEALED = ({"type": "reasoning.encrypted", "index": 0, "data": data} for data in "ab")
    details = (_TEXT | {"text": "Read it.", "signature": "c2ln"}, *_SEALED)

    def check(self, body, received):
        require(self.tools or "tools" not in body, "No endpoints found that support tool use.", 404)
        super().check(body, received)
        for message in body["messages"]:
            is_whole = message.get("reasoning_details") == list(self.details)
            require(is_whole or "tool_calls" not in message, "The thinking block was modified.")

    def render(self, reply, body, prompt_tokens):
        pieces = [{"text": "Read ", "signature": ""}, {"text": "it."}, {"signature": "c2ln"}]
        details = [*(self._TEXT | piece for piece in pieces), *self.details[1:]]
        return sse(
            *(delta(reasoning=it.get("text"), reasoning_details=[it]) for it in details),
            delta("stop", content=reply.text, tool_calls=_whole_calls(reply, self._numbers)),
        )


def _whole_calls(reply, numbers):
    return [
        {"id": f"c{next(numbers)}", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
        for call in reply.calls
    ]
