"""Reading the user's SQLite connection from a thread that did not open it."""

import ctypes
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

_BORROWING = threading.RLock()


@contextmanager
def borrowed(connection: sqlite3.Connection) -> Iterator[None]:
    """Lift Python's same-thread check for a moment.

    Only the connection itself sees an in-memory database, temporary tables and uncommitted rows, and its own
    thread may be busy. SQLite has a mutex for each connection, so the check protects nothing from a reader.
    """
    if sqlite3.threadsafety < 3:
        raise sqlite3.NotSupportedError("this build of SQLite cannot be read from another thread")
    check = option(connection, "check_same_thread")
    with _BORROWING:
        before, check.value = check.value, 0
        try:
            yield
        finally:
            check.value = before


def option(connection: sqlite3.Connection, name: str) -> ctypes.c_int:
    """An argument of `connect` that has no attribute."""
    return ctypes.c_int.from_address(id(connection) + _offset(name))


@cache
def _offset(name: str) -> int:
    """Found by experiment, since the layout differs between versions of Python."""
    places = set(range(object.__basicsize__, sqlite3.Connection.__basicsize__, ctypes.sizeof(ctypes.c_int)))
    for value in (0, 1):
        options: dict[str, Any] = {name: value}
        with closing(sqlite3.connect(":memory:", **options)) as probe:
            places = {at for at in places if ctypes.c_int.from_address(id(probe) + at).value == value}
    if len(places) != 1:
        raise sqlite3.NotSupportedError("this Python's connections cannot be read from another thread")
    return places.pop()


def query(connection: sqlite3.Connection, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
    """On a cursor of its own, so pending results stay, and whatever the connection's factories are."""
    with closing(sqlite3.Cursor(connection)) as cursor:
        rows = cursor.execute(sql, parameters).fetchall()
    return [tuple(it.decode() if isinstance(it, bytes | bytearray) else it for it in row) for row in rows]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def tables(connection: sqlite3.Connection) -> dict[str, list[str]]:
    found = {}
    with borrowed(connection):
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
