"""Running trials, one by one or on an executor, and saving each as it ends."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Self

from codegem_jupyter.agent.user import Console, User
from codegem_jupyter.bench.attempt import attempt, attempt_and_wait, fresh_copy
from codegem_jupyter.bench.judge import judge
from codegem_jupyter.bench.ledger import Ledger
from codegem_jupyter.bench.plan import Trial
from codegem_jupyter.bench.scores import Run
from codegem_jupyter.bench.task import Task
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Event, Progress

Finished = Callable[[Trial, Run], None]


async def run_all(
    trials: Sequence[Trial],
    user: User,
    executor: Executor | None = None,
    results: str | os.PathLike[str] | None = None,
) -> list[Run]:
    """The runs, in the order of `trials`."""
    if executor is not None and not isinstance(executor, Executor):
        raise CodeGemError("executor takes a concurrent.futures.Executor; with Dask, client.get_executor().")
    ledger = None if results is None else Ledger(results)
    runs = {trial.key: run for trial in trials if ledger and (run := ledger.find(trial))}
    pending = [trial for trial in trials if trial.key not in runs]

    def finished(trial: Trial, run: Run) -> None:
        runs[trial.key] = run
        if ledger and not run.is_void:  # a void one is tried again next time
            ledger.add(trial, run)
        user.show(Progress("Running tasks", len(runs), len(trials)))

    user.show(Progress("Running tasks", len(runs), len(trials)))
    for task in {trial.task.name: trial.task for trial in pending if not trial.task.is_packaged}.values():
        await _refuse_if_solved(task)
    if executor:
        await _on_executor(executor, pending, finished)
    else:
        for trial in pending:
            finished(trial, await attempt(trial))
    return [runs[trial.key] for trial in trials]


async def _refuse_if_solved(task: Task) -> None:
    with fresh_copy(task) as project:
        if (await judge(task, project)).passed:
            raise CodeGemError(f"The task {task.name} passes untouched. Give it a test that fails at first.")


async def _on_executor(executor: Executor, trials: Sequence[Trial], finished: Finished) -> None:
    async def run(trial: Trial) -> None:
        try:
            outcome = await asyncio.wrap_future(executor.submit(attempt_and_wait, trial))
        except Exception as error:  # noqa: BLE001  # each executor has errors of its own for a lost worker
            outcome = trial.void(f"The executor failed: {type(error).__name__}: {error}")
        finished(trial, outcome)

    waiting = [asyncio.create_task(run(trial)) for trial in trials]
    try:
        await asyncio.gather(*waiting)
    finally:
        for each in waiting:
            each.cancel()


class ProgressBar(Console):
    def __init__(self, total: int) -> None:
        from tqdm.auto import tqdm

        self._bar = tqdm(total=total, unit="run", leave=False)

    def show(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._bar.update(event.done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()
