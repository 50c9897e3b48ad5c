"""What a run yields, and what a model's runs add up to."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

SCRIPTED = "scripted"  # stands for a model, and plays the task's reference solution
NO_SCORE = "Scripted replay, not a model's score."
Z_95 = 1.959964


class Run(NamedTuple):
    model: str
    task: str
    repeat: int
    passed: bool = False
    seconds: float | None = None  # None: the run is void
    steps: int = 0
    tokens: int = 0
    cost: float | None = None  # US dollars; None where the price is unknown
    error: str = ""
    # None in results of version 1.
    invented: int | None = None  # figures in the answers that no result has
    false_claims: int | None = None
    uncached: int | None = None  # tokens of the first request that the server had to read
    transcript: str = ""

    @property
    def is_void(self) -> bool:
        """It says nothing of the model, because something else failed: its server, say."""
        return self.seconds is None


class Score(NamedTuple):
    model: str
    runs: int
    passed: int
    pass_rate: float | None
    low: float | None
    high: float | None
    seconds: float | None
    steps: float | None
    tokens: float | None
    cost: float | None
    invented: int | None
    false_claims: int | None
    note: str


def scores(runs: Iterable[Run]) -> list[Score]:
    by_model: dict[str, list[Run]] = {}
    for run in runs:
        by_model.setdefault(run.model, []).append(run)
    return [_score(model, own) for model, own in by_model.items()]


def wilson(passed: int, runs: int) -> tuple[float, float]:
    """The 95% interval of a pass rate. Unlike the normal one, it holds for few runs, and at 0 and 1."""
    centre = passed + Z_95**2 / 2
    spread = Z_95 * math.sqrt(passed * (runs - passed) / runs + Z_95**2 / 4)
    low, high = ((centre + way * spread) / (runs + Z_95**2) for way in (-1, 1))
    return low if passed else 0.0, high if passed < runs else 1.0


def _score(model: str, runs: Sequence[Run]) -> Score:
    valid, void = [run for run in runs if not run.is_void], [run for run in runs if run.is_void]
    passed = sum(run.passed for run in valid)
    is_scripted = model == SCRIPTED or model.startswith("replay/")
    notes = [NO_SCORE] if is_scripted else []
    if void:
        notes.append(f"Left out {len(void)} of {len(runs)} as void: {void[0].error}")
    is_rated = bool(valid) and not is_scripted
    low, high = wilson(passed, len(valid)) if is_rated else (None, None)
    return Score(
        model,
        runs=len(valid),
        passed=passed,
        pass_rate=passed / len(valid) if is_rated else None,
        low=low,
        high=high,
        seconds=_mean([run.seconds for run in valid]),
        steps=_mean([run.steps for run in valid]),
        tokens=_mean([run.tokens for run in valid]),
        cost=_mean([run.cost for run in valid]),
        invented=_total([run.invented for run in valid]),
        false_claims=_total([run.false_claims for run in valid]),
        note=" ".join(notes),
    )


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else int(sum(filter(None, counts)))


def _mean(values: Sequence[float | None]) -> float | None:
    return sum(filter(None, values)) / len(values) if values and None not in values else None
