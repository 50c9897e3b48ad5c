"""What the agent needs from any model."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from codegem_jupyter.events import Event
from codegem_jupyter.messages import Request
from codegem_jupyter.settings import ToolMode


@dataclass(frozen=True)
class Capabilities:
    context: int  # tokens for the prompt and the reply together
    output: int  # of those, the most that a reply may take
    tool_mode: ToolMode = "native"
    thinking: bool = False
    vision: bool = False
    small: bool = False  # it does better with a short prompt and a fresh try than with a long exchange


class Model(Protocol):
    name: str  # provider/name
    scripted: bool
    capabilities: Capabilities  # known once `start` has finished

    def start(self) -> AsyncGenerator[Event, None]:
        """Download, launch and discover as needed. Called before every turn; quick after the first."""

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Yield deltas, retries and notices, and last one `Replied`; or raise `ModelError`."""

    async def aclose(self) -> None: ...


@runtime_checkable
class Primable(Protocol):
    def prime(self, request: Request) -> AsyncGenerator[Event, None]:
        """Read the instructions and tools ahead of the first prompt. Quick if that has been done."""
