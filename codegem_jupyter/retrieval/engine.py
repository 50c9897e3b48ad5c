"""One open index: where the files, the store, the two tiers and the ranking meet."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import lock_descriptor, unlock_descriptor

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.retrieval.catalog import Catalog
from codegem_jupyter.retrieval.chunks import Chunk
from codegem_jupyter.retrieval.encoders import Encoder
from codegem_jupyter.retrieval.mirror import Mirror
from codegem_jupyter.retrieval.progress import Watch
from codegem_jupyter.retrieval.ranking import Evidence, Ranked, rank
from codegem_jupyter.retrieval.results import Coverage, FileRow, Hit, Results
from codegem_jupyter.retrieval.semantic import SemanticTier
from codegem_jupyter.retrieval.sources import is_within
from codegem_jupyter.retrieval.store import Flags, Floats, Store, StoredFile
from codegem_jupyter.retrieval.words import query_identifiers, query_terms
from codegem_jupyter.settings import Settings


class Request(NamedTuple):
    query: str
    limit: int
    within: Sequence[str] | None  # a resolved scope
    fill: bool


class Engine:
    def __init__(self, root: Path, settings: Settings, path: Path, encoder: Encoder | None) -> None:
        self.store = Store(path)
        self._mirror = Mirror(root, settings, self.store)
        self._lock_file = path.with_suffix(".lock")
        self._semantic = SemanticTier(encoder, self.store) if encoder else None

    def close(self) -> None:
        if self._semantic:
            self._semantic.close()
        self.store.close()

    def find(self, request: Request, watch: Watch) -> Results:
        semantic = self._semantic
        # From the second search on, the query is encoded while the files are checked.
        asked = semantic.ask(self._mirror.catalog, request.query) if semantic else None
        with self._exclusively(watch):
            catalog = self._mirror.refresh(watch)
            if not (semantic and (asked := asked or semantic.ask(catalog, request.query))):
                return self._results(request, None, watch)
        vector = semantic.answer(asked, watch)  # may wait for the model, so others may search meanwhile
        with self._exclusively(watch):
            self._mirror.reload()
            return self._results(request, vector, watch)

    def update(self, watch: Watch) -> list[FileRow]:
        with self._exclusively(watch):
            catalog = self._mirror.refresh(watch)
        had = has = self._has_vector(catalog)
        old_keys = catalog.keys[had]
        while self._semantic and not has.all():
            self._semantic.embed(catalog, watch)
            with self._exclusively(watch):
                catalog = self._mirror.reload()  # a search may have read a changed file meanwhile
            had, has = np.isin(catalog.keys, old_keys), self._has_vector(catalog)
        counts = (catalog.sizes, catalog.count(has & ~had), catalog.count(had))
        rows = zip(catalog.files, *(count.tolist() for count in counts), strict=True)
        return sorted((FileRow(file.path, *numbers) for file, *numbers in rows), key=lambda row: row.path)

    def coverage(self, is_unused: bool = False) -> Coverage:
        catalog = self._mirror.catalog
        if not len(catalog):
            return Coverage(0, 0, "No source code or prose has been found in the scope.")
        if not self._semantic:
            return Coverage(len(catalog), 0, "Searching by words alone, as embedding_model is `none`.")
        return self._semantic.coverage(catalog, is_unused)

    def _has_vector(self, catalog: Catalog) -> Flags:
        return self._semantic.has_vector(catalog) if self._semantic else np.zeros(len(catalog), bool)

    @contextmanager
    def _exclusively(self, watch: Watch) -> Iterator[None]:
        """Keep other threads and kernels from changing the stored chunks. Vectors may still be added."""
        watch.check()
        # A whole `FileLock` would take an eighth of a search's time.
        with self._lock_file.open("ab", buffering=0) as lock:
            while not lock_descriptor(lock.fileno(), blocking=False):
                watch.report("Waiting for another search")
                time.sleep(0.01)
            try:
                yield
            finally:
                unlock_descriptor(lock.fileno())

    def _results(self, request: Request, vector: Floats | None, watch: Watch) -> Results:
        ranked, hits = self._search(self._mirror.catalog, request, vector)
        if len(hits) < len(ranked):  # a file has changed since it was read
            ranked, hits = self._search(self._mirror.refresh(watch), request, vector)
        if request.fill and self._semantic:
            self._semantic.fill(self._mirror.catalog, [best.file for best in ranked])
        return Results(hits, self.coverage(is_unused=vector is None))

    def _search(
        self, catalog: Catalog, request: Request, vector: Floats | None
    ) -> tuple[list[Ranked], list[Hit]]:
        if not len(catalog):
            return [], []
        meaning = self._semantic.meaning(catalog, vector) if self._semantic and vector is not None else None
        ranked = rank(catalog, self._evidence(catalog, request.query, request.within), meaning, request.limit)
        chunks = self.store.chunks([best.chunk_id for best in ranked])
        hits = (self._hit(catalog.files[best.file], chunks.get(best.chunk_id), best.score) for best in ranked)
        return ranked, list(filter(None, hits))

    def _evidence(self, catalog: Catalog, query: str, within: Sequence[str] | None) -> Evidence:
        wanted = [is_within(file.path, within) for file in catalog.files] if within else [True]
        if not any(wanted):
            raise CodeGemError("Nothing there is indexed: it is data, ignored, or outside the scope setting.")
        terms, names = query_terms(query), query_identifiers(query)
        defines = np.zeros(len(catalog), np.float32)
        for name in names:
            here = catalog.spread([(chunk_id, 1) for chunk_id in self.store.definers(name)])
            defines += here / len(names) / np.sqrt(np.count_nonzero(catalog.count(here > 0)) or 1)
        matches = self.store.matches(terms, self._mirror.stored_chunks)
        return Evidence(query, terms, catalog.spread(matches), defines, np.array(wanted))

    def _hit(self, file: StoredFile, chunk: Chunk | None, score: float) -> Hit | None:
        if not (chunk and self._mirror.is_current(file)):
            self.store.remove([file.path])  # so the next refresh reads it again
            return None
        # Another kernel, which knows fewer secrets, may have stored it.
        excerpt = self._mirror.secrets.mask(chunk.text)
        return Hit(file.path, chunk.cell, chunk.start_line, chunk.end_line, chunk.symbol, score, excerpt)
