import random

import pytest

from codegem_jupyter import CodeGemError
from codegem_jupyter.bench.ledger import Ledger
from codegem_jupyter.bench.plan import plan
from codegem_jupyter.bench.scores import Run

STORED = (
    '{"version": 1, "model": "ollama/gemma4:e4b", "task": "double", "repeat": 1, "passed": true, '
    '"seconds": 8.5, "steps": 4, "tokens": 5120, "cost": 0.0, "error": "", "conditions": "%s"}\n'
)


@pytest.fixture
def trials(own_task):
    return plan("ollama/gemma4:e4b", own_task, 3, 60, {})


def run_of(trial):
    return Run(trial.model, "double", trial.repeat, True, 8.5, 4, 5120, 0.0)


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), str.strip])
def test_a_stored_file_is_read_and_added_to(tmp_path, trials, save):
    path = tmp_path / "runs.jsonl"
    path.write_bytes(save(STORED % trials[0].conditions).encode())
    Ledger(path).add(trials[1], run_of(trials[1]))
    assert [Ledger(path).find(trial) for trial in trials] == [run_of(trials[0]), run_of(trials[1]), None]


def test_version_two_adds_the_counts_and_the_transcript(tmp_path, trials):
    more = '"invented": 1, "false_claims": 0, "uncached": 170, "transcript": "## Prompt", "conditions"'
    line = STORED.replace('"version": 1', '"version": 2').replace('"conditions"', more)
    (path := tmp_path / "runs.jsonl").write_text(line % trials[0].conditions)
    assert Ledger(path).find(trials[0])[-4:] == (1, 0, 170, "## Prompt")


def test_a_file_cut_off_anywhere_loses_only_its_last_run(tmp_path, trials):
    path, line = tmp_path / "runs.jsonl", STORED % trials[0].conditions
    for cut in [1, 5, *random.Random(0).sample(range(len(line) - 1), 20)]:
        path.write_text(line + line.replace('"repeat": 1', '"repeat": 2')[:cut])
        Ledger(path).add(trials[2], run_of(trials[2]))
        assert [bool(Ledger(path).find(trial)) for trial in trials] == [True, False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"version": 3}\n', "version 3. Upgrade"),
        (b"region,amount\n", "Line 1 .* is no bench result"),
        (b'{\n "cells": []\n}\n', "is no bench result"),
        (b'{"version": 1, "turns": []}', "is no bench result"),
        (b"\xff\xfe\0\1", "is no bench result"),
    ],
)
def test_another_file_is_refused_untouched(tmp_path, content, message):
    (path := tmp_path / "runs.jsonl").write_bytes(content)
    with pytest.raises(CodeGemError, match=message):
        Ledger(path)
    assert path.read_bytes() == content


def test_a_run_is_not_reused_once_its_conditions_change(tmp_path, own_task, trials):
    ledger = tmp_path / "runs.jsonl"
    Ledger(ledger).add(trials[0], run_of(trials[0]))

    def is_reused(seconds=60, **settings):
        return bool(Ledger(ledger).find(plan(trials[0].model, own_task, 1, seconds, settings)[0]))

    assert [is_reused(), is_reused(seconds=5), is_reused(thinking="on")] == [True, False, False]
    (own_task / "project/maths.py").write_text("")
    assert not is_reused()
