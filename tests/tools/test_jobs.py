from pathlib import Path

from support.lab import eventually
from support.needs import need_sandbox
from support.script import call
from support.watcher import Watcher

from codegem_jupyter import Agent
from codegem_jupyter.events import CallPrinted


def test_a_job_outlives_its_turn_and_can_be_read_stopped_and_undone(project, start_kernel, fake_openai):
    need_sandbox()
    kernel = start_kernel(**fake_openai.settings)
    jobs = ["sleep 1; echo fitted > model", "echo epoch 1; sleep 600"]
    fake_openai.play(*(call("bash", command=each, background=True) for each in jobs), "Started")
    kernel.run("%%codegem\nTrain")
    kernel.run("jobs = %codegem jobs")
    log = Path(eval(kernel.value("jobs.log[1]")))
    eventually(lambda: (project / "model").exists() and "epoch 1" in log.read_text())

    fake_openai.play(call("read", path=str(log)), "It runs")
    kernel.run("%%codegem\nHow far is it?")
    assert fake_openai.requests[-1]["messages"][-1]["content"] == "epoch 1\n[Job 2: running.]\n"
    kernel.run("jobs = %codegem jobs --stop 2")
    assert kernel.value("list(jobs.state)") == "['done', 'stopped']"
    assert "Removed model" in kernel.run("%codegem undo").text


def test_a_running_command_shows_its_last_whole_lines_masked(project, recording, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "dummy-4412-abc")
    user, command = Watcher(), "seq 20; echo $DB_PASSWORD; printf dummy-44; sleep 1.5"
    with Agent(recording({"Go": [call("bash", command=command), "Done"]})) as agent:
        user.run(agent, "Go")
    tails = [event.tail for event in user.events if isinstance(event, CallPrinted)]
    assert tails[-1] == "16\n17\n18\n19\n20\n[secret:DB_PASSWORD]"
