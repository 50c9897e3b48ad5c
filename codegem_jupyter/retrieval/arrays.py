"""The stored chunks and vectors as arrays, for ranking."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np

from codegem_jupyter.retrieval.store import FILE_SHIFT, Flags, Floats, Ids, Store, StoredFile


class ChunkTable:
    """Some files' chunks in one row, file after file. A chunk's index in that row is its position."""

    def __init__(self, files: Iterable[StoredFile]) -> None:
        self.files = [file for file in files if file.keys]
        self.keys: Ids = np.frombuffer(b"".join(file.keys for file in self.files), "<i8")
        self.sizes: Ids = np.array([file.size for file in self.files], np.int64)
        self.starts: Ids = np.cumsum(self.sizes) - self.sizes
        first_ids = np.array([file.id for file in self.files], np.int64) << FILE_SHIFT
        self.ids: Ids = np.repeat(first_ids - self.starts, self.sizes) + np.arange(len(self.keys))
        self._edges = [*self.starts.tolist(), len(self.keys)]

    def __len__(self) -> int:
        return len(self.keys)

    def span(self, file: int) -> slice:
        return slice(self._edges[file], self._edges[file + 1])

    def count(self, flags: Flags) -> Ids:
        """How many of each file's chunks are flagged."""
        return np.add.reduceat(flags, self.starts, dtype=np.int64)

    def best(self, scores: Floats) -> Floats:
        """The highest score among each file's chunks."""
        return np.maximum.reduceat(scores, self.starts)

    def strongest(self, file: int, scores: Floats) -> int:
        """The id of the file's chunk with the highest score."""
        span = self.span(file)
        return int(self.ids[span][scores[span].argmax()])

    def spread(self, scores: Sequence[tuple[int, float]]) -> Floats:
        """Scores given by chunk id, laid out by position. Chunks of other files are left out."""
        given = np.array(scores, [("id", np.int64), ("score", np.float32)])
        positions = np.searchsorted(self.ids, given["id"])
        is_here = self.ids.take(positions, mode="clip") == given["id"]
        spread = np.zeros(len(self), np.float32)
        spread[positions[is_here]] = given["score"][is_here]
        return spread


class Vectors:
    """One encoder's vectors, kept in step with the store."""

    def __init__(self, store: Store, space: str, dimensions: int) -> None:
        self._store, self._space = store, space
        self._matrix: Floats = np.empty((0, dimensions), np.float32)
        self._row_of: dict[int, int] = {}
        self._count = self._last_id = 0
        self._aligned: tuple[ChunkTable, Ids] | None = None
        self._lock = threading.Lock()

    def of(self, table: ChunkTable) -> tuple[Floats, Ids]:
        """A matrix of vectors, and each chunk's row in it: -1 while it has none."""
        with self._lock:
            while page := self._store.vectors_after(self._space, self._last_id):
                self._append(page)
            if not self._aligned or self._aligned[0] is not table:
                rows = [self._row_of.get(key, -1) for key in table.keys.tolist()]
                self._aligned = table, np.array(rows, np.int64)
            return self._matrix[: self._count], self._aligned[1]

    def _append(self, page: list[tuple[int, int, bytes]]) -> None:
        ids, keys, vectors = zip(*page, strict=True)
        start, stop, width = self._count, self._count + len(page), self._matrix.shape[1]
        if stop > len(self._matrix):
            grown = np.empty((2 * stop, width), np.float32)  # rows cost no memory until they are written
            grown[:start] = self._matrix[:start]
            self._matrix = grown
        self._matrix[start:stop] = np.frombuffer(b"".join(vectors), "<f4").reshape(-1, width)
        self._row_of.update(zip(keys, range(start, stop), strict=True))
        self._count, self._last_id, self._aligned = stop, ids[-1], None
