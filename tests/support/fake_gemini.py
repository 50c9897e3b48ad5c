"""A strict stand-in for the Gemini API and Vertex AI. It checks both directions with google-genai's types."""

import base64
import itertools
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from codegem_jupyter.messages import Reply
from support.fake_server import FakeModelServer, RejectedError, halves, json_mode_text, require, sse, whole

KEY = "test-key-for-the-fake-gemini"
UNSIGNED = "skip_thought_signature_validator"


def chunk(*parts, usage=None, **candidate):
    content = {"content": {"role": "model", "parts": list(parts)}} if parts else {}
    return {"candidates": [content | candidate], **({"usageMetadata": usage} if usage else {})}


def quota_message(limit):
    metric = "generativelanguage.googleapis.com/generate_content_free_tier_input_token_count"
    return f"* Quota exceeded for metric: {metric}, limit: {limit}, model: gemma"


class FakeGemini(FakeModelServer):
    provider, model, base_path = "gemini", "gemini-4-hydrogen", "/v1beta"
    context, output = 1_048_576, 65_536
    levels = ("LOW", "MEDIUM", "HIGH", "XHIGH")
    call_ids = nested_images = True
    minute_quota = 0  # of input tokens
    token = ""  # an OAuth token to accept in place of the key

    def __init__(self):
        super().__init__()
        self.others = ["gemini-4-argon", "gemini-3.8-flash-tts", "gemma-4-31b-it", "gemma-3-27b-it"]
        self.signed = {}  # signature -> the model that gave it, and its part
        self._numbers = itertools.count(1)

    def is_chat(self, path):
        return path.endswith(":streamGenerateContent?alt=sse")

    def describe(self, received):
        self._check_key(received)
        url, names = urlsplit(received.path), [*self.others, self.model]
        if url.path.endswith("/publishers/google/models"):
            return {"publisherModels": [{"name": f"publishers/google/models/{name}"} for name in names]}
        if url.path.endswith("/models"):
            at = int(parse_qs(url.query).get("pageToken", ["0"])[0])
            more = {"nextPageToken": str(at + 2)} if at + 2 < len(names) else {}
            return {"models": [self._description(name) for name in names[at : at + 2]], **more}
        return self._description(self._name_in(url.path))

    def check(self, body, received):
        self._check_key(received)
        self._asked = name = self._name_in(received.path)
        _check_types(body)
        config = body.get("generationConfig", {})
        thinking = config.get("thinkingConfig", {})
        require("thinkingBudget" not in thinking, "Thinking budget is not supported for this model.")
        level, levels = thinking.get("thinkingLevel"), ("MINIMAL", "HIGH") if "gemma" in name else self.levels
        require(not level or level in levels, f"Thinking level {level} is not supported for this model.")
        if name.startswith("gemma-3"):
            require("systemInstruction" not in body, f"Developer instruction is not enabled for {name}")
            require("tools" not in body, f"Function calling is not enabled for {name}")
            require("responseMimeType" not in config, f"JSON mode is not enabled for {name}")
            require(not thinking, "Thinking is not enabled for this model.")
        for tool in body.get("tools", ()):
            for declaration in tool["functionDeclarations"]:
                require("parameters" not in declaration, 'Unknown name "additionalProperties" at parameters')
        fits = len(received.content) // 4 <= self.context
        require(fits, f"The input token count exceeds the maximum number of tokens allowed ({self.context}).")
        fits = not self.minute_quota or len(received.content) // 4 <= self.minute_quota
        require(fits, quota_message(self.minute_quota), 429)
        self._check_contents(body["contents"], name)

    def render(self, reply, body, prompt_tokens):
        from google.genai import types

        if "responseJsonSchema" in body["generationConfig"]:
            reply = Reply(json_mode_text(reply), thinking=reply.thinking)
        parts = [{"text": half, "thought": True} for half in halves(reply.thinking)]
        parts += [{"text": half} for half in halves(reply.text)]
        calls = [
            {"functionCall": {"id": f"c{next(self._numbers)}", "name": call.name, "args": call.arguments}}
            for call in reply.calls
        ]
        first, *others = calls or [{"text": ""}]
        usage = {"promptTokenCount": prompt_tokens, "candidatesTokenCount": 10}
        chunks = [chunk(part) for part in (*parts, self.sign(first, self._asked), *others)]
        chunks.append(chunk(finishReason="STOP", usage=usage))
        for each in chunks:
            types.GenerateContentResponse.model_validate_json(json.dumps(each))
        return sse(*chunks)

    def sign(self, part, model=None):
        signature = base64.b64encode(f"signature {next(self._numbers)}".encode()).decode()
        self.signed[signature] = (model or self.model, part | {"thoughtSignature": signature})
        return self.signed[signature][1]

    def refusal(self, message, status):
        error = {"code": status, "message": message, "status": "INVALID_ARGUMENT"}
        if status == 429:
            violation = {"quotaId": "GenerateContentInputTokensPerModelPerMinute-FreeTier"}
            details = [{"violations": [violation]}, {"retryDelay": "0.01s"}]
            error |= {"status": "RESOURCE_EXHAUSTED", "details": details}
        return whole([{"error": error}], status)

    def _check_key(self, received):
        has_token = self.token and received.headers.get("authorization") == f"Bearer {self.token}"
        require(has_token or received.headers.get("x-goog-api-key") == KEY, "API key not valid.")

    def _name_in(self, path):
        name = re.search(r"/models/([^:?]*)|$", path)[1]
        require(name == self.model or name in self.others, f"models/{name} is not found", 404)
        return name

    def _description(self, name):
        return {
            "name": f"models/{name}",
            "inputTokenLimit": self.context,
            "outputTokenLimit": self.output,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
            **({} if name.startswith("gemma-3") else {"thinking": True}),
        }

    def _check_contents(self, contents, name):
        require(contents[0]["role"] == "user", "The first entry must be the user's.")
        require(contents[-1]["role"] == "user", "Requests ending with a model turn are not supported.")
        waiting = []
        for entry in contents:
            parts = entry["parts"]
            require(parts and {"text": ""} not in parts, "contents.parts must not be empty.")
            responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
            require(len(responses) in (0, len(parts)), "Requests ending with a model turn are not supported.")
            require(
                [(each.get("id"), each["name"]) for each in responses] == waiting,
                "The number of function response parts must equal the number of function call parts.",
            )
            calls = [part for part in parts if "functionCall" in part]
            waiting = [(part["functionCall"].get("id"), part["functionCall"]["name"]) for part in calls]
            require(self.call_ids or not any(id_ for id_, _ in waiting), 'Unknown name "id" at function_call')
            is_plain = not any("parts" in each for each in responses)
            require(self.nested_images or is_plain, "Multimodal function responses are not supported.")
            self._check_signatures(parts, calls, name)

    def _check_signatures(self, parts, calls, name):
        is_gemini = name.startswith("gemini")
        if calls and is_gemini:
            require("thoughtSignature" in calls[0], "Function call is missing a thought_signature")
        for part in parts:
            if (signature := part.get("thoughtSignature")) and not (signature == UNSIGNED and is_gemini):
                signer, original = self.signed.get(signature, (None, {}))
                require(signer == name and _bare(original) == _bare(part), "Corrupted thought signature.")


def _bare(part):
    """`part` without a call's id, which no signature covers."""
    return part | {"functionCall": part.get("functionCall", {}) | {"id": None}}


def _check_types(body):
    from google.genai import types

    kinds = {"contents": types.Content, "systemInstruction": types.Content, "tools": types.Tool}
    kinds["generationConfig"] = types.GenerateContentConfig
    for name, value in body.items():
        if name == "continuationToken":
            continue
        require(name in kinds, f'Invalid JSON payload received. Unknown name "{name}"')
        for item in value if isinstance(value, list) else [value]:
            try:
                kinds[name].model_validate_json(json.dumps(item))
            except ValueError as error:
                raise RejectedError(f"Invalid JSON payload received. {error}") from None


@pytest.fixture
def fake_gemini(home, no_servers_of_the_user, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    with FakeGemini() as server:
        yield server
