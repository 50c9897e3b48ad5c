"""What the agent needs from any model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from codegem_jupyter.events import Emit
from codegem_jupyter.messages import Reply, Request
from codegem_jupyter.settings import ToolMode


@dataclass(frozen=True)
class Capabilities:
    context: int  # tokens for the prompt and the reply together
    output: int  # of those, the most that a reply may take
    tool_mode: ToolMode = "native"
    thinking: bool = False
    vision: bool = False
    small: bool = False  # it does better with a short prompt and a fresh try than with a long exchange


class Model(ABC):
    name: str  # provider/name
    capabilities: Capabilities  # known once `start` has finished
    scripted = False

    @abstractmethod
    async def start(self, emit: Emit) -> None:
        """Download, launch and discover as needed. Called before every turn; quick after the first."""

    async def prime(self, request: Request, emit: Emit) -> None:  # noqa: B027
        """Read the instructions and tools ahead of the first prompt, where that saves time."""

    @abstractmethod
    async def complete(self, request: Request, emit: Emit) -> Reply:
        """The next reply, or `ModelError`. Its deltas, retries and notices are emitted meanwhile."""

    async def aclose(self) -> None:  # noqa: B027
        """Let go of servers and connections. `start` takes them up again."""
