import io
import subprocess
import sys

import pandas as pd
import pytest

from codegem_jupyter import CodeGemError, bench
from codegem_jupyter.bench.scores import Run, wilson


# As given by scipy.stats.binomtest(passed, runs).proportion_ci(method="wilson").
@pytest.mark.parametrize(
    ("passed", "runs", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (20, 20, (0.8389, 1))],
)
def test_the_interval_is_wilsons(passed, runs, interval):
    assert wilson(passed, runs) == pytest.approx(interval, abs=5e-5)


@pytest.fixture
def runs():
    return pd.DataFrame(
        [
            Run("gemini/a", "x", 1, True, 2, 3, 100, 0.01),
            Run("gemini/a", "y", 1, False, 4, 5, 300, 0.03, "wrong"),
            Run("gemini/a", "z", 1, error="The server is down."),
            Run("vllm/b", "x", 1, error="The server is down."),
            Run("scripted", "x", 1, True, 1, 2),
            Run("replay/mine.json", "x", 1, True, 1, 2),
        ]
    )


def test_a_summary_averages_the_runs_that_are_not_void(runs):
    summary = bench.summary(runs).set_index("model")
    assert list(summary.loc["gemini/a", :"cost"]) == pytest.approx(
        [2, 1, 0.5, 0.0945, 0.9055, 3, 4, 200, 0.02], abs=1e-4
    )
    assert summary.loc["gemini/a", "note"] == "Left out 1 of 3 as void: The server is down."
    assert summary.loc["vllm/b", "pass_rate":"cost"].isna().all()


def test_a_recording_gets_no_score(runs):
    scripted = bench.summary(runs).set_index("model").loc[["scripted", "replay/mine.json"]]
    assert scripted[["pass_rate", "low", "high", "cost"]].isna().all(axis=None)
    assert set(scripted["note"]) == {"Scripted replay, not a model's score."}


def test_runs_that_went_through_csv_give_the_same_summary(runs):
    assert bench.summary(pd.read_csv(io.StringIO(runs.to_csv()))).equals(bench.summary(runs))
    assert bench.summary(runs[:0]).empty


def test_another_table_is_refused(runs):
    with pytest.raises(CodeGemError, match="no column task"):
        bench.summary(bench.summary(runs))


def test_importing_the_bench_is_light():
    code = (
        "import sys, codegem_jupyter.bench; print({'pandas', 'httpx', 'tqdm', 'asyncio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
