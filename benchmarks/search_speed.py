"""The code index's speed and memory, beside the original CodeGem (superqode) and semble."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.rows import Row, at_most, faster
from benchmarks.search_runner import GEMMA, Peers, run_job
from codegem_jupyter.retrieval.chunks import python_chunks

QUERIES = [
    "how is a header folded to fit the line length",
    "decode base64 with missing padding",
    "parse a date and its time zone",
    "where are attachments added to a message",
    "MessageDefect",
    "convert between character sets",
    "write a multipart boundary",
    "split an address list",
]


def words_rows(peers: Peers, chunks: int = 512) -> Iterator[Row]:
    """Full-text search beside semble, on `chunks` of the standard library's `email` package."""
    ours = _timings("ours", sys.executable, "none", chunks)
    semble = _timings("semble", peers.semble, peers.semble_model, chunks)
    checked = _timings("checked semble", peers.semble, peers.semble_model, chunks)
    yield Row("First answer without vectors, beside semble", ours["first"], semble.get("first"), "s")
    yield at_most("A search without vectors, beside semble", ours["search"], checked.get("search"), "ms", 10)


def speed_rows(peers: Peers, chunks: int = 512) -> Iterator[Row]:
    """With EmbeddingGemma 2, beside superqode. Each starts cold, with no index."""
    ours = _timings("ours", sys.executable, GEMMA, chunks)
    peer = _timings("superqode", peers.superqode, GEMMA, chunks)

    def both(figure: str) -> tuple[float, float | None]:
        return ours[figure], peer.get(figure)

    yield Row("Size of the project", *both("chunks"), "chunks")
    yield faster("First answer in a project with no index", *both("first"), "s", 100)
    yield faster("Every chunk embedded", *both("built"), "s", 3)
    yield faster("… in CPU time", *both("built_cpu"), "s", 3)
    yield faster("A search, with its check for changed files", *both("search"), "ms", 3)
    yield faster("Refresh after a line is inserted at the top of a file", *both("refreshed"), "s", 100)
    yield Row("… what it embeds", *both("refreshed_chunks"), "chunks")
    yield Row("Peak memory", *both("peak"), "GB", "no torch in the kernel", not ours["has_torch"])


def _timings(tool: str, python: str | None, model: str, chunks: int) -> Any:
    if not python:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "project")
        subprocess.run(["git", "init", "--quiet", root], check=True)
        edited = _copy_library(root, chunks)
        job = {"measure": "timings", "root": str(root), "model": model, "queries": QUERIES}
        return run_job(tool, python, job | {"edited": str(edited)}, Path(scratch))


def _copy_library(root: Path, chunks: int) -> Path:
    """Copy whole files, up to `chunks` chunks. Returns the one with the most, which is the one to edit."""
    sizes: dict[Path, int] = {}
    for source in sorted(Path(sysconfig.get_path("stdlib"), "email").glob("[a-z]*.py"), reverse=True):
        size = len(python_chunks(source.read_text("utf-8")))
        if sum(sizes.values()) + size <= chunks:
            sizes[Path(shutil.copy(source, root))] = size
    return max(sizes, key=lambda file: sizes[file])
