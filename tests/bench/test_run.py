import asyncio
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.children import is_alive, pids_in, until
from support.fake_server import whole
from support.needs import need_module, need_sandbox
from support.own_task import PROMPT, write_all
from support.script import call, write_recording
from support.watcher import Watcher

from codegem_jupyter import CodeGemError, bench
from codegem_jupyter.bench.plan import plan
from codegem_jupyter.bench.runner import run_all
from codegem_jupyter.models.local.weights import find_weights

FIX = call("edit", path="maths.py", old="2 + number - 2", new="2 * number")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where temporary folders go."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def run_on(fake, *arguments, **more):
    return bench.run([fake.settings["model"]], *arguments, base_url=fake.settings["base_url"], **more)


def test_each_run_has_a_fresh_copy_and_leaves_nothing_behind(fake_gemini, own_task, home, scratch):
    fake_gemini.play(FIX, "Fixed.", "It works.")
    runs = run_on(fake_gemini, [own_task], 2)
    assert " ".join(runs.columns) == (
        "model task repeat passed seconds steps tokens cost error invented false_claims uncached transcript"
    )
    assert list(runs["false_claims"]) == [0, 1]
    assert "## Answer\n\nFixed." in runs["transcript"][0]
    assert runs[["task", "repeat", "passed", "steps", "error"]].to_numpy().tolist() == [
        ["double", 1, True, 2, ""],
        ["double", 2, False, 1, "test_three: AssertionError: 3 != 6"],
    ]
    assert runs["tokens"].sum() == sum(
        len(each.content) // 4 + 10 for each in fake_gemini.received if each.content
    )
    assert (runs["seconds"] > 0).all()
    assert [*home.iterdir(), *scratch.iterdir()] == []
    assert "2 + number" in (own_task / "project/maths.py").read_text()


def test_resume_recalls_the_marker_in_a_new_process_and_from_no_file(fake_openai):
    fake_openai.play(call("bash", command="echo heron-4172 > marker.txt; echo parent=$PPID"), "Noted.")
    fake_openai.play(call("bash", command="ls; echo parent=$PPID"), "It is in the file.")
    [run] = run_on(fake_openai, "resume", mode="auto").itertuples()
    messages = fake_openai.requests[-1]["messages"]
    first, second = (message["content"] for message in messages if message["role"] == "tool")
    assert "heron-4172" in messages[1]["content"]
    assert first != second
    assert (first.startswith("parent="), second.startswith("parent=")) == (True, True)
    assert (run.passed, run.steps) == (False, 4)


def test_a_tasks_kernel_is_described_to_the_model_and_a_broken_one_voids_the_run(fake_openai, own_task):
    fake_openai.play("Nothing to do.")
    run_on(fake_openai, write_all(own_task, {"kernel.py": "prices = [1, 2]"}))
    assert "prices: list" in fake_openai.requests[0]["messages"][1]["content"]
    [run] = run_on(fake_openai, write_all(own_task, {"kernel.py": "1 / 0"})).itertuples()
    assert "ZeroDivisionError" in run.error


def test_a_run_cannot_read_its_tasks_own_folder(fake_openai, own_task):
    need_sandbox()
    fake_openai.play(call("bash", command=f"cat {own_task}/task.toml"), "No luck.")
    run_on(fake_openai, own_task)
    assert "No such file" in fake_openai.requests[-1]["messages"][-1]["content"]


def test_the_time_limit_fails_a_run(recording, own_task):
    model = recording({PROMPT: [FIX, call("bash", command="sleep 600"), "Done."]})
    [run] = bench.run(model, own_task, seconds=0.5).itertuples()
    assert (run.passed, run.error) == (False, "Not done within 0.5 s.")
    assert run.seconds > 0


async def test_stopping_ends_the_run_and_keeps_what_had_finished(recording, own_task, tmp_path, scratch):
    pids, results = tmp_path / "pids", tmp_path / "runs.jsonl"
    stuck = recording({PROMPT: [call("bash", command=f"echo $$ $PPID > {pids}; sleep 600")]})
    work = asyncio.create_task(
        run_all(plan(["scripted", stuck], own_task, 1, 600, {"mode": "auto"}), Watcher(), None, results)
    )
    processes = await pids_in(pids, 1)
    work.cancel()
    await asyncio.wait([work])
    await until(lambda: not any(map(is_alive, processes)))
    assert [json.loads(line)["model"] for line in results.read_text().splitlines()] == ["scripted"]
    assert list(scratch.iterdir()) == []


def test_an_outage_is_no_failure_of_the_model_and_is_tried_again(fake_openai, own_task, tmp_path):
    results = tmp_path / "runs.jsonl"
    fake_openai.play("No idea.", FIX, whole({"error": {"message": "Slow down"}}, 429, retry_after="3600"))
    first = run_on(fake_openai, own_task, 2, results=results)
    assert bench.summary(first)[["runs", "passed"]].to_numpy().tolist() == [[1, 0]]
    assert "Slow down" in first["error"][1]

    fake_openai.play(FIX, "Fixed.")
    second = run_on(fake_openai, own_task, 2, results=results)
    assert second[:1].equals(first[:1])
    assert list(second["passed"]) == [False, True]


def test_useless_replies_are_a_failure_of_the_model(fake_openai, own_task):
    fake_openai.play(*[""] * 5)
    assert list(bench.summary(run_on(fake_openai, own_task))["pass_rate"]) == [0]


def test_the_users_settings_apply_but_not_their_toolsets(fake_openai, own_task, home):
    (home / "config.toml").write_text('instructions = "Be terse."\nmode = "read-only"\ntoolsets = ["web"]')
    fake_openai.play(FIX, "Fixed.")
    assert run_on(fake_openai, own_task)["passed"].all()
    assert "Be terse." in fake_openai.requests[0]["messages"][0]["content"]
    assert len(fake_openai.requests[0]["tools"]) == 6


def test_an_embedded_model_is_found_where_it_was_downloaded(own_task):
    assert "codegem download" in bench.run("embedded/gemma-4-e2b", own_task)["error"][0]
    path = find_weights("gemma-4-e2b").path
    write_all(path.parent, {path.name: "opened, and found wanting"})
    assert "is no GGUF file" in bench.run("embedded/gemma-4-e2b", own_task)["error"][0]
    assert path.exists()


def test_a_dask_cluster_runs_them_anew_each_time(own_task, project):
    need_module("distributed", "dev")
    from distributed import Client

    mark = call("bash", command=f"echo >> {project / 'marks'}")
    write_recording(project / "mine.json", {PROMPT: [mark, "Done."]})
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        runs = bench.run(["scripted", "replay/mine.json"], own_task, 2, client.get_executor(), mode="auto")
        bench.run("replay/mine.json", own_task, 1, client.get_executor(), mode="auto")
        with pytest.raises(CodeGemError, match="get_executor"):
            bench.run("scripted", own_task, 1, client)
    assert list(runs["passed"]) == [True, True, False, False]
    assert (project / "marks").read_text() == "\n" * 3


def test_a_broken_executor_gives_void_runs(own_task):
    (executor := ThreadPoolExecutor()).shutdown()
    runs = bench.run("scripted", own_task, executor=executor)
    assert runs["seconds"].isna().all()
    assert "The executor failed" in runs["error"][0]


def test_a_task_that_passes_untouched_is_refused(own_task):
    write_all(own_task, {"project/maths.py": "def double(number): return 2 * number"})
    with pytest.raises(CodeGemError, match="passes untouched"):
        bench.run("scripted", own_task)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": None}, "Name the models"),
        ({"models": []}, "Name the models"),
        ({"models": ["scripted", "olama/x"]}, "Did you mean 'ollama'"),
        ({"tasks": ["repiar"]}, "Did you mean 'repair'"),
        ({"tasks": []}, "tasks is empty"),
        ({"tasks": ["repair", "repair"]}, "Two tasks are named repair"),
        ({"repeats": 0}, "at least 1"),
        ({"repeats": 10**9}, "100,000 is the most"),
        ({"seconds": float("nan")}, "above 0"),
        ({"mode": "read-only"}, "sandbox or auto"),
        ({"max_step": 3}, "Did you mean 'max_steps'"),
        ({"models": ["gemini", "vllm/x"], "base_url": "http://model.invalid"}, "several providers"),
        ({"results": "."}, "is not a file"),
        ({"results": "no/such/folder.jsonl"}, "Cannot keep results"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(project, arguments, message):
    with pytest.raises(CodeGemError, match=message):
        bench.run(**{"models": "scripted", **arguments})
