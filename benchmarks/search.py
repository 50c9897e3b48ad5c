"""The code index beside the original CodeGem (superqode) and semble: speed, memory and search quality.

    python -m benchmarks.search words --semble PYTHON
    python -m benchmarks.search speed --superqode PYTHON --chunks 512
    python -m benchmarks.search scale
    python -m benchmarks.search quality --data FOLDER --semble PYTHON

A peer runs in its own interpreter, with no network. Without one, its figures are left out.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub.constants import HF_HOME
from pandas import DataFrame

from codegem_jupyter.retrieval.chunks import python_chunks

GEMMA = "google/embeddinggemma-2"
SEMBLE_MODEL = "minishlab/potion-code-16M-v2"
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


class Row(NamedTuple):
    work: str
    ours: float
    peer: float | None
    unit: str
    target: str
    met: bool | None  # None: there is no target, or no peer to compare with


@dataclass(frozen=True)
class Peers:
    """The peers' interpreters. `semble_model` must be cached, or a folder."""

    superqode: str | None = None
    semble: str | None = None
    semble_model: str = SEMBLE_MODEL


NO_PEERS = Peers()


def words_rows(peers: Peers = NO_PEERS, chunks: int = 512) -> list[Row]:
    """Full-text search beside semble, on `chunks` of the standard library's `email` package."""
    ours = _timings("ours", sys.executable, "none", chunks)
    semble = _timings("semble", peers.semble, peers.semble_model, chunks)
    return [
        Row("First answer without vectors, beside semble", ours["first"], semble.get("first"), "s", "", None),
        _faster("A search without vectors, beside semble", ours["search"], semble.get("search"), 1),
    ]


def speed_rows(peers: Peers = NO_PEERS, chunks: int = 512) -> list[Row]:
    """With EmbeddingGemma 2, which must be cached, beside superqode. Each starts cold, with no index."""
    ours = _timings("ours", sys.executable, GEMMA, chunks)
    peer = _timings("superqode", peers.superqode, GEMMA, chunks)

    def faster(work: str, key: str, times: int) -> Row:
        return _faster(work, ours[key], peer.get(key), times)

    def count(work: str, key: str) -> Row:
        return Row(work, ours[key], peer.get(key), "chunks", "", None)

    is_lean = ours["peak"] <= 1.5 and not ours["has_torch"]
    return [
        count("Size of the project", "chunks"),
        faster("First answer in a project with no index", "first", 100),
        faster("Every chunk embedded", "built", 4),
        faster("Every chunk embedded, in CPU time", "built_cpu", 4),
        faster("A search, with its check for changed files", "search", 6),
        faster("Refresh after a line is inserted at the top of a file", "refreshed", 100),
        count("Embedded by that refresh", "refreshed_chunks"),
        Row("Peak memory", ours["peak"], peer.get("peak"), "GB", "1.5, no torch in the kernel", is_lean),
    ]


def _faster(work: str, ours: float, peer: float | None, times: int) -> Row:
    met = None if peer is None else peer >= times * ours
    return Row(work, ours, peer, "s", f"{times}× faster" if times > 1 else "level", met)


def quality_rows(
    data: Path, peers: Peers = NO_PEERS, vectors: bool = True, folder: Path | None = None
) -> list[Row]:
    """Scores the queries in `data`/search/queries.json. A `folder` keeps the packages and our vectors."""
    corpora = json.loads((data / "search/queries.json").read_bytes())["corpora"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (folder or Path(scratch)).resolve()

        def scored(tool: str, python: str | None, model: str) -> tuple[float | None, float | None]:
            return _quality(tool, python, model, corpora, folder) if python else (None, None)

        def row(work: str, ours: Any, peer: float | None, unit: str, target: float) -> Row:
            return Row(
                work, ours, peer, unit, str(target) if target else "", ours >= target if target else None
            )

        words, semble = (
            scored("ours", sys.executable, "none"),
            scored("semble", peers.semble, peers.semble_model),
        )
        rows = [
            row("NDCG@10 without vectors, beside semble", words[0], semble[0], "", 0.87),
            row("Right file first without vectors, beside semble", words[1], semble[1], "%", 0),
        ]
        if vectors:
            both, original = (
                scored("ours", sys.executable, GEMMA),
                scored("superqode", peers.superqode, GEMMA),
            )
            rows.append(row("NDCG@10", both[0], original[0], "", 0.93))
            rows.append(row("Right file first", both[1], original[1], "%", 83))
    return rows


def ndcg_at_10(ranking: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(10)]
    found = sum(gain for gain, path in zip(gains, ranking, strict=False) if path in relevant)
    return found / sum(gains[: len(relevant)])


def _quality(tool: str, python: str, model: str, corpora: list[Any], folder: Path) -> tuple[float, float]:
    judged: list[tuple[list[str], set[str]]] = []
    for corpus in corpora:
        root, queries = _fetched(corpus, folder), corpus["queries"]
        job = {"measure": "rankings", "root": str(root), "model": model}
        rankings = _run(tool, python, job | {"queries": [query["query"] for query in queries]}, folder)
        judged += zip(rankings, ({*q["relevant"], *q.get("secondary", [])} for q in queries), strict=True)
    firsts = [bool(relevant.intersection(ranking[:1])) for ranking, relevant in judged]
    return statistics.mean(ndcg_at_10(*pair) for pair in judged), 100 * statistics.mean(firsts)


def _fetched(corpus: dict[str, Any], folder: Path) -> Path:
    """The corpus's pinned package, unpacked as a Git repository, which superqode needs."""
    place: Path = folder / corpus["name"]
    root: Path = (
        place / corpus["root"] if corpus["registry"] == "pypi" else place / "package" / corpus["root"]
    )
    if not root.exists():
        place.mkdir(parents=True, exist_ok=True)
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        fetch = pip if corpus["registry"] == "pypi" else ["npm", "pack", "--silent"]
        subprocess.run([*fetch, corpus["requirement"]], cwd=place, check=True, stdout=subprocess.DEVNULL)
        [archive] = place.iterdir()
        shutil.unpack_archive(archive, place, "zip" if archive.suffix == ".whl" else None)
        subprocess.run(["git", "init", "--quiet", root], check=True)
    return root


def _timings(tool: str, python: str | None, model: str, chunks: int) -> Any:
    if not python:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "project")
        subprocess.run(["git", "init", "--quiet", root], check=True)
        edited = _copy_library(root, chunks)
        job = {"measure": "timings", "root": str(root), "model": model, "queries": QUERIES}
        return _run(tool, python, job | {"edited": str(edited)}, Path(scratch))


def _copy_library(root: Path, chunks: int) -> Path:
    """Copy whole files, up to `chunks` chunks. Returns the one with the most, which is the one to edit."""
    sizes: dict[Path, int] = {}
    for source in sorted(Path(sysconfig.get_path("stdlib"), "email").glob("[a-z]*.py"), reverse=True):
        size = len(python_chunks(source.read_text("utf-8")))
        if sum(sizes.values()) + size <= chunks:
            sizes[Path(shutil.copy(source, root))] = size
    return max(sizes, key=lambda file: sizes[file])


def _run(tool: str, python: str, job: dict[str, Any], folder: Path) -> Any:
    offline = ["unshare", "--map-root-user", "--net"] if tool != "ours" and shutil.which("unshare") else []
    driver = str(Path(__file__).with_name("search_subjects.py"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CODEGEM_")}
    environment |= {"CODEGEM_HOME": str(folder / "home"), "XDG_CACHE_HOME": str(folder / "cache")}
    environment |= {"HF_HOME": HF_HOME, "HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    done = subprocess.run(
        [*offline, python, "-P", driver, tool, json.dumps(job)],
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{tool} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    from benchmarks.search_scale import scale_rows

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["words", "speed", "scale", "quality"])
    parser.add_argument("--superqode", metavar="PYTHON")
    parser.add_argument("--semble", metavar="PYTHON")
    parser.add_argument("--semble-model", default=SEMBLE_MODEL)
    parser.add_argument("--chunks", type=int, help="200,000 for scale, else 512")
    parser.add_argument("--data", type=Path, default=os.environ.get("PUBLIC_DATA", "."))
    parser.add_argument("--folder", type=Path, help="keeps the packages and their vectors between runs")
    parser.add_argument("--no-vectors", action="store_true")
    options = parser.parse_args()
    peers = Peers(options.superqode, options.semble, options.semble_model)
    if options.part in ("words", "speed"):
        rows = (words_rows if options.part == "words" else speed_rows)(peers, options.chunks or 512)
    elif options.part == "scale":
        rows = scale_rows(options.chunks or 200_000)
    else:
        rows = quality_rows(options.data, peers, not options.no_vectors, options.folder)
    print(DataFrame(rows).to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
