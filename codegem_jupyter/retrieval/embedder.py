"""The thread that feeds the encoder: queries first, and between them the chunks that lack a vector."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.retrieval.chunks import Passage
from codegem_jupyter.retrieval.encoders import Encoder
from codegem_jupyter.retrieval.store import Store

T = TypeVar("T")
_Work = tuple[Callable[[], Any], Future[Any]]

IDLE_SECONDS = 300.0
# A query waits for the batch in progress, so batches are sized to take about this long on any hardware.
BATCH_SECONDS = 0.3
BATCH_CHARS = (800, 50_000)


class Embedder:
    def __init__(self, encoder: Encoder, store: Store) -> None:
        self.encoder, self._store = encoder, store
        self.failure: CodeGemError | None = None  # why the last job failed, if it did
        self._jobs: deque[_Work] = deque()
        self._backlog: deque[int] = deque()
        self._in_flight = self._aborts = 0
        self._batch_chars = BATCH_CHARS[0]
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._is_closed = False
        self._resting = threading.Event()
        self._resting.set()

    @property
    def remaining(self) -> int:
        """How many chunks are still to be done."""
        with self._changed:
            return len(self._backlog) + self._in_flight

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Have the encoder called ahead of the backlog."""
        future: Future[T] = Future()
        with self._changed:
            self._jobs.append((job, future))
            self._wake()
        return future

    def fill(self, chunk_ids: Iterable[int]) -> None:
        """Embed these chunks, in this order, in place of any that were asked for before."""
        with self._changed:
            self._backlog = deque(chunk_ids)
            if self._backlog:
                self._wake()

    def abort(self) -> None:
        """Drop all that was asked for, and end the call in progress."""
        with self._changed:
            self._backlog.clear()
            while self._jobs:
                self._jobs.pop()[1].set_exception(CodeGemError("The encoder was stopped."))
            self._aborts += 1
        # A job that has just been taken may yet start the worker. A request to a server is left to run out.
        for _ in range(10):
            was_resting = self._resting.is_set()
            self.encoder.close()
            if was_resting:
                break
            self._resting.wait(0.02)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self.abort()

    def _wake(self) -> None:
        if not self._thread:
            self._thread = threading.Thread(target=self._serve, name="codegem-embedder", daemon=True)
            self._thread.start()
        self._changed.notify()

    def _serve(self) -> None:
        while work := self._next_job():
            job, future = work
            aborts = self._aborts
            try:
                result = job()
            except Exception as error:  # noqa: BLE001 - whoever waits on this thread must hear of it
                failure = error if isinstance(error, CodeGemError) else CodeGemError(repr(error))
                if aborts == self._aborts:  # and not merely stopped
                    self.failure = failure
                    self.fill([])
                future.set_exception(failure)
            else:
                self.failure = None
                future.set_result(result)
            self._in_flight = 0
            self._resting.set()

    def _next_job(self) -> _Work | None:
        """None once closed or long idle, and then the encoder is let go."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._backlog or self._is_closed, IDLE_SECONDS)
            if self._is_closed or not (self._jobs or self._backlog):
                self.abort()
                self._thread = None
                return None
            self._resting.clear()
            return self._jobs.popleft() if self._jobs else (self._embed_a_batch, Future())

    def _embed_a_batch(self) -> None:
        if batch := self._next_batch():
            began = time.perf_counter()
            vectors = self.encoder.encode(list(batch.values()))
            speed = sum(len(passage.text) for passage in batch.values()) / (time.perf_counter() - began)
            self._batch_chars = min(max(int(speed * BATCH_SECONDS), BATCH_CHARS[0]), BATCH_CHARS[1])
            self._store.put_vectors(self.encoder.space, batch, vectors)

    def _next_batch(self) -> dict[int, Passage]:
        """The next passages by key, less any that a twin or another kernel has seen to meanwhile."""
        batch: dict[int, Passage] = {}
        chars = 0
        while chars < self._batch_chars and (chunk_id := self._take()) is not None:
            chunk = self._store.chunks([chunk_id]).get(chunk_id)
            if chunk and not self._store.has_vector(self.encoder.space, (passage := chunk.passage).key):
                batch[passage.key] = passage
                chars += len(passage.text)
        return batch

    def _take(self) -> int | None:
        with self._changed:
            if not self._backlog:
                return None
            self._in_flight += 1
            return self._backlog.popleft()
