"""From what the user asks for to a list of trials, with every mistake found before the first one runs."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from codegem_jupyter.bench.scores import SCRIPTED, Run
from codegem_jupyter.bench.task import SOLUTION, Task, find_tasks, packaged_names
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.models.providers import PROVIDERS, find_provider
from codegem_jupyter.settings import Settings

MOST_RUNS = 100_000
# Nobody approves calls here, so tools that act on the user's accounts are left out unless asked for.
UNATTENDED: Mapping[str, object] = {"mode": "sandbox", "toolsets": (), "mcp_servers": {}}
# Saved runs are reused only if these are as they were.
_DECISIVE = ("context", "thinking", "tool_mode", "max_steps", "instructions", "share_values", "toolsets")


@dataclass(frozen=True)
class Trial:
    """One run to be made. It holds all that it needs, so that it can travel to another machine."""

    model: str  # as typed
    task: Task
    repeat: int
    seconds: float
    settings: Settings
    conditions: str  # a digest of all else that bears on the result
    # Dask would answer a call that it has seen before from memory.
    nonce: bytes = field(default_factory=lambda: os.urandom(8))

    @property
    def key(self) -> tuple[str, str, int, str]:
        return self.model, self.task.name, self.repeat, self.conditions

    def void(self, error: str) -> Run:
        return Run(self.model, self.task.name, self.repeat, error=error)


def plan(
    models: str | Iterable[str] | None,
    tasks: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None,
    repeats: int,
    seconds: float,
    overrides: Mapping[str, object],
) -> list[Trial]:
    """Model by model, since a local server holds one at a time."""
    if not isinstance(repeats, Integral) or repeats < 1:
        raise CodeGemError(f"repeats takes a whole number of at least 1, not {repeats!r}.")
    if not isinstance(seconds, Real) or not 0 < seconds < float("inf"):
        raise CodeGemError(f"seconds takes a number above 0, not {seconds!r}.")
    by_model = _settings_by_model(models, overrides)
    chosen = _chosen_tasks(tasks, need_solutions=SCRIPTED in by_model)
    if (count := len(by_model) * len(chosen) * repeats) > MOST_RUNS:
        raise CodeGemError(f"That makes {count:,} runs, and {MOST_RUNS:,} is the most. Ask for fewer.")
    trials = []
    for model, settings in by_model.items():
        conditions = [(task, _conditions(task, seconds, settings)) for task in chosen]
        for repeat in range(1, repeats + 1):
            trials += [Trial(model, task, repeat, seconds, settings, digest) for task, digest in conditions]
    return trials


def _settings_by_model(
    models: str | Iterable[str] | None, overrides: Mapping[str, object]
) -> dict[str, Settings]:
    if overrides.get("mode", "auto") not in ("sandbox", "auto"):
        raise CodeGemError(
            "Nobody approves calls in a bench, so its mode is sandbox or auto. Leave mode out."
        )
    usual = Settings.load(UNATTENDED, overrides)
    names = _listed(usual.model if models is None else models)
    if not names or not all(name and isinstance(name, str) for name in names):
        raise CodeGemError(
            f"Name the models to try. `{SCRIPTED}` plays the reference solutions, and needs none."
        )
    # An address that comes with no model of its own is meant for these.
    address = None if "model" in overrides else overrides.get("base_url")
    by_model = {name: usual.updated({"model": name, "base_url": address}) for name in names}
    if len({each.provider for each in by_model.values() if each.base_url} & set(PROVIDERS)) > 1:
        raise CodeGemError(
            "One base_url cannot serve several providers. Give each its own variable, such as LLAMACPP_HOST."
        )
    return {name: replace(settings, model=_portable(name)) for name, settings in by_model.items()}


def _portable(model: str) -> str:
    """A name that means the same from any working directory."""
    provider, _, name = model.partition("/")
    if provider in ("replay", "embedded"):
        file = Path(name).expanduser()
        return f"{provider}/{file.absolute()}" if file.is_file() else model
    if model != SCRIPTED:
        find_provider(provider)
    return model


def _chosen_tasks(wanted: object, *, need_solutions: bool) -> list[Task]:
    names = packaged_names() if wanted is None else _listed(wanted)
    tasks = [task for name in names for task in find_tasks(str(name))]
    if not tasks:
        raise CodeGemError("The list of tasks is empty. Name some, or leave it out for all packaged ones.")
    if twice := [name for name, count in Counter(task.name for task in tasks).items() if count > 1]:
        raise CodeGemError(f"Two tasks are named {twice[0]}. Leave one out, or rename its folder.")
    if need_solutions and (lacking := [task.name for task in tasks if SOLUTION not in task.files]):
        raise CodeGemError(f"The task {lacking[0]} has no {SOLUTION} to play. `record FILE` makes one.")
    return tasks


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _conditions(task: Task, seconds: float, settings: Settings) -> str:
    facts = [task.digest, float(seconds), *(getattr(settings, name) for name in _DECISIVE)]
    drawn = ((name, getattr(settings, name)) for name in ("temperature", "top_p", "seed"))
    sampling = [(name, value) for name, value in drawn if value is not None]
    return hashlib.sha256(repr([*facts, sorted(settings.mcp_servers), *sampling]).encode()).hexdigest()[:16]
