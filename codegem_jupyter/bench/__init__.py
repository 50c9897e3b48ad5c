"""Coding tasks, and a runner that scores models on them."""

from collections.abc import Iterable
from concurrent.futures import Executor
from os import PathLike
from typing import TYPE_CHECKING

from codegem_jupyter.bench.scores import Run, Score, scores
from codegem_jupyter.errors import CodeGemError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["run", "summary"]


def run(
    models: str | Iterable[str] | None = None,
    tasks: str | PathLike[str] | Iterable[str | PathLike[str]] | None = None,
    repeats: int = 1,
    executor: Executor | None = None,
    *,
    seconds: float = 600,
    results: str | PathLike[str] | None = None,
    **settings: object,
) -> "pd.DataFrame":
    """Have each model try each task `repeats` times, and return one row a run.

    The model `scripted` plays each task's reference solution. A task is a packaged one's name, or a folder
    of your own; the default is all packaged ones. Runs go one by one, unless there is an `executor`, and
    each has `seconds` to finish. They are added to the file `results` as they end, and those that it holds
    already are not run again. Other keywords are settings.

    Models run commands without asking, in a temporary copy of the task and in the sandbox where there is one.
    """
    from codegem_jupyter.agent.background import run_blocking
    from codegem_jupyter.bench.plan import plan
    from codegem_jupyter.bench.runner import ProgressBar, run_all

    trials = plan(models, tasks, repeats, seconds, settings)
    with ProgressBar(len(trials)) as bar:
        runs = run_blocking(lambda user: run_all(trials, user, executor, results), bar)
    numbers = ("seconds", "cost", "invented", "false_claims", "uncached")
    return _frame(Run, runs).astype(dict.fromkeys(numbers, float))


def summary(runs: "pd.DataFrame") -> "pd.DataFrame":
    """One row a model: its pass rate with a 95% Wilson interval, and what a run took on average."""
    if missing := [name for name in Run._fields if name not in getattr(runs, "columns", ())]:
        raise CodeGemError(f"summary takes what `bench.run` returns, and this has no column {missing[0]}.")
    rows = runs[list(Run._fields)].astype(object)
    known = rows.where(rows.notna(), None).itertuples(index=False)
    numbers = ("pass_rate", "low", "high", "seconds", "steps", "tokens", "cost")
    return _frame(Score, scores(Run(*row) for row in known)).astype(dict.fromkeys(numbers, float))


def _frame(kind: type[Run | Score], rows: list[Run] | list[Score]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=list(kind._fields))
