"""One open index: where the files, the store, the two tiers and the ranking meet."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.retrieval.catalog import Catalog
from codegem_jupyter.retrieval.encoders import Encoder
from codegem_jupyter.retrieval.mirror import Mirror
from codegem_jupyter.retrieval.progress import POLL_SECONDS, Watch
from codegem_jupyter.retrieval.ranking import Evidence, Ranked, rank
from codegem_jupyter.retrieval.results import Coverage, FileRow, Hit, Results
from codegem_jupyter.retrieval.semantic import SemanticTier
from codegem_jupyter.retrieval.sources import is_within
from codegem_jupyter.retrieval.store import Store
from codegem_jupyter.retrieval.words import query_identifiers, query_terms

ATTEMPTS = 3  # a file may change between its indexing and its showing


class Engine:
    def __init__(self, root: Path, scope: Sequence[str], path: Path, encoder: Encoder | None) -> None:
        self.store = Store(path)
        self._mirror = Mirror(root, scope, self.store)
        self._refreshing = threading.Lock()
        self._semantic = SemanticTier(encoder, self.store) if encoder else None

    def close(self) -> None:
        if self._semantic:
            self._semantic.close()
        self.store.close()

    def find(self, query: str, limit: int, within: Sequence[str] | None, fill: bool, watch: Watch) -> Results:
        for _ in range(ATTEMPTS):
            catalog = self._refresh(watch)
            if not len(catalog):
                return Results([], Coverage(0, 0, "There is no source code or prose in the scope."))
            evidence = self._evidence(catalog, query, within)
            meaning = self._semantic and self._semantic.meaning(catalog, query, watch)
            ranked = rank(catalog, evidence, meaning, limit)
            hits = [hit for best in ranked if (hit := self._hit(catalog, best))]
            if len(hits) == len(ranked):
                break
        if fill and self._semantic:
            self._semantic.fill(catalog, [best.file for best in ranked])
        return Results(hits, self.coverage(is_unused=not meaning))

    def update(self, watch: Watch) -> list[FileRow]:
        catalog = self._refresh(watch)
        before = after = np.zeros(len(catalog), bool)
        if self._semantic:
            before = self._semantic.has_vector(catalog)
            self._semantic.complete(catalog, watch)
            after = self._semantic.has_vector(catalog)
        counts = (catalog.sizes, catalog.count(after & ~before), catalog.count(before))
        rows = zip(catalog.files, *(count.tolist() for count in counts), strict=True)
        return sorted((FileRow(file.path, *numbers) for file, *numbers in rows), key=lambda row: row.path)

    def coverage(self, is_unused: bool = False) -> Coverage:
        catalog = self._mirror.catalog
        if not self._semantic:
            return Coverage(len(catalog), 0, "Searching by words alone, as embedding_model is `none`.")
        return self._semantic.coverage(catalog, is_unused)

    def _refresh(self, watch: Watch) -> Catalog:
        watch.check()
        while not self._refreshing.acquire(timeout=POLL_SECONDS):
            watch.check()
        try:
            self._mirror.refresh(watch)
            return self._mirror.catalog
        finally:
            self._refreshing.release()

    def _evidence(self, catalog: Catalog, query: str, within: Sequence[str] | None) -> Evidence:
        wanted = np.array([is_within(file.path, within) for file in catalog.files] if within else True)
        if not wanted.any():
            raise CodeGemError("Nothing there is indexed: it is data, ignored, or outside the scope setting.")
        terms, names = query_terms(query), query_identifiers(query)
        defines = np.zeros(len(catalog), np.float32)
        for name in names:
            here = catalog.spread([(chunk_id, 1) for chunk_id in self.store.definers(name)])
            defines += here / len(names) / np.sqrt(np.count_nonzero(catalog.count(here > 0)) or 1)
        return Evidence(query, terms, catalog.spread(self.store.matches(terms)), defines, wanted)

    def _hit(self, catalog: Catalog, best: Ranked) -> Hit | None:
        file = catalog.files[best.file]
        if not (chunk := self._mirror.verified(file, int(catalog.ids[best.position]))):
            return None
        score = round(best.score, 4)
        return Hit(file.path, chunk.cell, chunk.start_line, chunk.end_line, chunk.symbol, score, chunk.text)
