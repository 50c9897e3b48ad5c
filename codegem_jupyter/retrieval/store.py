"""The SQLite file that holds a project's chunks, their words and their vectors."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codegem_jupyter.errors import CodeGemError, refuse_newer
from codegem_jupyter.folders import make_private
from codegem_jupyter.retrieval.chunks import Chunk
from codegem_jupyter.retrieval.words import words

Flags = NDArray[np.bool_]
Ids = NDArray[np.int64]
Floats = NDArray[np.float32]

VERSION = 1
# A chunk's id is its file's id shifted by this many bits, plus its place in the file.
FILE_SHIFT = 28
# Scoring takes about a microsecond a row, so a query drops its commonest words to stay near this many rows.
MOST_ROWS_SCORED = 40_000

SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT UNIQUE, stamp TEXT, digest BLOB, keys BLOB);
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY, start_line INTEGER, end_line INTEGER, symbol TEXT, text TEXT, cell TEXT);
CREATE TABLE IF NOT EXISTS definitions (chunk INTEGER, name TEXT, PRIMARY KEY (chunk, name)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS definitions_by_name ON definitions (name);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(path, names, body, tokenize='porter unicode61');
CREATE TABLE IF NOT EXISTS vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT, space TEXT, key INTEGER, vector BLOB, UNIQUE (space, key));
PRAGMA user_version = {VERSION};
COMMIT;
"""


class CorruptIndexError(CodeGemError):
    """The file is damaged. It holds nothing that cannot be made again."""


class NewFile(NamedTuple):
    path: str
    stamp: str
    digest: bytes
    chunks: Sequence[Chunk]


class StoredFile(NamedTuple):
    id: int
    path: str
    stamp: str
    digest: bytes
    keys: bytes  # of its chunks' passages, as little-endian 64-bit integers

    @property
    def size(self) -> int:
        """How many chunks it has."""
        return len(self.keys) // 8


class Store:
    """Safe to share between threads, and its file between processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explaining():
            make_private(path.parent)
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._inode = path.stat().st_ino
        try:
            self._prepare()
        except CodeGemError:
            self.close()
            raise

    def _prepare(self) -> None:
        [(version,)] = self._rows("PRAGMA user_version")
        refuse_newer(self.path, version, VERSION)
        self._rows("PRAGMA secure_delete = ON")
        if version == 0:
            with self._explaining():
                self._db.executescript(SCHEMA)

    def is_in_place(self) -> bool:
        """False once the file has been deleted, or rebuilt by another process."""
        try:
            return self.path.stat().st_ino == self._inode
        except (FileNotFoundError, NotADirectoryError):
            return False

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def revision(self) -> tuple[int, int]:
        """Changes whenever the files do, since an id is never used twice."""
        [revision] = self._rows("SELECT (SELECT count(*) FROM files), (SELECT max(id) FROM files)")
        return revision  # type: ignore[no-any-return]

    def files(self) -> list[StoredFile]:
        return list(map(StoredFile._make, self._rows("SELECT * FROM files ORDER BY id")))

    def put(self, files: Iterable[NewFile]) -> None:
        with self._transaction():
            for file in files:
                self._remove(file.path)
                self._insert(file)

    def remove(self, paths: Iterable[str]) -> None:
        with self._transaction():
            for path in paths:
                self._remove(path)

    def erase_removed_words(self) -> None:
        """Until its segments are merged, FTS5 only marks a removed word as such."""
        self._rows("INSERT INTO words (words) VALUES ('optimize')")

    def chunks(self, ids: Sequence[int]) -> dict[int, Chunk]:
        """Those whose file is still stored. SQLite has no checksums, so a chunk's key serves as one."""
        query = f"""SELECT value, substr(keys, 8 * (value % {1 << FILE_SHIFT}) + 1, 8),
                start_line, end_line, symbol, text, cell
            FROM json_each(?) JOIN files ON files.id = value >> {FILE_SHIFT}
            LEFT JOIN chunks ON chunks.id = value"""
        chunks = {}
        for chunk_id, key, *fields in self._rows(query, json.dumps(ids)):
            chunk = chunks[chunk_id] = Chunk(*fields)
            if not chunk.text or chunk.passage.key != int.from_bytes(key, "little", signed=True):
                raise CorruptIndexError(f"The index {self.path} has a damaged chunk. Delete it.")
        return chunks

    def texts(self) -> Iterator[tuple[int, str]]:
        """Every chunk's text, with its file's id."""
        last = -1
        while rows := self._rows("SELECT id, text FROM chunks WHERE id > ? ORDER BY id LIMIT 2000", last):
            last = rows[-1][0]
            yield from ((chunk_id >> FILE_SHIFT, text) for chunk_id, text in rows)

    def matches(self, terms: Sequence[str], stored_chunks: int) -> list[tuple[int, float]]:
        """Each chunk that has any of `terms`, with its BM25. Paths and defined names count fourfold."""
        phrases = [f'"{term}"' for term in terms]
        if len(phrases) * stored_chunks > MOST_ROWS_SCORED:
            phrases = self._affordable(phrases)
        if not phrases:
            return []
        return self._rows("SELECT rowid, -bm25(words, 4, 4, 1) FROM words(?)", " OR ".join(phrases))

    def definers(self, name: str) -> list[int]:
        """The chunks that define exactly `name`."""
        return [chunk_id for (chunk_id,) in self._rows("SELECT chunk FROM definitions WHERE name = ?", name)]

    def has_vector(self, space: str, key: int) -> bool:
        return bool(self._rows("SELECT 1 FROM vectors WHERE space = ? AND key = ?", space, key))

    def put_vectors(self, space: str, keys: Iterable[int], vectors: Floats) -> None:
        rows = [
            (space, key, vector.astype("<f4").tobytes()) for key, vector in zip(keys, vectors, strict=True)
        ]
        with self._transaction():
            self._db.executemany("INSERT OR IGNORE INTO vectors (space, key, vector) VALUES (?, ?, ?)", rows)

    def vectors_after(self, space: str, last_id: int) -> list[tuple[int, int, bytes]]:
        """The next page of (id, key, vector), in the order in which they were stored."""
        query = "SELECT id, key, vector FROM vectors WHERE id > ? AND +space = ? ORDER BY id LIMIT 5000"
        return self._rows(query, last_id, space)

    def prune_vectors(self, spare: int) -> None:
        """Of the vectors that no chunk uses, keep the `spare` newest: their branch may come back."""
        used = set(np.frombuffer(b"".join(file.keys for file in self.files()), "<i8").tolist())
        unused = sorted(row for row, key in self._rows("SELECT id, key FROM vectors") if key not in used)
        with self._transaction():
            self._db.executemany("DELETE FROM vectors WHERE id = ?", [(row,) for row in unused[:-spare]])

    def _affordable(self, phrases: list[str]) -> list[str]:
        count = """SELECT (SELECT count(*) FROM (SELECT 1 FROM words(value) LIMIT ?)), value
            FROM json_each(?) ORDER BY 1"""
        sizes = self._rows(count, MOST_ROWS_SCORED, json.dumps(phrases, ensure_ascii=False))
        kept: list[str] = []
        rows = 0
        for size, phrase in sizes:
            if size and (not kept or rows + size <= MOST_ROWS_SCORED):
                kept.append(phrase)
                rows += size
        return kept

    def _insert(self, file: NewFile) -> None:
        keys = np.array([chunk.passage.key for chunk in file.chunks], "<i8").tobytes()
        added = self._db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?)", (*file[:3], keys))
        path_words = words(file.path.rsplit(".", 1)[0])
        for chunk_id, chunk in enumerate(file.chunks, (added.lastrowid or 0) << FILE_SHIFT):
            names = dict.fromkeys(chunk.names)
            name_words = words(" ".join(dict.fromkeys([*chunk.symbol.split("."), *names])))
            self._db.execute(
                "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)",
                (chunk_id, chunk.start_line, chunk.end_line, chunk.symbol, chunk.text, chunk.cell),
            )
            self._db.execute(
                "INSERT INTO words (rowid, path, names, body) VALUES (?, ?, ?, ?)",
                (chunk_id, path_words, name_words, words(chunk.text)),
            )
            self._db.executemany(
                "INSERT INTO definitions VALUES (?, ?)", [(chunk_id, name) for name in names]
            )

    def _remove(self, path: str) -> None:
        for (file_id,) in self._rows("SELECT id FROM files WHERE path = ?", path):
            span = (file_id << FILE_SHIFT, ((file_id + 1) << FILE_SHIFT) - 1)
            self._db.execute("DELETE FROM files WHERE id = ?", (file_id,))
            self._db.execute("DELETE FROM chunks WHERE id BETWEEN ? AND ?", span)
            self._db.execute("DELETE FROM words WHERE rowid BETWEEN ? AND ?", span)
            self._db.execute("DELETE FROM definitions WHERE chunk BETWEEN ? AND ?", span)

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._explaining():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explaining(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Hold the connection, and say what its failure means."""
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise CorruptIndexError(f"The index {self.path} is damaged ({error}). Delete it.") from None
            raise CodeGemError(
                f"Cannot use the index {self.path}: {error}. Check its disk, or set CODEGEM_HOME to another."
            ) from None
