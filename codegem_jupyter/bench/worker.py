"""The process in which an agent works on one prompt of a task."""

import asyncio
import os
import pickle
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.host import Host, Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import Question
from codegem_jupyter.bench.task import KERNEL
from codegem_jupyter.errors import CodeGemError, ContextOverflowError, ModelError
from codegem_jupyter.events import Event, TurnStarted
from codegem_jupyter.models.failures import BadReplyError
from codegem_jupyter.settings import Settings

SECONDS_TO_START = 600  # for the model to load, which the time limit does not count


@dataclass(frozen=True)
class Effort:
    """What a run has taken so far."""

    seconds: float = 0
    steps: int = 0
    tokens: int = 0
    cost: float | None = 0
    error: str = ""
    is_void: bool = False

    def plus(self, turn: Turn) -> "Effort":
        cost = turn.cost
        return Effort(
            self.seconds + turn.seconds,
            self.steps + len(turn.replies),
            self.tokens + turn.usage.total,
            None if cost is None or self.cost is None else self.cost + cost,
        )


@dataclass(frozen=True)
class Order:
    prompt: str
    project: Path
    settings: Settings
    kernel: bytes | None  # code that makes the variables which the agent finds in its kernel
    seconds: float  # for all prompts of the run
    so_far: Effort


def is_outage(error: CodeGemError, *, has_started: bool) -> bool:
    """Whether the model was not to be had, as opposed to doing badly."""
    is_its_doing = not isinstance(error, ModelError) or isinstance(
        error, BadReplyError | ContextOverflowError
    )
    return not (has_started and is_its_doing)


def main() -> None:
    """Standard input is a file that holds the order, and gets the effort in its place."""
    with os.fdopen(os.dup(0), "r+b") as letter:
        effort = asyncio.run(_carry_out(pickle.load(letter)))
        letter.seek(0)
        pickle.dump(effort, letter)


async def _carry_out(order: Order) -> Effort:
    agent = Agent(root=order.project, session="bench", host=Host(_kernel(order)))
    agent.settings = order.settings
    clock = _Clock(asyncio.timeout(SECONDS_TO_START), order.seconds - order.so_far.seconds)
    try:
        async with clock.timeout:
            return order.so_far.plus(await agent.take_turn(Prompt(order.prompt), clock))
    except TimeoutError:
        error = CodeGemError(
            f"Not done within {order.seconds:g} s."
            if clock.has_started
            else "The model took too long to load."
        )
    except CodeGemError as failure:
        error = failure
    finally:
        await agent.release()
    if is_outage(error, has_started=clock.has_started):
        return Effort(error=str(error), is_void=True)
    return replace(order.so_far.plus(agent.turns[-1]), error=str(error))


@dataclass
class _Clock:
    """A user who answers nothing, and starts the time limit when the turn starts."""

    timeout: asyncio.Timeout
    seconds: float
    has_started: bool = False

    def show(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self.has_started = True
            self.timeout.reschedule(asyncio.get_running_loop().time() + self.seconds)

    async def ask(self, question: Question) -> None:
        return None


@dataclass
class _Kernel:
    names: dict[str, object] = field(default_factory=lambda: {"__name__": "__main__"})

    def variables(self) -> dict[str, object]:
        return {name: value for name, value in self.names.items() if not name.startswith("_")}

    def recent_cells(self) -> list[str]:
        return []


def _kernel(order: Order) -> _Kernel | None:
    if order.kernel is None:
        return None
    kernel = _Kernel()
    with chdir(order.project):
        exec(compile(order.kernel, KERNEL, "exec"), kernel.names)
    return kernel
