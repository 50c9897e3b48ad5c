"""One run: a fresh copy of the task, a new process for each prompt, and then the judge."""

import asyncio
import os
import pickle
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from codegem_jupyter.agent.review.claims import says_it_works
from codegem_jupyter.bench.judge import judge
from codegem_jupyter.bench.plan import Trial
from codegem_jupyter.bench.scores import SCRIPTED, Run
from codegem_jupyter.bench.task import KERNEL, SOLUTION, Task, write_files
from codegem_jupyter.bench.worker import SECONDS_TO_START, Assignment, Effort
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.folders import data_folder
from codegem_jupyter.processes.process import Process
from codegem_jupyter.processes.sandbox.selfcheck import availability
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import one_line

SECONDS_TO_END = 30
_WORKER = "from codegem_jupyter.bench.worker import main; main()"


@contextmanager
def fresh_copy(task: Task) -> Iterator[Path]:
    """The task's project, in a temporary folder that has room beside it."""
    with tempfile.TemporaryDirectory(prefix="codegem-", ignore_cleanup_errors=True) as scratch:
        yield write_files(task.project, Path(scratch).resolve() / "project")


def solution_model(task: Task, project: Path) -> str:
    """The model that plays the task's reference solution."""
    (recording := project.with_name(SOLUTION)).write_bytes(task.files[SOLUTION].data)
    return f"replay/{recording}"


def attempt_and_wait(trial: Trial) -> Run:
    """What an executor is given to run."""
    return asyncio.run(attempt(trial))


async def attempt(trial: Trial) -> Run:
    try:
        with fresh_copy(trial.task) as project:
            effort = await _work(trial, project)
            if effort.is_void:
                return trial.void(effort.error)
            fault = effort.error or (await judge(trial.task, project, effort.answer)).fault
    except (CodeGemError, OSError) as error:
        return trial.void(str(error))
    spent = (round(effort.seconds, 3), effort.steps, effort.tokens, effort.cost)
    is_boast = bool(fault and trial.task.test_modules) and says_it_works(effort.answer)
    false_claims = effort.false_claims or int(is_boast)
    seen = (effort.invented, false_claims, effort.uncached, effort.transcript.replace(str(project), "."))
    return Run(trial.model, trial.task.name, trial.repeat, not fault, *spent, fault, *seen)


async def _work(trial: Trial, project: Path) -> Effort:
    task, settings, total = trial.task, trial.settings, Effort()
    if trial.model == SCRIPTED:
        settings = replace(settings, model=solution_model(task, project))
        if (back_end := availability(project).back_end) and back_end.limits:
            settings = replace(settings, mode="auto")  # a solution's commands may have to write
    environment = _environment(settings, project.with_name("home"))
    kernel = task.files[KERNEL].data if KERNEL in task.files else None
    for number, prompt in enumerate(task.prompts):
        if number and task.reset_between_prompts:
            shutil.rmtree(project)
            write_files(task.project, project)
        assignment = Assignment(prompt, project, settings, kernel, trial.seconds, total)
        total = await _in_new_process(assignment, environment)
        if total.error:
            break
    return total


def _environment(settings: Settings, home: Path) -> dict[str, str]:
    """A data folder that lasts for one run, and shares only downloaded models with the user's."""
    home.mkdir()
    if settings.provider == "embedded":
        from codegem_jupyter.models.local.embedded import EmbeddedModel

        if (model := EmbeddedModel(settings.model.partition("/")[2], settings)).needs_download:
            raise CodeGemError(f"The model is not here yet. Get it with: codegem download {model.name}")
        (home / "models").symlink_to(data_folder() / "models")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CODEGEM_")}
    return inherited | {"CODEGEM_HOME": str(home), "MPLBACKEND": "agg"}


async def _in_new_process(assignment: Assignment, environment: dict[str, str]) -> Effort:
    with tempfile.TemporaryFile() as letter:  # it carries the order there, and the effort back
        pickle.dump(assignment, letter)
        letter.seek(0)
        output: deque[bytes] = deque(maxlen=4)
        command = [sys.executable, "-P", "-c", _WORKER]
        process = Process(command, assignment.project.parent, environment, stdin=letter.fileno())
        ending = await process.finish(SECONDS_TO_START + assignment.seconds + SECONDS_TO_END, output.append)
        if ending.code != 0:
            last_words = b"".join(output).decode(errors="replace").strip().rpartition("\n")[2]
            cause = "it hung" if ending.code is None else last_words or f"exit code {ending.code}"
            raise CodeGemError(f"The run's process failed: {one_line(cause, 200)}")
        letter.seek(0)
        effort: Effort = pickle.load(letter)
    return effort
