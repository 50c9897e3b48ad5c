"""A strict stand-in for Ollama."""

import itertools

import pytest

from codegem_jupyter.messages import Reply
from support.fake_server import (
    FakeModelServer,
    check_pairing,
    halves,
    json_lines,
    json_mode_text,
    require,
    whole,
)


def line(**message):
    return {"message": {"role": "assistant", "content": "", **message}, "done": False}


def done(reason="stop", prompt=100, output=10):
    return line() | {"done": True, "done_reason": reason, "prompt_eval_count": prompt, "eval_count": output}


class FakeOllama(FakeModelServer):
    provider, model = "ollama", "gemma4:e4b"
    context, tools, thinking, vision = 131072, True, True, True
    levels = ("low", "medium", "high", "max")

    def __init__(self):
        super().__init__()
        self.others = {}  # further models: name -> what /api/show and /api/tags add
        self._numbers = itertools.count(1)

    def is_chat(self, path):
        return path == "/api/chat"

    def describe(self, received):
        models = {self.model: {}, **self.others}
        if received.path == "/api/tags":
            return {"models": [{"name": name, **more} for name, more in models.items()]}
        require(received.path == "/api/show", "404 page not found", 404)
        name = received.body["model"]
        require(name in models, f"model '{name}' not found", 404)
        abilities = [each for each in ("tools", "thinking", "vision") if getattr(self, each)]
        facts = {"general.architecture": "arch", "arch.context_length": self.context}
        return {"capabilities": ["completion", *abilities], "model_info": facts, **models[name]}

    def check(self, body, received):
        name = body["model"]
        require(name == self.model or name in self.others, f"model '{name}' not found", 404)
        require(self.tools or "tools" not in body, f"{name} does not support tools")
        require(self.thinking or not body.get("think"), f'"{name}" does not support thinking')
        think = body.get("think", True)
        require(isinstance(think, bool) or think in self.levels, f'invalid think value: "{think}"')
        # The real one would go on without a word, having dropped a part of the prompt.
        require(body.get("truncate") is False and body.get("shift") is False, "truncation is left on")
        fits = len(received.content) // 4 <= min(body["options"].get("num_ctx", 4096), self.context)
        require(fits, "the input length exceeds the context length")
        check_pairing(body["messages"])
        for message in body["messages"]:
            require(isinstance(message["content"], str), "cannot unmarshal array into content")
            require(self.vision or "images" not in message, "this model cannot see images")
            for call in message.get("tool_calls", ()):
                require(isinstance(call["function"]["arguments"], dict), "can't find closing '}' symbol")

    def render(self, reply, body, prompt_tokens):
        if "format" in body:
            reply = Reply(json_mode_text(reply), thinking=reply.thinking)
        lines = [line(thinking=half) for half in halves(reply.thinking)]
        lines += [line(content=half) for half in halves(reply.text)]
        for index, call in enumerate(reply.calls):
            function = {"index": index, "name": call.name, "arguments": call.arguments}
            lines.append(line(tool_calls=[{"id": f"c{next(self._numbers)}", "function": function}]))
        return json_lines(*lines, done(prompt=prompt_tokens))

    def refusal(self, message, status):
        return whole({"error": message}, status)


@pytest.fixture
def fake_ollama():
    with FakeOllama() as server:
        yield server
