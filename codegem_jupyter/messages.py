"""What a conversation is made of, in a form that belongs to no provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

JSONObject = dict[str, Any]
Lead = Literal["", "python", "write", "diagnose", "finish"]  # `diagnose`: a word on the cause, then `write`


@dataclass(frozen=True)
class Image:
    media_type: str
    data: str  # base64


@dataclass(frozen=True)
class Usage:
    """Token counts. `prompt` includes `cached`; `thinking` is additional to `output`."""

    prompt: int = 0
    output: int = 0
    cached: int = 0
    thinking: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt + other.prompt,
            self.output + other.output,
            self.cached + other.cached,
            self.thinking + other.thinking,
        )

    @property
    def total(self) -> int:
        return self.prompt + self.output + self.thinking


@dataclass(frozen=True)
class UserMessage:
    prompt: str  # as typed
    context: str = ""  # what CodeGem adds: variables, attachments, news since the last turn
    images: tuple[Image, ...] = ()
    plain: str = ""  # the prompt without its `@` signs, where it has any

    @property
    def text(self) -> str:
        """What the model reads."""
        return "\n\n".join(part for part in (self.context, self.plain or self.prompt) if part)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: JSONObject
    defect: str = ""  # why the arguments could not be decoded; such a call is answered, never run


@dataclass(frozen=True)
class Reply:
    """One whole answer of the model."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    thinking: str = ""
    usage: Usage = Usage()
    context_tokens: int = 0  # of the window, with this reply; `usage` also counts void tries
    model: str = ""  # provider/name
    native: Any = None  # the provider's own JSON, where it has to be sent back verbatim
    written: str = ""  # the text that spelled the calls, in the tool mode `code`


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    # The rest is for the user alone, and never reaches a model.
    diff: str = ""
    displays: tuple[JSONObject, ...] = ()
    confined: bool = False  # it ran in the sandbox


Message = UserMessage | Reply | ToolResult


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: JSONObject  # JSON Schema of an object


@dataclass(frozen=True)
class Request:
    """One question to a model. Each call in `messages` is directly followed by its result."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    step: int = 0  # how many replies the current prompt has had
    must_answer: bool = False  # where the reply can be constrained, it may make no call
    lead: Lead = ""  # the tool whose call is due; in the tool mode `code`, the reply must be one
    paths: tuple[str, ...] = ()  # the files among which a reply that is led to write must choose
    explains: bool = False  # the user asks how a thing is done, so code in the text is only an example
    attempt: int = 0  # how many tries have failed; each should differ from those before it
