"""What a protocol's module provides: one request and its reply, with no retries and no judgement."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from codegem_jupyter.events import Emit, Notice, Retrying, TextDelta, ThinkingDelta, discard
from codegem_jupyter.messages import JSONObject, Message, ToolCall, ToolSpec, Usage, UserMessage
from codegem_jupyter.models.base import Capabilities
from codegem_jupyter.models.errors import RefusedError
from codegem_jupyter.models.families import Family, family_of
from codegem_jupyter.models.gemma import generation
from codegem_jupyter.models.protocols.connection import Connection
from codegem_jupyter.models.providers import is_cloud_tag
from codegem_jupyter.settings import Settings, ToolMode

LOCAL_CONTEXT = 32_768
LOCAL_OUTPUT = 8_192
HOSTED_OUTPUT = 32_768  # hosts count what a request may write against its quota


@dataclass(frozen=True)
class ModelInfo:
    """A model as its server describes it. `None` and 0 stand for what the server does not say."""

    name: str
    context: int = 0  # the most that can be had
    output: int = 0
    tools: bool | None = None
    thinking: bool | None = None
    vision: bool | None = None
    family: str = ""  # for a model whose name may not give it away
    relayed: bool = False  # the server passes its requests on to another machine
    dormant: bool = False  # not loaded, and the server would load it with a small context

    @property
    def gemma(self) -> int:
        """Which Gemma this is; 0 for any other model."""
        return generation(self.family) or generation(self.name)

    @property
    def traits(self) -> Family:
        return family_of(self.family, self.name)

    @property
    def in_cloud(self) -> bool:
        return self.relayed or is_cloud_tag(self.name)


@dataclass(frozen=True)
class ChatRequest:
    model: ModelInfo
    limits: Capabilities
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    thinking: bool = False
    schema: JSONObject | None = None  # that the reply's text has to follow
    grammar: str = ""  # the same in llama.cpp's notation, for text that is no JSON
    sampling: Mapping[str, float] = field(default_factory=dict)

    def with_advice(self, advice: str) -> "ChatRequest":
        """`advice` joins the last message. A message of its own would end the model's tool loop."""
        *rest, last = self.messages
        text = f"{last.text}\n\n[{advice}]"
        last = (
            UserMessage(text, images=last.images)
            if isinstance(last, UserMessage)
            else replace(last, text=text)
        )
        return replace(self, messages=[*rest, last])


@dataclass
class Draft:
    """A reply while it arrives."""

    emit: Emit = discard  # gets its deltas
    text: list[str] = field(default_factory=list)
    thinking: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    repeated_prompt: int = 0  # of `usage.prompt`, what requests to continue the reply read again
    native: Any = None
    ending: Literal["stop", "length"] | None = None  # None: the stream broke off

    @property
    def context_tokens(self) -> int:
        return self.usage.total - self.repeated_prompt

    @property
    def unseen_tokens(self) -> int:
        """At least how many tokens are in neither the text nor the thinking, since each is a byte or more."""
        return self.usage.output - len("".join([*self.text, *self.thinking]).encode(errors="replace"))

    def add(self, text: str | None, thinking: str | None) -> None:
        if thinking:
            self.thinking.append(thinking)
            self.emit(ThinkingDelta(thinking))
        if text:
            self.text.append(text)
            self.emit(TextDelta(text))


class Client(ABC):
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection = connection
        self.provider = connection.provider
        self.settings = settings
        self.wanted_context = settings.context or LOCAL_CONTEXT
        self.authorize(self.provider.key())

    def authorize(self, key: str) -> None:
        if key:
            self.connection.headers["authorization"] = f"Bearer {key}"

    @abstractmethod
    async def models(self) -> list[ModelInfo]:
        """The server's chat models."""

    @abstractmethod
    async def describe(self, name: str) -> ModelInfo:
        """All that the server says of one model; or `NotFoundError`."""

    @abstractmethod
    async def exchange(self, chat: ChatRequest, draft: Draft) -> None:
        """Ask, and fill `draft` with the reply."""

    def adapt(self, error: RefusedError) -> Notice | Retrying | None:
        """Give up the part of the latest request that `error` is about, and say so; or nothing."""
        return None

    def capabilities(self, model: ModelInfo) -> Capabilities:
        """What to count on: the server's word where it gives one, else what is known of Gemma."""
        wanted = self.wanted_context
        if self.provider.is_generic and not self.settings.context:
            wanted = model.context or wanted  # a host's window takes none of the user's memory
        context = min(wanted, model.context or wanted)
        tool_mode = self.tool_mode(model)
        return Capabilities(
            context,
            output=min(model.output or LOCAL_OUTPUT, HOSTED_OUTPUT, context // 4),
            tool_mode=tool_mode,
            small=model.traits.small or tool_mode == "code",
            thinking=model.gemma >= 4 if model.thinking is None else model.thinking,
            vision=model.gemma >= 3 if model.vision is None else model.vision,
        )

    def tool_mode(self, model: ModelInfo) -> ToolMode:
        if self.settings.tool_mode != "auto":
            return self.settings.tool_mode
        has_calls = model.gemma not in (1, 2, 3) if model.tools is None else model.tools
        return model.traits.tool_mode if has_calls else "code"

    def best(self, models: Sequence[ModelInfo]) -> ModelInfo:
        """The model to use where the user has named only the provider."""
        return max(models, key=lambda info: (not info.in_cloud, info.gemma, bool(info.tools)))

    def how_to_add(self, name: str = "") -> str:
        """The cure for a model that the server lacks."""
        return "`models` lists what can be reached."


def function_tools(tools: Sequence[ToolSpec]) -> list[JSONObject]:
    """The tool list in the form that Ollama and OpenAI share."""
    return [{"type": "function", "function": vars(tool)} for tool in tools]
