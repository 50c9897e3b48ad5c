"""What a long history costs: resuming it, and a real server reading it again."""

import os
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.agent import Size, reads
from benchmarks.agent_fronts import PROMPT, Stage
from benchmarks.rows import Row, at_least, at_most
from codegem_jupyter import Agent

PROMPTS = ("Say hello.", "Run `ls`", "What is the capital of France?", "Run `pwd`", "Say goodbye.")


def resume_rows(stage: Stage, size: Size) -> Iterator[Row]:
    steps, seconds = size.long_turn, []
    with patch.dict(os.environ, stage.environment):
        stage.server.play(reads(stage, steps, lines=10))
        with Agent(root=stage.project, session="long") as agent:
            agent.run(PROMPT)
        for _ in range(size.repeats):
            stage.server.play([])
            start = time.perf_counter()
            with Agent(root=stage.project, session="long") as agent:
                agent.run(PROMPT)
            seconds.append(stage.server.arrivals[0] - start)
    yield at_most(f"Resuming {2 * steps:,} messages, to the next request", median(seconds), None, "s", 0.5)


def cache_rows(stage: Stage, gguf: Path) -> Iterator[Row]:
    """On real llama.cpp, unscripted."""
    with (
        patch.dict(os.environ, CODEGEM_HOME=stage.environment["CODEGEM_HOME"]),
        Agent(f"embedded/{gguf}", root=stage.project, mode="read-only", max_steps=3, context=8192) as agent,
    ):
        usages = [reply.usage for prompt in PROMPTS for reply in agent.run(prompt).replies]
    least = min(100 * min(1, after.cached / before.prompt) for before, after in pairwise(usages))
    yield at_least("The previous prompt from llama.cpp's cache, at worst", least, None, "%", 95)
