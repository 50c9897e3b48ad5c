"""Whether a real model finishes the job: this CodeGem, the released one and the original, on one server.

Each run is added to a file as it ends, and the same command goes on from there.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
import platformdirs

from benchmarks.job_tasks import write_tasks
from benchmarks.peers import interpreter
from codegem_jupyter import bench
from codegem_jupyter.agent.review import claims
from codegem_jupyter.bench.attempt import fresh_copy
from codegem_jupyter.bench.judge import judge
from codegem_jupyter.bench.ledger import Ledger
from codegem_jupyter.bench.plan import Trial, plan
from codegem_jupyter.bench.scores import Run
from codegem_jupyter.bench.task import KERNEL, PACKAGED
from codegem_jupyter.models.local.embedded_server import start_library
from codegem_jupyter.models.local.weights import find_weights

RELEASED = "20e4a7a"
MODEL = "smollm3-3b"
SECONDS = 300
SETS = ("dabench", "quixbugs", "exercism", "packaged")
AGENTS = ("ours", "released", "original")
# It runs in the released code, whose bench knows no answers.
IN_RELEASED = """
import json, sys
from pathlib import Path
from codegem_jupyter import Agent, CodeGemError
from codegem_jupyter.agent.host import Host
from codegem_jupyter.bench.worker import _Kernel

model, prompt, kernel = sys.argv[1:]
host = Host(_Kernel(kernel.encode(), Path.cwd()))
with Agent(model, root=".", session="job", host=host, mode="auto", thinking="off") as agent:
    try:
        agent.run(prompt)
    except CodeGemError:
        pass
    turn = agent.turns[-1]
    seen = [turn.record.request.text, *(each.result.text for each in turn.record.calls)]
    first = [reply.usage.prompt - reply.usage.cached for reply in turn.replies[:1]]
    facts = {"answer": turn.text, "seen": seen, "seconds": turn.seconds, "steps": len(turn.replies)}
    print(json.dumps(facts | {"uncached": next(iter(first), None)}))
"""


def main() -> None:
    options = _options()
    server = None if options.server else _embedded_server(options.out)
    os.environ["LLAMACPP_HOST"] = options.server or server.listening_address
    folders = write_tasks(options.data / "tasks", options.out / "tasks") | {"packaged": PACKAGED}
    frames = []
    for agent in options.agent or AGENTS:
        for name in options.set or SETS:
            tasks = sorted(path.parent for path in folders[name].glob("*/task.toml"))[:: options.every]
            results = options.out / f"{agent}.jsonl"
            if agent == "ours":
                runs = bench.run(f"llamacpp/{MODEL}", tasks, seconds=SECONDS, results=results)
            else:
                trials = plan(f"llamacpp/{MODEL}", tasks, 1, SECONDS, {})
                runs = pd.DataFrame(_peer_runs(agent, trials, Ledger(results), options))
            frames.append(runs.assign(agent=agent, set=name))
    columns = ["agent", "set", "task", "passed", "seconds", "steps", "uncached", "invented", "false_claims"]
    pd.concat(frames)[columns].round(1).to_csv(sys.stdout, index=False)


def _embedded_server(folder: Path) -> Any:
    """One for all runs, so that it keeps the fixed prompt in its cache, as it does for a user."""
    key = os.environ["LLAMA_API_KEY"] = os.environ["LLAMACPP_API_KEY"] = os.urandom(16).hex()
    order = {"path": str(find_weights(MODEL).path), "prompts": f"{folder}/", "context": 8192, "key": key}
    return start_library(order)


def _options() -> argparse.Namespace:
    cache = platformdirs.user_cache_path("codegem-peers")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="a folder with tasks/dabench, quixbugs and exercism")
    add("--out", type=Path, required=True, help="a folder for the tasks, the results and the transcripts")
    add("--server", help="a llama-server that has the model; by default, the embedded one is started")
    add("--agent", choices=AGENTS, action="append", help="all by default")
    add("--set", choices=SETS, action="append", help="all by default")
    add("--every", type=int, default=1, help="take only every so many tasks")
    add("--peers", type=Path, default=cache, help="the folder of the peers' environments")
    return parser.parse_args()


def _peer_runs(agent: str, trials: list[Trial], ledger: Ledger, options: argparse.Namespace) -> Iterator[Run]:
    for trial in trials:
        if not (run := ledger.find(trial)):
            ledger.add(trial, run := _attempt(agent, trial, options.peers))
        yield run


def _attempt(agent: str, trial: Trial, peers: Path) -> Run:
    run, task = Run(trial.model, trial.task.name, trial.repeat), trial.task
    with fresh_copy(task) as project:
        environment = os.environ | {"HOME": str(project.parent), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        if agent == "released":
            kernel = task.files[KERNEL].data.decode() if KERNEL in task.files else ""
            environment["PYTHONPATH"] = str(_released(peers))
            commands = [
                [sys.executable, "-P", "-c", IN_RELEASED, trial.model, it, kernel] for it in task.prompts
            ]
        else:  # it has no kernel, and so gets the table's file
            program = [
                str(interpreter("superqode", peers).with_name("superqode")),
                "harness",
                "run",
                "codegem",
            ]
            # It takes only Gemini's and Gemma's names, and llama-server answers to any.
            flags = ["--provider", "llamacpp", "--model", "gemma-4-e2b", "--session", "job"]
            commands = [[*program, it.replace("@df", "table.csv"), *flags] for it in task.prompts]
        start = time.monotonic()
        try:
            for command in commands:
                output = subprocess.run(
                    command,
                    cwd=project,
                    env=environment,
                    input="",
                    capture_output=True,
                    text=True,
                    timeout=SECONDS,
                )
        except subprocess.TimeoutExpired:
            return run._replace(seconds=SECONDS, error=f"Not done within {SECONDS} s.")
        run, answer = (
            run._replace(seconds=time.monotonic() - start, transcript=output.stdout + output.stderr),
            output.stdout,
        )
        facts = json.loads(answer) if agent == "released" else {"answer": answer}
        answer = facts["answer"]
        fault = asyncio.run(judge(task, project, answer)).fault
    if agent == "released":
        run = run._replace(
            **{name: facts[name] for name in ("seconds", "steps", "uncached")},
            invented=len(claims.invented(answer, facts["seen"], has_computed=len(facts["seen"]) > 1)),
            false_claims=int(
                bool(fault and task.test_modules)
                and (claims.says_tests_pass(answer) or claims.says_it_works(answer))
            ),
        )
    return run._replace(passed=not fault, error=fault)


def _released(peers: Path) -> Path:
    if not (folder := peers / RELEASED).exists():
        command = ["git", "archive", RELEASED, "codegem_jupyter"]
        archive = subprocess.run(
            command, cwd=Path(__file__).parents[1], capture_output=True, check=True
        ).stdout
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


if __name__ == "__main__":
    main()
