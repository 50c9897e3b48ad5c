"""A strict stand-in for an OpenAI-compatible server. It describes itself as llama.cpp does."""

import itertools
import json
import time

import pytest

from codegem_jupyter.messages import Reply
from support.fake_server import FakeModelServer, check_pairing, halves, json_mode_text, require, sse, whole

FIELDS = {"model", "messages", "tools", "stream", "stream_options", "max_tokens", "response_format"}
FIELDS |= {"temperature", "top_p", "top_k", "chat_template_kwargs", "reasoning_effort"}
FIELDS |= {"seed", "min_p", "grammar", "return_progress"}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def usage(prompt, output, **more):
    return {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": output, **more}}


class FakeOpenAI(FakeModelServer):
    provider, model, base_path = "llamacpp", "gemma4:12b", "/v1"
    context, tools, vision, key = 32768, True, True, ""
    alternating = False  # a template like Gemma 3's
    fields = FIELDS
    loading_seconds = 0  # for which a router keeps its description back

    def __init__(self):
        super().__init__()
        self._numbers = itertools.count(1)

    def is_chat(self, path):
        return path == f"{self.base_path}/chat/completions"

    def describe(self, received):
        self._check_key(received)
        if received.path == f"{self.base_path}/models":
            return {"object": "list", "data": [{"id": self.model, "object": "model"}]}
        require(received.path.startswith("/props"), "File Not Found", 404)
        time.sleep(self.loading_seconds)
        return {
            "default_generation_settings": {"n_ctx": self.context},
            "chat_template": "{% if enable_thinking %}{% endif %}",
            "chat_template_caps": {"supports_tools": self.tools, "supports_tool_calls": self.tools},
            "modalities": {"vision": self.vision},
        }

    def check(self, body, received):
        self._check_key(received)
        require(body.keys() <= self.fields, f"Unrecognized request arguments: {body.keys() - self.fields}")
        require(body.get("tools") != [], "tools must not be empty")
        require(
            len(received.content) // 4 <= self.context,
            f"request exceeds the available context size ({self.context} tokens), try increasing it",
        )
        messages = body["messages"]
        check_pairing(messages)
        for message in messages:
            if not isinstance(message["content"], str):
                require(message["role"] == "user", "only a user's content may have parts")
                require(self.vision, "image input is not supported", 500)
            for call in message.get("tool_calls", ()):
                require(_is_object(call["function"]["arguments"]), "Failed to parse tool call arguments", 500)
        if self.alternating:
            roles = [message["role"] for message in messages if message["role"] != "system"]
            in_turn = roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
            require(in_turn, "Jinja Exception: Conversation roles must alternate user/assistant/...")

    def render(self, reply, body, prompt_tokens):
        if "response_format" in body:
            reply = Reply(json_mode_text(reply), thinking=reply.thinking)
        events = [delta(role="assistant", content=None)]
        events += [delta(reasoning_content=half) for half in halves(reply.thinking)]
        events += [delta(content=half) for half in halves(reply.text)]
        for index, call in enumerate(reply.calls):
            opening = {"index": index, "id": f"c{next(self._numbers)}", "function": {"name": call.name}}
            rest = [
                {"index": index, "function": {"arguments": it}} for it in halves(json.dumps(call.arguments))
            ]
            events += [delta(tool_calls=[fragment]) for fragment in (opening, *rest)]
        return sse(
            *events, delta("tool_calls" if reply.calls else "stop"), usage(prompt_tokens, 10), "[DONE]"
        )

    def refusal(self, message, status):
        return whole({"error": {"code": status, "message": message}}, status)

    def _check_key(self, received):
        sent = received.headers.get("authorization")
        require(not self.key or sent == f"Bearer {self.key}", "Invalid API Key", 401)


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


@pytest.fixture
def fake_openai():
    with FakeOpenAI() as server:
        yield server
