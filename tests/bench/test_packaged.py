from pathlib import Path

import pytest

from codegem_jupyter.bench.attempt import attempt, fresh_copy
from codegem_jupyter.bench.judge import judge
from codegem_jupyter.bench.plan import plan
from codegem_jupyter.bench.task import packaged_names


@pytest.mark.parametrize("name", packaged_names())
async def test_a_task_fails_untouched_and_passes_with_its_solution(name):
    [trial] = plan("scripted", name, 1, 120, {})
    with fresh_copy(trial.task) as project:
        assert not (await judge(trial.task, project)).passed
    run = await attempt(trial)
    assert (run.passed, run.error) == (True, "")


def test_the_manual_lists_every_task():
    manual = (Path(__file__).parents[2] / "docs" / "bench.md").read_text("utf-8")
    assert len(packaged_names()) >= 12
    assert [name for name in packaged_names() if f"| `{name}` |" not in manual] == []
