"""What the agent needs from any model."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Protocol

from codegem_jupyter.events import Event
from codegem_jupyter.messages import Request


@dataclass(frozen=True)
class Capabilities:
    context: int  # tokens for the prompt and the reply together
    output: int  # of those, the most that a reply may take
    tools: bool = True
    thinking: bool = False
    vision: bool = False


class Model(Protocol):
    name: str  # provider/name
    scripted: bool
    capabilities: Capabilities  # known once `start` has finished

    def start(self) -> AsyncGenerator[Event, None]:
        """Download, launch and discover as needed. Called before every turn; quick after the first."""

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Yield deltas, retries and notices, and last one `Replied`; or raise `ModelError`."""

    async def aclose(self) -> None: ...
