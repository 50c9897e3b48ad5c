"""The index as its users see it."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.files import printable
from codegem_jupyter.folders import state_folder
from codegem_jupyter.retrieval.encoders import open_encoder
from codegem_jupyter.retrieval.engine import Engine, Query
from codegem_jupyter.retrieval.progress import OnProgress, Watch, progress_bars
from codegem_jupyter.retrieval.results import Coverage, FileRow, Hit, Results
from codegem_jupyter.retrieval.sources import resolved_scope
from codegem_jupyter.retrieval.store import CorruptIndexError
from codegem_jupyter.settings import FIELDS, Settings

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")
PathName = str | os.PathLike[str]

MAX_QUERY_CHARS = 2000


class CodeIndex:
    """Searches the code under `root`, or only the files and folders in `scope`.

    Full-text search answers at once. With the `semantic` extra, vectors fill in behind it.
    """

    _shared: ClassVar[dict[Path, "CodeIndex"]] = {}

    def __init__(
        self, root: PathName = ".", scope: PathName | Sequence[PathName] | None = None, **settings: object
    ) -> None:
        scope = [scope] if isinstance(scope, str | os.PathLike) else scope
        self._configure(Path(root), Settings.load({"scope": scope, **settings}))

    @classmethod
    def shared(cls, root: Path, settings: Settings) -> "CodeIndex":
        """The process's one index of `root`, which stays warm while its settings are the same."""
        folder = state_folder(root)
        index = cls._shared.get(folder)
        used = [name for name in FIELDS if name in ("scope", "mcp_servers") or name.startswith("embedding_")]
        if not index or any(getattr(index._settings, name) != getattr(settings, name) for name in used):
            index = cls.__new__(cls)
            index._configure(root, settings)
            cls._shared[folder] = index
        return index

    def _configure(self, root: Path, settings: Settings) -> None:
        self.root = root.expanduser().resolve()
        if not self.root.is_dir():
            raise CodeGemError(
                f"{root} is not a folder. Give the project's folder as root, and files as scope."
            )
        resolved_scope(self.root, settings.scope)
        self.path = state_folder(self.root) / "index.sqlite3"
        self._settings = settings
        self._encoder = open_encoder(settings)
        self._engine: Engine | None = None
        self._lock = threading.RLock()

    def build(self) -> "DataFrame":
        """Give every chunk a vector, downloading the model if need be. Returns a row for each file."""
        with progress_bars() as progress:
            return _frame(FileRow, self.update(progress))

    def search(self, query: str, limit: int = 10) -> "DataFrame":
        """The best files for `query`, each with its strongest chunk.

        The frame's `attrs["coverage"]` says how much is embedded.
        """
        with progress_bars() as progress:
            results = self.find(query, limit, progress=progress)
        frame = _frame(Hit, results.hits)
        frame.attrs["coverage"] = str(results.coverage)
        return frame

    def update(
        self, progress: OnProgress | None = None, cancel: threading.Event | None = None
    ) -> list[FileRow]:
        """`build` without pandas. Once `cancel` is set, it raises `concurrent.futures.CancelledError`."""
        return self._run(lambda engine: engine.update(Watch(progress, cancel)))

    def find(
        self,
        query: str,
        limit: int = 10,
        *,
        under: Path | None = None,
        fill: bool = True,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
    ) -> Results:
        """`search` without pandas, kept to the file or folder `under`.

        With `fill`, the chunks that lack a vector are then embedded in the background.
        """
        if not isinstance(query, str) or not query.strip():
            raise CodeGemError("The query must be some text. Say what to look for, in words or as a name.")
        if not isinstance(limit, Integral) or limit < 1:
            raise CodeGemError(f"limit must be a whole number of at least 1, not {limit!r}.")
        query = printable(query.strip()[:MAX_QUERY_CHARS])
        within = resolved_scope(self.root, [str(under)]) if under else None
        request = Query(query, limit, within, fill)
        return self._run(lambda engine: engine.find(request, Watch(progress, cancel)))

    def coverage(self) -> Coverage:
        """How many of the chunks that the last search or build saw have a vector by now."""
        return self._run(Engine.coverage)

    def close(self) -> None:
        """End the encoder's process and any embedding in the background. The index can be used again."""
        with self._lock:
            if self._engine:
                self._close_engine()
                self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, work: Callable[[Engine], T]) -> T:
        try:
            return work(self._open())
        except CorruptIndexError:
            self.close()
            self.path.unlink(missing_ok=True)
            return work(self._open())

    def _open(self) -> Engine:
        with self._lock:
            if self._engine and not self._engine.store.is_in_place():
                self.close()
            if not self._engine:
                self._engine = Engine(self.root, self._settings, self.path, self._encoder)
                self._close_engine = weakref.finalize(self, self._engine.close)
            return self._engine


def _frame(kind: type[Any], rows: Sequence[object]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame({field.name: [getattr(row, field.name) for row in rows] for field in fields(kind)})
