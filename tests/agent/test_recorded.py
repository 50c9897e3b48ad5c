"""Replays of replies that SmolLM3-3B really gave. The tools run; no model does, so this is no score."""

import shutil
from pathlib import Path

import pandas as pd
from support.needs import need_module

from codegem_jupyter import Agent
from codegem_jupyter.agent.prompt import Host
from codegem_jupyter.bench.task import PACKAGED, load_task

RECORDED = Path(__file__).with_name("recorded")
PLOT = "What is the mean of units for each region in @df? Plot it as a bar chart."


class Kernel:
    def __init__(self, extra=0):
        regions = list(enumerate(["North", "South", "West"]))
        rows = [
            (name, (month * 7 + n * 13) % 23 + 5 * n + extra) for month in range(1, 13) for n, name in regions
        ]
        self.df = pd.DataFrame(rows, columns=["region", "units"])

    def variables(self):
        return {"df": self.df}

    def recent_cells(self):
        return []

    history = recent_cells


def replay(name, prompt, kernel=None):
    with Agent(f"replay/{RECORDED}/smollm3-{name}.json", mode="auto", host=Host(kernel)) as agent:
        return agent.run(prompt)


def test_a_question_gets_computed_figures_and_a_plot(project):
    need_module("matplotlib", "lab")
    turn = replay("plot", PLOT, Kernel())
    assert turn.scripted
    assert "15.6 for South, and 22.1 for West" in turn.text
    assert len(turn.record.calls[0].result.images) == 1


def test_the_same_answer_on_other_data_is_no_finding(project):
    need_module("matplotlib", "lab")
    assert "[not computed] for South" in replay("plot", PLOT, Kernel(extra=100)).text


def test_the_sample_project_is_repaired_and_checked(project):
    task = load_task(PACKAGED / "repair")
    shutil.copytree(PACKAGED / "repair" / "project", project, dirs_exist_ok=True)
    turn = replay("repair", task.prompts[0])
    assert (turn.calls.failed[0], turn.check) == (True, "`python -m unittest` passes")
