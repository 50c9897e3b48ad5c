"""Read-only stand-ins for the kernel's database connections: taken in the kernel, opened in the child."""

import atexit
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from codegem_jupyter.files import MB
from codegem_jupyter.variables import databases, sqlite
from codegem_jupyter.variables.kinds import is_a

LARGEST_SNAPSHOT = 256 * MB
MOST_CELLS = 20_000_000  # DuckDB does not know the bytes of a table
USE_RUN = "Use it in the kernel, with the `run` tool"

Recipe = tuple[Callable[..., object], tuple[Any, ...]]


def recipe(value: Any, check_room: Callable[[int], None]) -> Recipe:
    """How to rebuild `value`, for pickle."""
    try:
        if is_a(value, databases.SQLITE):
            return sqlite.on_its_thread(value, lambda: _sqlite(value, check_room))
        if is_a(value, databases.DUCKDB):
            return _duckdb(value, check_room)
        return _sqlalchemy(value, check_room)
    except Exception as error:  # noqa: BLE001  # each driver has errors of its own
        raise TypeError(f"{str(error)[:120].rstrip('.')}. {USE_RUN}") from None


def _sqlite(connection: sqlite3.Connection, check_room: Callable[[int], None]) -> Recipe:
    paths = {name: path for _, name, path in sqlite.query(connection, "PRAGMA database_list")}
    sizes = {name: _size(connection, name) for name in paths}
    contents: dict[str, bytes | str] = {}
    for name, size in sizes.items():
        if size <= LARGEST_SNAPSHOT:
            check_room(3 * size)
            contents[name] = sqlite3.Connection.serialize(connection, name=name) if size else b""
        elif paths[name] and not connection.in_transaction:
            contents[name] = paths[name]
        else:
            raise MemoryError(f"its {size // MB:,} MB are too many for a snapshot")
    detect_types = sqlite.detect_types(connection)
    return open_sqlite, (contents, detect_types, connection.row_factory, connection.text_factory)


def _size(connection: sqlite3.Connection, name: str) -> int:
    [(count,)], [(size,)] = (
        sqlite.query(connection, f"PRAGMA {sqlite.quoted(name)}.{it}") for it in ("page_count", "page_size")
    )
    return int(count * size)


def open_sqlite(
    contents: dict[str, bytes | str], detect_types: int, row_factory: Any, text_factory: Any
) -> sqlite3.Connection:
    """Each database is given as its bytes, or as the path of its file."""

    def address(content: bytes | str) -> str:
        return f"{Path(content).as_uri()}?mode=ro" if isinstance(content, str) else ":memory:"

    try:
        copy = sqlite3.connect(
            address(contents["main"]), detect_types=detect_types, check_same_thread=False, uri=True
        )
        for name, content in contents.items():
            alias = "kernel_temp" if name == "temp" else name  # SQLite cannot load into `temp`
            if name != "main":
                copy.execute("ATTACH ? AS ?", (address(content), alias))
            if content and isinstance(content, bytes):
                # These two bytes would ask for a write-ahead log, which memory cannot have.
                copy.deserialize(b"".join((content[:18], b"\1\1", memoryview(content)[20:])), name=alias)
            if name == "temp":
                _restore_temporary(copy, alias)
    except sqlite3.Error as error:
        raise OSError(f"{error}. {USE_RUN}") from None
    copy.execute("PRAGMA query_only = ON")
    copy.row_factory, copy.text_factory = row_factory, text_factory
    return copy


def _restore_temporary(copy: sqlite3.Connection, source: str) -> None:
    listing = f"SELECT type, name, sql FROM {source}.sqlite_master WHERE substr(name, 1, 7) != 'sqlite_'"
    for kind, name, sql in copy.execute(f"{listing} AND type IN ('table', 'view')").fetchall():
        copy.execute(sql.replace("CREATE ", "CREATE TEMP ", 1))
        if kind == "table":
            copy.execute(
                f"INSERT INTO temp.{sqlite.quoted(name)} SELECT * FROM {source}.{sqlite.quoted(name)}"
            )
    copy.commit()
    copy.execute(f"DETACH {source}")


def _duckdb(connection: Any, check_room: Callable[[int], None]) -> Recipe:
    # Any statement on the connection itself would discard its pending result.
    with closing(connection.cursor()) as cursor, tempfile.TemporaryDirectory() as folder:
        attached = cursor.execute("SELECT database_name, type FROM duckdb_databases() WHERE NOT internal")
        (name, kind), *others = attached.fetchall()
        if others or kind != "duckdb":
            raise LookupError("it has other databases attached")
        (cells,) = cursor.execute(
            "SELECT coalesce(sum(estimated_size * column_count), 0) FROM duckdb_tables()"
        ).fetchone()
        if cells > MOST_CELLS:
            raise MemoryError(f"its {cells:,} values are too many for a snapshot")
        # Not as Parquet, which would round the largest integers.
        cursor.execute(f"EXPORT DATABASE {_literal(folder)} (FORMAT csv, COMPRESSION zstd)")
        check_room(3 * sum(file.stat().st_size for file in Path(folder).iterdir()))
        return open_duckdb, (name, {file.name: file.read_bytes() for file in Path(folder).iterdir()})


def open_duckdb(name: str, exported: dict[str, bytes]) -> object:
    import duckdb

    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for file, data in exported.items():
        Path(folder, file).write_bytes(data)
    path = Path(folder, f"{Path(name).name}.duckdb")
    try:
        with duckdb.connect(path) as loading:
            loading.execute(f"IMPORT DATABASE {_literal(folder)}")
    except duckdb.Error as error:
        raise OSError(f"{str(error)[:120]}. {USE_RUN}") from None
    return duckdb.connect(path, read_only=True)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _sqlalchemy(value: Any, check_room: Callable[[int], None]) -> Recipe:
    engine, is_connection = value.engine, is_a(value, databases.CONNECTION)
    if engine.dialect.name != "sqlite":
        raise LookupError(f"a connection to {engine.dialect.name} cannot be copied")
    if (held := databases.sqlite_behind(value)) is not None:
        return open_sqlalchemy, (held, is_connection)
    if not databases.has_spare_connections(engine):
        raise LookupError("it has not connected yet")
    with closing(engine.raw_connection()) as spare:
        return open_sqlalchemy, (_Built(_sqlite(spare.dbapi_connection, check_room)), is_connection)


class _Built:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def __reduce__(self) -> Recipe:
        return self._recipe


def open_sqlalchemy(copy: sqlite3.Connection, is_connection: bool) -> object:
    import sqlalchemy

    engine = sqlalchemy.create_engine("sqlite://", creator=lambda: copy, poolclass=sqlalchemy.StaticPool)
    return engine.connect() if is_connection else engine
