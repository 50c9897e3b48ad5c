"""A turn that changes many files and cells, and the commands that follow it, through each front end."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import nbformat

from benchmarks.agent_fronts import OPEN_PANEL, PROMPT, Kernel, Stage, staged
from benchmarks.agent_server import Call
from benchmarks.rows import Row

CALLS: list[Call] = [
    ("bash", {"command": "sed -i s/some/other/ *.py"}),
    ("edit", {"path": "long.ipynb", "old": "x0 = 0", "new": "x0 = 1"}),
]
COMMANDS = ("diff", "undo", "redo", "check long.ipynb", "export out.ipynb --notebook long.ipynb")
IN_API = {PROMPT: f"turn = agent.run({PROMPT!r})", "diff": "turn.diff", "undo": "agent.undo()"}
IN_API["redo"] = "agent.redo()"


def command_rows(count: int) -> Iterator[Row]:
    """With `count` files and cells, in the sandbox where there is one. The terminal's include its start."""
    for front in ("api", "magic", "panel", "terminal"):
        with staged(mode="sandbox") as stage, stage.kernel() as kernel:
            _fill(stage, count)
            kernel.run(f"%load_ext codegem_jupyter\n{OPEN_PANEL}")
            kernel.run("from codegem_jupyter import Agent\nagent = Agent()")
            stage.server.play(CALLS)
            for typed in IN_API if front == "api" else (PROMPT, *COMMANDS):
                action, start = _action(front, typed, stage, kernel), time.perf_counter()
                action()
                name = "the turn" if typed == PROMPT else f"`{typed.split()[0]}`"
                yield Row(f"{name}, {count} files and cells, {front}", time.perf_counter() - start, None, "s")
                assert ("some" in (stage.project / "f0.py").read_text()) == (typed == "undo"), (front, typed)
            assert front == "api" or (stage.project / "out.ipynb").exists()


def _fill(stage: Stage, count: int) -> None:
    for number in range(count):
        (stage.project / f"f{number}.py").write_text(f"value = {number}  # some words\n" * 40)
    sources = ["x0 = 0", *(f"x{number} = x{number - 1} + 1" for number in range(1, count))]
    cells = [nbformat.v4.new_code_cell(source, execution_count=1) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), stage.project / "long.ipynb")


def _action(front: str, typed: str, stage: Stage, kernel: Kernel) -> Callable[[], object]:
    is_prompt = typed == PROMPT
    if front == "terminal":
        words = ["run", typed] if is_prompt else typed.split()
        return partial(stage.program, sys.executable, "-m", "codegem_jupyter", *words)
    if front == "panel":
        action = {"kind": "send", "text": typed if is_prompt else f"/{typed}"}
        return partial(kernel.run, f"chat.receive({action}).future.result()")
    magic = f"%%codegem\n{typed}" if is_prompt else f"%codegem {typed}"
    return partial(kernel.run, IN_API[typed] if front == "api" else magic)
