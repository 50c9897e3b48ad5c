"""Talking to a model without an agent."""

from contextlib import AsyncExitStack

import pytest

from codegem_jupyter.events import TextDelta
from codegem_jupyter.messages import Image, Request, ToolResult, ToolSpec, UserMessage
from codegem_jupyter.models import open_model
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.base import object_schema

SYSTEM = "You are a coding agent."
TOOLS = (
    ToolSpec("read", "Read a file.", object_schema("path", path=("string", "The file."))),
    ToolSpec(
        "bash",
        "Run a shell command.",
        object_schema("command", command=("string", "The command."), timeout=("integer", "Seconds.")),
    ),
)
PICTURE = Image("image/png", "iVBORw0KGgo=")


class Talk:
    """A conversation with one model. `events` are those of the latest question."""

    def __init__(self, model):
        self.model, self.system, self.tools = model, SYSTEM, TOOLS
        self.messages, self.events = [], []

    async def start(self):
        self.events = []
        await self.model.start(self.events.append)
        return self

    async def ask(self, *messages, step=0):
        self.messages += [UserMessage(it) if isinstance(it, str) else it for it in messages]
        await self.start()
        request = Request(self.system, tuple(self.messages), self.tools, step)
        self.messages.append(await self.model.complete(request, self.events.append))
        return self.messages[-1]

    async def answer(self, text, *more, **fields):
        """Give each call of the last reply this result, and ask again."""
        results = [ToolResult(call.id, call.name, text, **fields) for call in self.messages[-1].calls]
        return await self.ask(*results, *more)

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def streamed(self):
        return "".join(event.text for event in self.seen(TextDelta))


def spelled(reply):
    return [(call.name, call.arguments) for call in reply.calls]


@pytest.fixture
async def talk_to(monkeypatch):
    """`talk_to(server, **settings)` opens a `Talk`. Its retries hardly wait."""
    monkeypatch.setattr("codegem_jupyter.models.retry.FIRST_DELAY", 0.002)
    async with AsyncExitStack() as stack:

        def open_talk(server=None, **settings):
            model = open_model(Settings().updated((server.settings if server else {}) | settings))
            stack.push_async_callback(model.aclose)
            return Talk(model)

        yield open_talk
