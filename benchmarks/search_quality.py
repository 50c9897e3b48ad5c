"""How often the code index finds the right file, beside the original CodeGem (superqode) and semble."""

import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.rows import Row, at_least
from benchmarks.search_runner import GEMMA, Peers, run_job


def quality_rows(data: Path, peers: Peers, vectors: bool = True, keep: Path | None = None) -> Iterator[Row]:
    """Scores the queries in `data`/search/queries.json. The folder `keep` saves the packages and vectors."""
    corpora = json.loads((data / "search/queries.json").read_bytes())["corpora"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (keep or Path(scratch)).resolve()

        def peer_scores(tool: str, python: str | None, model: str) -> tuple[float | None, float | None]:
            return _scores(tool, python, model, corpora, folder) if python else (None, None)

        ndcg, firsts = _scores("ours", sys.executable, "none", corpora, folder)
        peer_ndcg, peer_firsts = peer_scores("semble", peers.semble, peers.semble_model)
        yield at_least("NDCG@10 without vectors, beside semble", ndcg, peer_ndcg, "", 0.91)
        yield Row("Right file first without vectors, beside semble", firsts, peer_firsts, "%")
        if vectors:
            ndcg, firsts = _scores("ours", sys.executable, GEMMA, corpora, folder)
            peer_ndcg, peer_firsts = peer_scores("superqode", peers.superqode, GEMMA)
            yield at_least("NDCG@10", ndcg, peer_ndcg, "", 0.935)
            yield at_least("Right file first", firsts, peer_firsts, "%", 83)


def ndcg_at_10(ranking: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(10)]
    found = sum(gain for gain, path in zip(gains, ranking, strict=False) if path in relevant)
    return found / sum(gains[: len(relevant)])


def _scores(tool: str, python: str, model: str, corpora: list[Any], folder: Path) -> tuple[float, float]:
    judged: list[tuple[list[str], set[str]]] = []
    for corpus in corpora:
        root, queries = _fetched(corpus, folder), corpus["queries"]
        job = {"measure": "rankings", "root": str(root), "model": model}
        rankings = run_job(tool, python, job | {"queries": [query["query"] for query in queries]}, folder)
        judged += zip(rankings, ({*q["relevant"], *q.get("secondary", [])} for q in queries), strict=True)
    firsts = [bool(relevant.intersection(ranking[:1])) for ranking, relevant in judged]
    return round(statistics.mean(ndcg_at_10(*pair) for pair in judged), 3), 100 * statistics.mean(firsts)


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
