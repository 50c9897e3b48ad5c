"""The time that the agent adds to a model's own. Replies are scripted; tools, logs and displays are real."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.agent_fronts import PROMPT, Stage, staged
from benchmarks.agent_server import Call
from benchmarks.rows import Row, at_most, faster
from codegem_jupyter.processes.sandbox.bubblewrap import Bubblewrap
from codegem_jupyter.processes.sandbox.selfcheck import availability

Front = Callable[[], object]
LOAD = """
import psutil, time
memory, start = psutil.Process().memory_info().rss, time.perf_counter()
%load_ext {}
print("\\nLoaded:", time.perf_counter() - start, psutil.Process().memory_info().rss - memory)
"""


@dataclass(frozen=True)
class Size:
    repeats: int = 5
    steps: int = 20
    long_turn: int = 500
    frame_megabytes: int = 1000
    project_files: int = 10_000


SMALL = Size(repeats=1, steps=5, long_turn=30, frame_megabytes=20, project_files=50)


def step_seconds(
    stage: Stage, front: Front, calls: list[Call], expected: str, delay: float = 0
) -> list[float]:
    stage.server.play(calls, delay)
    front()
    assert expected in stage.server.last_result(), stage.server.last_result()
    return stage.server.steps()


def reads(stage: Stage, count: int, lines: int = 20) -> list[Call]:
    """Each of another file, since agents stop a model that repeats itself."""
    for number in range(count):
        (stage.project / f"f{number}.py").write_text(f"value = {number}  # some words\n" * lines)
    return [("read", {"path": f"f{number}.py"}) for number in range(count)]


def step_rows(stage: Stage, size: Size, original: Path | None = None) -> Iterator[Row]:
    commands: list[Call] = [("bash", {"command": f"echo $((100 + {n})) ok"}) for n in range(size.steps)]
    imports: list[Call] = [
        ("python", {"code": f"import pandas; print({n}, pandas.DataFrame.__name__)"})
        for n in range(size.repeats + 2)
    ]
    for work, calls, expected, delay, times in (
        ("A `bash` step", commands, " ok", 0, 2),
        ("A `read` step", reads(stage, size.steps), "some words", 0, 5),
        ("A `python` step that imports pandas", imports, "DataFrame", 1, 5),
    ):
        # In turns, so that a machine's slow spells hit both alike.
        fronts = [stage.terminal, *([partial(stage.original, original)] if original else [])]
        rounds = [
            [median(step_seconds(stage, front, calls, expected, delay)) * 1000 for front in fronts]
            for _ in range(1 if delay else size.repeats)
        ]
        ours, *peers = map(median, zip(*rounds, strict=True))
        yield faster(work, ours, next(iter(peers), None), "ms", times)
        if calls[0][0] == "read":
            late = step_seconds(stage, stage.terminal, reads(stage, size.long_turn), expected)[
                -size.steps // 2 :
            ]
            yield Row(f"… at step {size.long_turn}", median(late) * 1000, None, "ms")


def sandbox_rows(size: Size, allowed: float) -> Iterator[Row]:
    """Each command changes a file, so that an undo record is written. The project's 20 GB are sparse.

    `allowed` are the milliseconds that an unconfined step may take.
    """
    calls: list[Call] = [("bash", {"command": f"echo {n} ok | tee out.txt"}) for n in range(size.steps // 2)]
    if availability(Path.cwd()).back_end is not Bubblewrap:
        return
    for count, ceiling in ((size.project_files, allowed + 50), (10 * size.project_files, allowed + 500)):
        with staged() as stage:
            for number in range(count):
                (folder := stage.project / f"part{number // 50}").mkdir(exist_ok=True)
                with (folder / f"f{number}.py").open("w") as file:
                    file.truncate(2 * 10**9 if number < 10 else 200)
            time.sleep(0.2)  # a folder that has only just changed is listed anew each time
            confined = replace(stage, environment={**stage.environment, "CODEGEM_MODE": "sandbox"})
            seconds = step_seconds(confined, confined.terminal, calls, " ok")
            yield at_most(
                f"A `bash` step in the sandbox, {count:,} files", median(seconds) * 1000, None, "ms", ceiling
            )
            yield Row("… the first", seconds[0] * 1000, None, "ms")
            if count == size.project_files:
                seconds = step_seconds(stage, stage.terminal, calls[:5], " ok")
                yield Row("… unconfined, with its undo record", median(seconds) * 1000, None, "ms")


def start_rows(stage: Stage, size: Size, original: Path | None = None) -> Iterator[Row]:
    def start(front: Front) -> tuple[float, int]:
        stage.server.play([])
        began = time.perf_counter()
        front()
        request = json.loads(stage.server.first_request)
        characters = len(request["messages"][0]["content"]) + len(json.dumps(request["tools"]))
        return stage.server.arrivals[0] - began, characters

    # In turns, so that a machine's slow spells hit both alike.
    fronts = [stage.terminal, *([partial(stage.original, original)] if original else [])]
    rounds = [[start(front) for front in fronts] for _ in range(size.repeats)]
    ours, *peers = ((median(it[0] for it in runs), runs[0][1]) for runs in zip(*rounds, strict=True))
    (seconds, characters), (peer_seconds, peer_characters) = ours, peers[0] if peers else (None, None)
    yield faster("Program start to first request", seconds, peer_seconds, "s", 2)
    yield at_most("System prompt and tool list", characters, peer_characters, "characters", 4000)


def load_rows(stage: Stage, size: Size, jupyter_ai: Path | None = None) -> Iterator[Row]:
    def load(python: Path, extension: str) -> tuple[float, float]:
        samples = []
        for _ in range(min(size.repeats, 3)):
            with stage.kernel(python) as kernel:
                figures = kernel.run(LOAD.format(extension)).partition("Loaded:")[2].split()[:2]
                samples.append([float(figure) for figure in figures])
        return median(each[0] for each in samples), median(each[1] for each in samples) / 2**20

    seconds, memory = load(Path(sys.executable), "codegem_jupyter")
    peer_seconds, peer_memory = load(jupyter_ai, "jupyter_ai_magic_commands") if jupyter_ai else (None, None)
    yield faster("`%load_ext`", seconds, peer_seconds, "s", 30)
    yield at_most("… its memory", memory, peer_memory, "MiB", 10)


def interrupt_rows(stage: Stage, size: Size, jupyter_ai: Path | None = None) -> Iterator[Row]:
    def stop(python: Path, extension: str, cell: str, calls: list[Call], delay: float) -> float:
        seconds = []
        with stage.kernel(python) as kernel:
            kernel.run(f"%load_ext {extension}")
            for _ in range(size.repeats):
                stage.server.play(calls, delay)
                seconds.append(
                    kernel.seconds_to_interrupt(f"{cell}\n{PROMPT}", lambda: stage.server.arrivals)
                )
        return median(seconds)

    ours = partial(stop, Path(sys.executable), "codegem_jupyter", "%%codegem")
    ask_peer = f"%%ai openai/gpt-4o --api-base {stage.server.url}"
    peer = jupyter_ai and stop(jupyter_ai, "jupyter_ai_magic_commands", ask_peer, [], 20)
    yield at_most("Interrupt to idle kernel, during a reply", ours([], 20), peer, "s", 0.3)
    command: Call = ("bash", {"command": "sleep 100 | cat"})
    yield at_most("… during a command, children ended", ours([command], 0), None, "s", 0.3)


def frame_rows(stage: Stage, size: Size) -> Iterator[Row]:
    """A virtual machine may give idle memory back, which slows any copy, so both pause alike, in turns."""
    rows = size.frame_megabytes * 10**6 // 80
    calls: list[Call] = [("python", {"code": f"print({n}, len(df))"}) for n in range(2 * size.repeats)]
    with stage.kernel() as kernel:
        kernel.run("%load_ext codegem_jupyter\nimport numpy, pandas, time, timeit")
        kernel.run(f"df = pandas.DataFrame(numpy.random.default_rng(0).random(({rows}, 10)))")

        def steps(count: int) -> list[float]:
            prompt = partial(kernel.run, f"%%codegem\n{PROMPT} {time.time()}")
            return step_seconds(stage, prompt, calls[:count], str(rows), 1)

        timing = "print(timeit.timeit(df.copy, lambda: time.sleep(1), number=1))"
        firsts, copies = zip(*((*steps(1), float(kernel.run(timing))) for _ in calls), strict=True)
        first, copy = median(firsts), median(copies)
        work = f"`python` on a {size.frame_megabytes:,} MB frame, first in its turn, beside `df.copy()`"
        yield Row(work, first, copy, "s", "at most 3× the copy", first <= 3 * copy)
        yield Row("… the fastest of each", min(firsts), min(copies), "s")
        seconds = steps(len(calls))
        work, total = f"… {len(calls)} calls in one turn, beside the first of them", sum(seconds)
        yield Row(work, total, seconds[0], "s", "at most 3× the first", total <= 3 * seconds[0])
        yield Row("… a later one", median(seconds[1:]), None, "s")


def front_rows(stage: Stage, size: Size) -> Iterator[Row]:
    """Each tool through each front end, at the usual size and at ten times that."""
    for lines in (40, 400):
        files = reads(stage, size.steps, lines)
        jobs: dict[str, tuple[list[Call], str]] = {
            "read": (files, "some words"),
            "search": ([("search", {"pattern": f"value = {n} "}) for n in range(size.steps)], "some words"),
            "bash": ([("bash", {"command": f"cat f{n}.py"}) for n in range(size.steps)], "some words"),
        }
        for front in (stage.api, stage.terminal, stage.magic, stage.panel):
            reads(stage, size.steps, lines)
            edits: list[Call] = [
                ("edit", {**each, "old": "some", "new": "other", "all": True}) for _, each in files
            ]
            calls = [call for each, _ in jobs.values() for call in each] + edits
            seconds = step_seconds(stage, front, calls, "other")
            for at, tool in enumerate([*jobs, "edit"]):
                own = seconds[at * size.steps : (at + 1) * size.steps]
                yield Row(f"`{tool}`, {lines} lines, {front.__name__}", median(own) * 1000, None, "ms")


def measure(
    size: Size = Size(), original: Path | None = None, jupyter_ai: Path | None = None
) -> Iterator[Row]:
    """`original` and `jupyter_ai` are the interpreters of the peers' environments."""
    with staged() as stage:
        yield from load_rows(stage, size, jupyter_ai)
        yield from start_rows(stage, size, original)
        yield from (steps := list(step_rows(stage, size, original)))
        yield from frame_rows(stage, size)
        yield from interrupt_rows(stage, size, jupyter_ai)
    bash = next(row for row in steps if "`bash`" in row.work)
    yield from sandbox_rows(size, bash.peer / 2 if bash.peer else bash.ours)
