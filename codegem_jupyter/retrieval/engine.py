"""One open index: where the files, the store, the two tiers and the ranking meet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.retrieval.arrays import ChunkTable
from codegem_jupyter.retrieval.chunks import Chunk
from codegem_jupyter.retrieval.encoders import Encoder
from codegem_jupyter.retrieval.indexer import Indexer
from codegem_jupyter.retrieval.progress import POLL_SECONDS, Watch
from codegem_jupyter.retrieval.ranking import Evidence, Ranked, rank
from codegem_jupyter.retrieval.results import Coverage, FileRow, Hit, Results
from codegem_jupyter.retrieval.semantic import SemanticTier
from codegem_jupyter.retrieval.sources import is_within
from codegem_jupyter.retrieval.store import Flags, Floats, Store, StoredFile
from codegem_jupyter.retrieval.words import query_identifiers, query_terms
from codegem_jupyter.settings import Settings


class Query(NamedTuple):
    query: str
    limit: int
    within: Sequence[str] | None  # a resolved scope
    fill: bool


class Engine:
    def __init__(self, root: Path, settings: Settings, path: Path, encoder: Encoder | None) -> None:
        self.store = Store(path)
        self._indexer = Indexer(root, settings, self.store)
        self._lock_file = path.with_suffix(".lock")
        self._semantic = SemanticTier(encoder, self.store) if encoder else None

    def close(self) -> None:
        if self._semantic:
            self._semantic.close()
        self.store.close()

    def find(self, request: Query, watch: Watch) -> Results:
        semantic = self._semantic
        # From the second search on, the query is encoded while the files are checked.
        asked = semantic.ask(self._indexer.table, request.query) if semantic else None
        with self._exclusively(watch):
            table = self._indexer.refresh(watch)
            if not (semantic and (asked := asked or semantic.ask(table, request.query))):
                return self._results(request, None, watch)
        vector = semantic.answer(asked, watch)  # may wait for the model, so others may search meanwhile
        with self._exclusively(watch):
            self._indexer.reload()
            return self._results(request, vector, watch)

    def update(self, watch: Watch) -> list[FileRow]:
        with self._exclusively(watch):
            table = self._indexer.refresh(watch)
        had = has = self._has_vector(table)
        old_keys = table.keys[had]
        while self._semantic and not has.all():
            self._semantic.embed(table, watch)
            with self._exclusively(watch):
                table = self._indexer.reload()  # a search may have read a changed file meanwhile
            had, has = np.isin(table.keys, old_keys), self._has_vector(table)
        counts = (table.sizes, table.count(has & ~had), table.count(had))
        rows = zip(table.files, *(count.tolist() for count in counts), strict=True)
        return sorted((FileRow(file.path, *numbers) for file, *numbers in rows), key=lambda row: row.path)

    def coverage(self, is_unused: bool = False) -> Coverage:
        table = self._indexer.table
        if not len(table):
            return Coverage(0, 0, "No source code or prose has been found in the scope.")
        if not self._semantic:
            return Coverage(len(table), 0, "Searching by words alone, as embedding_model is `none`.")
        return self._semantic.coverage(table, is_unused)

    def _has_vector(self, table: ChunkTable) -> Flags:
        return self._semantic.has_vector(table) if self._semantic else np.zeros(len(table), bool)

    @contextmanager
    def _exclusively(self, watch: Watch) -> Iterator[None]:
        """Keep other threads and kernels from changing the stored chunks. Vectors may still be added."""
        watch.check()
        lock = FileLock(self._lock_file, timeout=POLL_SECONDS, poll_interval=POLL_SECONDS / 5)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                watch.report("Waiting for another search")
        try:
            yield
        finally:
            lock.release()

    def _results(self, request: Query, vector: Floats | None, watch: Watch) -> Results:
        ranked, hits = self._search(self._indexer.table, request, vector)
        if len(hits) < len(ranked):  # a file has changed since it was read
            ranked, hits = self._search(self._indexer.refresh(watch), request, vector)
        if request.fill and self._semantic:
            self._semantic.fill(self._indexer.table, [best.file for best in ranked])
        return Results(hits, self.coverage(is_unused=vector is None))

    def _search(
        self, table: ChunkTable, request: Query, vector: Floats | None
    ) -> tuple[list[Ranked], list[Hit]]:
        if not len(table):
            return [], []
        meaning = self._semantic.meaning(table, vector) if self._semantic and vector is not None else None
        ranked = rank(table, self._evidence(table, request.query, request.within), meaning, request.limit)
        chunks = self.store.chunks([best.chunk_id for best in ranked])
        hits = (self._hit(table.files[best.file], chunks.get(best.chunk_id), best.score) for best in ranked)
        return ranked, list(filter(None, hits))

    def _evidence(self, table: ChunkTable, query: str, within: Sequence[str] | None) -> Evidence:
        wanted = [is_within(file.path, within) for file in table.files] if within else [True]
        if not any(wanted):
            raise CodeGemError("Nothing there is indexed: it is data, ignored, or outside the scope setting.")
        terms, names = query_terms(query), query_identifiers(query)
        defines = np.zeros(len(table), np.float32)
        for name in names:
            here = table.spread([(chunk_id, 1) for chunk_id in self.store.definers(name)])
            defines += here / len(names) / np.sqrt(np.count_nonzero(table.count(here > 0)) or 1)
        matches = self.store.matches(terms, self._indexer.stored_chunks)
        return Evidence(query, terms, table.spread(matches), defines, np.array(wanted))

    def _hit(self, file: StoredFile, chunk: Chunk | None, score: float) -> Hit | None:
        if not (chunk and self._indexer.is_current(file)):
            self.store.remove([file.path])  # so the next refresh reads it again
            return None
        # Another kernel, which knows fewer secrets, may have stored it.
        excerpt = self._indexer.secrets.mask(chunk.text)
        return Hit(file.path, chunk.cell, chunk.start_line, chunk.end_line, chunk.symbol, score, excerpt)
