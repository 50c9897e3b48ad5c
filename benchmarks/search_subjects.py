"""Drives one search tool, ours or a peer, inside that tool's own interpreter.

    python search_subjects.py TOOL JOB    # JOB is JSON; so is the last line printed

Only the standard library is imported at the top, and a tool's own imports count towards its first answer.
"""

import asyncio
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Ours:
    def __init__(self, root: str, model: str) -> None:
        from codegem_jupyter import CodeIndex

        self.index = CodeIndex(root, embedding_model=model, embedding_device="cpu")

    def build(self) -> int:
        return sum(row.embedded for row in self.index.update())

    def search(self, query: str) -> list[str]:
        return [hit.path for hit in self.index.find(query).hits]


class Superqode:
    def __init__(self, root: str, model: str) -> None:
        from superqode.codegem.retrieval import CodeGemIndex  # type: ignore[import-not-found]

        config = {"provider": "sentence-transformers", "model": model, "device": "cpu", "dimensions": 256}
        self.index = CodeGemIndex(Path(root), config)

    def build(self) -> int:
        return int(asyncio.run(self.index.build())["embedded"])

    def search(self, query: str) -> list[str]:
        self.build()  # its check for changed files, which its `search` tool makes before every search
        return [hit["path"] for hit in asyncio.run(self.index.search(query, limit=10))]


class Semble:
    def __init__(self, root: str, model: str) -> None:
        from semble import SembleIndex  # type: ignore[import-not-found]

        self.index = SembleIndex.from_path(root, model_path=model)

    def build(self) -> int:
        return 0  # its constructor has done it

    def search(self, query: str, chunks: int = 10) -> list[str]:
        return list(dict.fromkeys(hit.chunk.file_path for hit in self.index.search(query, top_k=chunks)))


class CheckedSemble(Semble):
    """With the check for changed files that the `search` tool of semble's MCP server makes."""

    def __init__(self, root: str, model: str) -> None:
        from semble.cache import get_validated_cache, save_index_to_cache  # type: ignore[import-not-found]

        super().__init__(root, model)
        save_index_to_cache(self.index, root)
        self.is_current = lambda: get_validated_cache(root, model, self.index.content)

    def search(self, query: str, chunks: int = 10) -> list[str]:
        if not self.is_current():
            raise RuntimeError("semble finds its own index stale, so its check was cut short")
        return super().search(query, chunks)


TOOLS: dict[str, Any] = {
    "ours": Ours,
    "superqode": Superqode,
    "semble": Semble,
    "checked semble": CheckedSemble,
}


def rankings(tool: str, root: str, model: str, queries: list[str]) -> list[list[str]]:
    subject = TOOLS[tool](root, model)
    subject.build()
    # semble returns chunks, so it is asked for enough of them to make ten files.
    return [subject.search(query, 100) if tool == "semble" else subject.search(query) for query in queries]


def timings(tool: str, root: str, model: str, queries: list[str], edited: str = "") -> dict[str, Any]:
    """Seconds for each piece of work (milliseconds for a search), starting in a project that has no index."""
    began = time.perf_counter()
    subject = TOOLS[tool](root, model)
    figures: dict[str, Any] = {}
    if tool == "superqode":  # it cannot answer until it is built
        figures["chunks"], figures["built"] = subject.build(), time.perf_counter() - began
    subject.search(queries[0])
    figures["first"] = time.perf_counter() - began
    if tool != "superqode":
        figures["chunks"], figures["built"] = subject.build(), time.perf_counter() - began
    figures["built_cpu"] = time.process_time() + sum(sum(each.cpu_times()[:2]) for each in _workers(tool))
    figures["search"] = 1000 * median_seconds(subject.search, queries[1:] * (3 if "gemma" in model else 50))
    if edited:
        Path(edited).write_bytes(b"import gc\n" + Path(edited).read_bytes())
        began = time.perf_counter()
        figures["refreshed_chunks"], figures["refreshed"] = subject.build(), time.perf_counter() - began
    figures["has_torch"] = "torch" in sys.modules
    if tool == "ours":
        subject.index.close()
    peak = resource.getrusage(resource.RUSAGE_CHILDREN if tool == "ours" else resource.RUSAGE_SELF).ru_maxrss
    return figures | {"peak": peak * (1 if sys.platform == "darwin" else 1024) / 1e9}


def median_seconds(search: Callable[[str], object], queries: list[str]) -> float:
    def seconds(query: str) -> float:
        began = time.perf_counter()
        search(query)
        return time.perf_counter() - began

    return statistics.median(map(seconds, queries))


def _workers(tool: str) -> list[Any]:
    if tool != "ours":
        return []
    import psutil

    return psutil.Process().children()


if __name__ == "__main__":
    job = json.loads(sys.argv[2])
    measure: Any = {"rankings": rankings, "timings": timings}[job.pop("measure")]
    print(json.dumps(measure(sys.argv[1], **job)))
