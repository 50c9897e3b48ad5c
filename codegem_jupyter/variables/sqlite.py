"""Reading the user's SQLite connection, which only the thread that opened it may use."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from codegem_jupyter.variables.kinds import IN_MAIN

T = TypeVar("T")


def on_its_thread(connection: sqlite3.Connection, work: Callable[[], T]) -> T:
    """Only the connection itself sees an in-memory database, temporary tables and uncommitted rows."""
    try:
        sqlite3.Cursor(connection).close()
    except sqlite3.ProgrammingError:
        return IN_MAIN.get()(work)  # type: ignore[no-any-return]
    return work()


def detect_types(connection: sqlite3.Connection) -> int:
    """This argument of `connect` has no attribute, so see which columns a converter is applied to."""
    usual = dict(sqlite3.converters)
    sqlite3.register_converter("INT", lambda _: None)
    try:
        rows = query(connection, 'SELECT rootpage, 1 AS "one [INT]" FROM sqlite_master LIMIT 1')
    finally:
        del sqlite3.converters["INT"]
        sqlite3.converters.update(usual)
    kinds = zip(rows[0] if rows else (), (sqlite3.PARSE_DECLTYPES, sqlite3.PARSE_COLNAMES), strict=False)
    return sum(kind for value, kind in kinds if value is None)


def query(connection: sqlite3.Connection, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
    """On a cursor of its own, so pending results stay, and whatever the connection's factories are."""
    with closing(sqlite3.Cursor(connection)) as cursor:
        rows = cursor.execute(sql, parameters).fetchall()
    return [tuple(it.decode() if isinstance(it, bytes | bytearray) else it for it in row) for row in rows]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def tables(connection: sqlite3.Connection) -> dict[str, list[str]]:
    found = {}
    for _, database, _ in query(connection, "PRAGMA database_list"):
        listing = f"SELECT name, type FROM {quoted(database)}.sqlite_master"
        wanted = "type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
        for name, kind in query(connection, f"{listing} WHERE {wanted}"):
            label = name if database == "main" else f"{database}.{name}"
            found[f"{'view ' * (kind == 'view')}{label}"] = _columns(connection, database, name)
    return found


def _columns(connection: sqlite3.Connection, database: str, table: str) -> list[str]:
    try:
        columns = query(connection, f"PRAGMA {quoted(database)}.table_xinfo({quoted(table)})")
        keys = query(connection, f"PRAGMA {quoted(database)}.foreign_key_list({quoted(table)})")
    except sqlite3.OperationalError as error:  # a view of a table that is gone
        return [str(error)]
    links = {key[3]: f" REFERENCES {key[2]}" + (f"({key[4]})" if key[4] else "") for key in keys}
    return [
        f"{name} {kind}".strip() + " PRIMARY KEY" * bool(is_key) + links.get(name, "")
        for _, name, kind, _, _, is_key, _ in columns
    ]
