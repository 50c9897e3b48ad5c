"""The second tier: deciding when to embed, and whether a search should wait for the encoder."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait

import numpy as np

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.retrieval.arrays import ChunkTable, Vectors
from codegem_jupyter.retrieval.embedder import Embedder
from codegem_jupyter.retrieval.encoders import Encoder
from codegem_jupyter.retrieval.progress import POLL_SECONDS, Watch
from codegem_jupyter.retrieval.ranking import Meaning
from codegem_jupyter.retrieval.results import Coverage
from codegem_jupyter.retrieval.store import Flags, Floats, Store

# With this share of the chunks embedded, a search waits for the model to load. With less, it answers at once.
WORTH_WAITING = 0.5
LONGEST_WAIT_SECONDS = 60
SPARE_VECTORS = 20_000


class SemanticTier:
    def __init__(self, encoder: Encoder, store: Store) -> None:
        self._encoder, self._store = encoder, store
        self._embedder = Embedder(encoder, store)
        self._vectors = Vectors(store, encoder.space, encoder.dimensions)

    def close(self) -> None:
        self._embedder.close()

    def has_vector(self, table: ChunkTable) -> Flags:
        return self._vectors.of(table)[1] >= 0

    def ask(self, table: ChunkTable, query: str) -> Future[Floats] | None:
        """Start encoding `query`, unless the vectors are too few to wait for or there is no encoder."""
        embedded = self.has_vector(table).sum()
        needed = 1 if self._encoder.is_warm else max(1, WORTH_WAITING * len(table))
        if embedded < needed or self._obstacle():
            return None
        return self._embedder.submit(lambda: self._encoder.encode([query])[0])

    def answer(self, future: Future[Floats], watch: Watch) -> Floats | None:
        """The query's vector, unless the encoder fails or takes too long."""
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while not wait([future], POLL_SECONDS).done:
            # An encoder that failed last time is tried again, but not waited for.
            if self._embedder.failure or time.monotonic() > deadline:
                return None
            watch.report(f"Waiting for {self._encoder.model}")
        return None if future.exception() else future.result()

    def meaning(self, table: ChunkTable, query_vector: Floats) -> Meaning | None:
        matrix, rows = self._vectors.of(table)
        return None if (rows < 0).all() else Meaning(query_vector, matrix, rows)

    def fill(self, table: ChunkTable, likely: Sequence[int]) -> None:
        """Embed what is missing in the background, beginning with the files numbered in `likely`."""
        if not self.has_vector(table).all() and not self._obstacle():
            self._embedder.fill(self._missing(table, likely))

    def embed(self, table: ChunkTable, watch: Watch) -> None:
        """Embed what is missing, and wait for it."""
        self._load(watch)
        missing = self._missing(table, [])
        self._embedder.fill(missing)
        try:
            while remaining := self._embedder.remaining:
                watch.report("Embedding chunks", max(len(missing) - remaining, 0), len(missing))
                time.sleep(POLL_SECONDS)
        finally:
            self._embedder.fill([])
        if failure := self._embedder.failure:
            raise failure
        watch.report("Embedding chunks", len(missing), len(missing))
        self._store.prune_vectors(SPARE_VECTORS)

    def coverage(self, table: ChunkTable, is_unused: bool = False) -> Coverage:
        """`is_unused` says that the search in hand had to do without the vectors."""
        embedded = int(self.has_vector(table).sum())
        notes = ["Searching by words alone."] if is_unused else []
        if embedded < len(table) or is_unused:
            if reason := self._obstacle() or self._embedder.failure:
                notes.append(str(reason))
            elif embedded == len(table):
                notes.append("The encoder is still loading.")
            elif self._embedder.remaining:
                notes.append("The rest are being embedded.")
            else:
                notes.append("The `index` command embeds the rest.")
        return Coverage(len(table), embedded, " ".join(notes))

    def _obstacle(self) -> str:
        """What keeps the encoder from starting unasked."""
        if self._encoder.is_warm:
            return ""
        try:
            self._encoder.check_installed()
            if self._encoder.is_downloaded():
                return ""
        except CodeGemError as error:
            return str(error)
        return f"The `index` command downloads {self._download()} and embeds the chunks."

    def _download(self) -> str:
        model = self._encoder.model
        return f"{model} (1.5 GB)" if model == "google/embeddinggemma-2" else model

    def _load(self, watch: Watch) -> None:
        self._encoder.check_installed()
        is_here = self._encoder.is_downloaded()
        stage = f"Loading {self._encoder.model}" if is_here else f"Downloading {self._download()}"
        future = self._embedder.submit(self._encoder.load)
        try:
            while not wait([future], POLL_SECONDS).done:
                watch.report(stage)
        except BaseException:
            self._embedder.abort()  # a download must not outlive the wish for it
            raise
        future.result()

    def _missing(self, table: ChunkTable, likely: Sequence[int]) -> list[int]:
        """The chunks without a vector. Chance orders the files, so that two kernels take different ones."""
        turns = np.random.default_rng().random(len(table.files))
        turns[list(likely)] = np.arange(-len(likely), 0)
        missing = ~self.has_vector(table)
        order = np.argsort(np.repeat(turns, table.sizes)[missing], kind="stable")
        return list(table.ids[missing][order].tolist())
