"""Scoring models on the coding tasks."""

from collections.abc import Sequence

from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.user import User
from codegem_jupyter.bench.plan import UNATTENDED, plan
from codegem_jupyter.bench.runner import run_all
from codegem_jupyter.bench.scores import Run, Score, scores
from codegem_jupyter.commands.parsing import whole_number
from codegem_jupyter.commands.results import Table
from codegem_jupyter.text import counted


async def bench(
    pool: AgentPool,
    user: User,
    *,
    model: Sequence[str] | None = None,
    task: Sequence[str] | None = None,
    repeats: str = "1",
    seconds: str = "600",
    results: str | None = None,
) -> Table:
    numbers = whole_number("--repeats", repeats), whole_number("--seconds", seconds)
    trials = plan(model, task, *numbers, {**pool.config, **UNATTENDED})
    runs = await run_all(trials, user, results=results)
    return Table(Run._fields, runs, "\n".join(map(_in_words, scores(runs))))


def _in_words(score: Score) -> str:
    facts = f"{score.model}: {score.passed} of {counted(score.runs, 'run')} passed"
    if score.pass_rate is not None:
        facts += f", {score.pass_rate:.0%} (95% interval {score.low:.0%} to {score.high:.0%})"
        facts += f". A run took {score.seconds:.1f} s, {score.steps:.1f} steps and {score.tokens:,.0f} tokens"
        facts += f", for ${score.cost:.4f}" if score.cost else ""
        if score.invented is not None:
            facts += f". Invented figures: {score.invented}; false claims: {score.false_claims}"
    return f"{facts}. {score.note}".strip()
