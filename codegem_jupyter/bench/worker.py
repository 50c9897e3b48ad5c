"""The process in which an agent works on one prompt of a task."""

import asyncio
import os
import pickle
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.approvals import DENY, in_force
from codegem_jupyter.agent.prompt import Host, Prompt
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.bench.task import KERNEL
from codegem_jupyter.bench.transcript import made_up, transcript
from codegem_jupyter.errors import CodeGemError, ContextOverflowError, ModelError
from codegem_jupyter.events import Event, TurnStarted
from codegem_jupyter.models.errors import BadReplyError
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
    invented: int = 0
    false_claims: int = 0
    uncached: int | None = None
    transcript: str = ""
    answer: str = ""  # the last

    def plus(self, turn: Turn) -> "Effort":
        cost, (invented, false_claims) = turn.cost, made_up(turn)
        first = [reply.usage.prompt - reply.usage.cached for reply in turn.replies[:1]]
        return Effort(
            self.seconds + turn.seconds,
            self.steps + len(turn.replies),
            self.tokens + turn.usage.total,
            None if cost is None or self.cost is None else self.cost + cost,
            invented=self.invented + invented,
            false_claims=self.false_claims + false_claims,
            uncached=self.uncached or next(iter(first), None),
            transcript=self.transcript + transcript(turn),
            answer=turn.text,
        )


@dataclass(frozen=True)
class Assignment:
    prompt: str
    project: Path
    settings: Settings
    kernel: bytes | None  # code that makes the variables which the agent finds in its kernel
    seconds: float  # for all prompts of the run
    so_far: Effort


def is_outage(error: CodeGemError, *, has_started: bool) -> bool:
    """Whether the model was not to be had, as opposed to doing badly."""
    if not has_started:
        return True
    return isinstance(error, ModelError) and not isinstance(error, BadReplyError | ContextOverflowError)


def unattended(settings: Settings, project: Path) -> Settings:
    """Where there is no sandbox, commands still run unasked."""
    return settings if in_force(settings.mode, project)[0] == "sandbox" else replace(settings, mode="auto")


def main() -> None:
    """Standard input is a file that holds the assignment, and gets the effort in its place."""
    with os.fdopen(os.dup(0), "r+b") as letter:
        effort = asyncio.run(_carry_out(pickle.load(letter)))
        letter.seek(0)
        pickle.dump(effort, letter)


async def _carry_out(assignment: Assignment) -> Effort:
    kernel = _Kernel(assignment.kernel, assignment.project) if assignment.kernel else None
    agent = Agent(root=assignment.project, session="bench", host=Host(kernel))
    clock = _Clock(asyncio.timeout(SECONDS_TO_START), assignment.seconds - assignment.so_far.seconds)
    try:
        async with clock.timeout:
            turn = await agent.take_turn(
                Prompt(assignment.prompt), clock, unattended(assignment.settings, agent.root)
            )
            return assignment.so_far.plus(turn)
    except TimeoutError:
        late = (
            f"Not done within {assignment.seconds:g} s." if clock.has_started else "The model did not load."
        )
        error = CodeGemError(late)
    except CodeGemError as failure:
        error = failure
    finally:
        await agent.release()
    if is_outage(error, has_started=clock.has_started):
        return Effort(error=str(error), is_void=True)
    return replace(assignment.so_far.plus(agent.turns[-1]), error=str(error))


@dataclass
class _Clock(User):
    """A user who denies every request, and starts the time limit when the turn starts."""

    timeout: asyncio.Timeout
    seconds: float
    has_started: bool = False

    def show(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self.has_started = True
            self.timeout.reschedule(asyncio.get_running_loop().time() + self.seconds)

    async def ask(self, question: Question) -> str:
        return DENY


class _Kernel:
    """Stands in for a notebook's kernel in which `code` has run."""

    def __init__(self, code: bytes, project: Path) -> None:
        self._names: dict[str, object] = {"__name__": "__main__"}
        self._source = code.decode(errors="replace")
        with chdir(project):
            exec(compile(code, KERNEL, "exec"), self._names)

    def variables(self) -> dict[str, object]:
        return {name: value for name, value in self._names.items() if not name.startswith("_")}

    def history(self) -> list[str]:
        return [self._source]

    def recent_cells(self) -> list[str]:
        return []
