"""A search of a very large project: real code, real query encoding, and random vectors for the chunks."""

import itertools
import os
import shutil
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.rows import Row, at_least, at_most
from benchmarks.search_runner import GEMMA
from benchmarks.search_speed import QUERIES
from benchmarks.search_subjects import median_seconds
from codegem_jupyter import CodeIndex
from codegem_jupyter.retrieval.arrays import ChunkTable
from codegem_jupyter.retrieval.store import Store


def scale_rows(chunks: int = 200_000) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, CODEGEM_HOME=f"{scratch}/home"):
        root = Path(scratch, "project")
        root.mkdir()
        with CodeIndex(root, embedding_model="none") as index:
            size, reading = _grow(index, chunks)
            by_words = median_seconds(index.find, QUERIES)
        _invent_vectors(index.path)
        with CodeIndex(root, embedding_model=GEMMA) as index:
            index.update()
            while index.find(QUERIES[0]).coverage.note:  # until the encoder has loaded
                time.sleep(1)
            by_both = median_seconds(index.find, QUERIES)
    yield at_least("Largest project", size, None, "chunks", 200_000)
    yield Row("Reading it for the first time", reading, None, "s")
    yield at_most("A search of it without vectors", by_words, None, "s", 0.3)
    yield at_most("A search of it", by_both, None, "s", 0.3)


def _grow(index: CodeIndex, chunks: int) -> tuple[int, float]:
    """Copy installed code in until there are `chunks`. Returns their number, and the time to index them."""
    sources, size, seconds = _installed_code(), 0, 0.0
    while size < chunks:
        for source, name in itertools.islice(sources, max(10, (chunks - size) // 100)):
            (index.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, index.root / name)
        began = time.perf_counter()
        size = sum(row.chunks for row in index.update())
        seconds += time.perf_counter() - began
    return size, seconds


def _installed_code() -> Iterator[tuple[Path, Path]]:
    packages = Path(sysconfig.get_path("purelib"))
    for copy in itertools.count():
        for source in sorted(packages.rglob("*.py")):
            yield source, str(copy) / source.relative_to(packages)


def _invent_vectors(path: Path) -> None:
    with closing(Store(path)) as store:
        keys = np.unique(ChunkTable(store.files()).keys)
        vectors = np.random.default_rng(0).standard_normal((len(keys), 256), np.float32)
        store.put_vectors(
            f"{GEMMA} 256", keys.tolist(), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        )
