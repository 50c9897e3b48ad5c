"""The first thing that a new user runs: the `repair` task, from its failing test to the judge's verdict."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.approvals import DENY
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.user import Question, User
from codegem_jupyter.bench.attempt import fresh_copy, solution_model
from codegem_jupyter.bench.judge import judge
from codegem_jupyter.bench.plan import UNATTENDED
from codegem_jupyter.bench.scores import SCRIPTED
from codegem_jupyter.bench.task import PACKAGED, Task, load_task
from codegem_jupyter.bench.worker import is_outage, unattended
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Event, Notice, Progress, TurnStarted
from codegem_jupyter.folders import state_folder
from codegem_jupyter.models.local.weights import REFERENCE, WEIGHTS
from codegem_jupyter.models.providers import PROVIDERS
from codegem_jupyter.models.setup.choice import first_available
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import counted

MOST_STEPS = 25


class NoModelError(CodeGemError):
    """The model was not to be had."""


async def demo(pool: AgentPool, user: User, *, model: str | None = None) -> str:
    task = load_task(PACKAGED / "repair")
    settings = pool.settings(model=model, max_steps=MOST_STEPS, **UNATTENDED)
    settings = settings.updated({"model": await first_available(settings, pool.root)})
    user.show(Notice(f"Demo, on a temporary copy of a sample shop.\nPrompt: {task.prompts[0]}"))
    candidates = [] if settings.model == SCRIPTED else [settings.model, f"embedded/{REFERENCE}"]
    for name in dict.fromkeys(candidates):
        settings = settings.updated({"model": name})
        user.show(Notice(f"Using {_described(settings)}. Its commands run without asking."))
        try:
            return await _repair(task, settings, user)
        except NoModelError as error:
            if model:
                raise
            user.show(Notice(str(error)))
    if candidates:
        user.show(Notice("With no model, a recording plays. The tools and tests are real."))
    verdict = await _repair(task, replace(settings, model=SCRIPTED), user)
    return f"{verdict}\nThat was a scripted replay. `doctor` tells you how to get a model."


def _described(settings: Settings) -> str:
    weights = WEIGHTS.get(settings.model.removeprefix("embedded/"))
    if weights and not weights.path.exists():
        return f"{settings.model}, after a download of {weights.gigabytes} (`--model scripted` needs none)"
    if (provider := PROVIDERS.get(settings.provider)) and provider.hosted:
        return f"{settings.model}, which sends the sample off this machine, on your account"
    return settings.model


async def _repair(task: Task, settings: Settings, user: User) -> str:
    with fresh_copy(task) as project:
        audience = _Audience(user, is_scripted=settings.model == SCRIPTED)
        if audience.is_scripted:
            settings = replace(settings, model=solution_model(task, project))
        await _take_turn(task.prompts[0], project, settings, audience)
        user.show(Progress("Judging by the original tests"))
        verdict = await judge(task, project)
    if not verdict.passed:
        raise CodeGemError(f"✗ Not repaired: {verdict.fault}\nTry again, or name a larger --model.")
    return f"✓ Repaired: the judge ran {counted(verdict.tests, 'reference test')}, and all of them pass."


async def _take_turn(prompt: str, project: Path, settings: Settings, audience: "_Audience") -> None:
    agent = Agent(root=project)
    try:
        await agent.take_turn(Prompt(prompt), audience, unattended(settings, project))
    except CodeGemError as error:
        if is_outage(error, has_started=audience.has_started):
            raise NoModelError(str(error)) from None
        audience.show(Notice(str(error)))  # what the model got done is judged all the same
    finally:
        await agent.release()
        shutil.rmtree(state_folder(project), ignore_errors=True)


@dataclass
class _Audience(User):
    """Sees the recording under its name, and not under a temporary path."""

    user: User
    is_scripted: bool
    has_started: bool = False

    def show(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self.has_started = True
            event = replace(event, model=SCRIPTED) if self.is_scripted else event
        self.user.show(event)

    async def ask(self, question: Question) -> str:
        return DENY
