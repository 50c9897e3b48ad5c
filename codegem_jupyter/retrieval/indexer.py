"""Keeping the store's copy of the project up to date."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.retrieval import sources
from codegem_jupyter.retrieval.arrays import ChunkTable
from codegem_jupyter.retrieval.progress import Watch
from codegem_jupyter.retrieval.store import NewFile, Store, StoredFile
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.settings import Settings

MAX_CHUNKS = 250_000
MAX_BYTES = 250 << 20  # of text files; this much can be refused before any is read
CHUNKS_A_COMMIT = 2000


class Indexer:
    def __init__(self, root: Path, settings: Settings, store: Store) -> None:
        self._root, self._settings, self._scope, self._store = root, settings, settings.scope, store
        self._resolved_scope: tuple[str, ...] = ()
        self._loaded: object = None
        self._files: dict[str, StoredFile] = {}
        self.secrets = Secrets()
        self.table = ChunkTable([])
        self.stored_chunks = 0  # of every scope

    def refresh(self, watch: Watch) -> ChunkTable:
        """Index what is new or changed within the scope, and forget what has gone from it."""
        self._resolved_scope = sources.resolved_scope(self._root, self._scope)
        found = sources.scan(self._root, self._resolved_scope)
        self._purge_new_secrets(watch)
        self.reload()
        stored = self._files
        if gone := stored.keys() - found.keys():
            self._store.remove(gone)
        changed = {
            path: stamp
            for path, status in found.items()
            if (stamp := sources.stamp(status)) != (path in stored and stored[path].stamp)
        }
        if changed:
            if sum(file.st_size for path, file in found.items() if not path.endswith(".ipynb")) > MAX_BYTES:
                raise self._too_large(f"{MAX_BYTES >> 20} MB of text", found)
            kept = sum(stored[path].size for path in found.keys() - changed.keys())
            self._index(changed, MAX_CHUNKS - kept, watch)
        if gone or changed:
            self.reload()
        if len(self.table) > MAX_CHUNKS:
            raise self._too_large(f"{MAX_CHUNKS:,} chunks", found)
        return self.table

    def reload(self) -> ChunkTable:
        """Catch up with the store, which other kernels write to as well."""
        if (state := (self._store.revision(), self._resolved_scope)) != self._loaded:
            files = self._store.files()
            self.stored_chunks = sum(file.size for file in files)
            self._files = {file.path: file for file in files if sources.is_within(file.path, state[1])}
            self.table = ChunkTable(self._files.values())
            self._loaded = state
        return self.table

    def is_current(self, file: StoredFile) -> bool:
        """Whether the file still holds exactly what was indexed, whatever its timestamps say."""
        return sources.digest(sources.read(self._root, file.path)) == file.digest

    def _index(self, stamps: dict[str, str], room: int, watch: Watch) -> None:
        """Read the files, stopping at the first that does not fit in `room` chunks."""
        batch: list[NewFile] = []
        committed = chunks = 0
        for done, (path, stamp) in enumerate(stamps.items(), 1):
            data = sources.read(self._root, path)
            batch.append(
                NewFile(path, stamp, sources.digest(data), sources.chunks_of(path, data, self.secrets))
            )
            chunks += len(batch[-1].chunks)
            if chunks > room:
                break
            if chunks - committed >= CHUNKS_A_COMMIT:
                self._store.put(batch)
                batch, committed = [], chunks
            watch.report("Reading files", done, len(stamps))
        self._store.put(batch)

    def _purge_new_secrets(self, watch: Watch) -> None:
        """A value may become known as a secret only after a file that holds it was indexed."""
        if (secrets := Secrets.find(self._settings, self._root)) == self.secrets:
            return
        exposed = set()
        for file_id, text in self._store.texts():
            watch.check()
            if secrets.mask(text) != text:
                exposed.add(file_id)
        if exposed:
            self._store.remove([file.path for file in self._store.files() if file.id in exposed])
            self._store.erase_removed_words()
        self.secrets = secrets

    def _too_large(self, limit: str, paths: Iterable[str]) -> CodeGemError:
        folders = Counter(path.partition("/")[0] for path in paths).most_common(3)
        return CodeGemError(
            f"{self._root} is over the index's limit of {limit}; most files are in "
            f"{', '.join(name for name, _ in folders)}. Narrow the scope, as in "
            '`%config CodeGem.scope = ["src"]` or CODEGEM_SCOPE=src, or list folders in .gitignore.'
        )
