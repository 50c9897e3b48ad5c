"""The schema of a connection or an engine. Nothing here commits, rolls back or ends a pending result."""

import sys
from contextlib import closing
from typing import Any

from codegem_jupyter.variables.kinds import is_a

SQLITE, DUCKDB = "sqlite3.Connection", "duckdb.DuckDBPyConnection"
ENGINE, CONNECTION = "sqlalchemy.engine.Engine", "sqlalchemy.engine.Connection"
MOST_REFLECTED = 60  # each table costs a round trip to the server

Tables = dict[str, list[str]]


def is_database(value: object) -> bool:
    return is_a(value, SQLITE, DUCKDB, ENGINE, CONNECTION)


def schema(value: Any, limit: int, prompt: str) -> str:
    """A line a table, those that `prompt` names first. Where room runs out, only their names."""
    tables, remark = _tables(value, prompt.lower())
    lines: list[str] = []
    others, room = [], limit * 3 // 4 - len(remark)
    for name in sorted(tables, key=lambda name: not _is_named(name, prompt.lower())):
        line = f"{name}({', '.join(tables[name])})"
        if tables[name] and (len(line) < room or not lines):
            lines.append(line)
            room -= len(line) + 1
        else:
            others.append(name)
    rest = f"{len(others):,} more: {', '.join(others)}" if others else ""
    return "\n".join(filter(None, [remark, *(lines or ["No tables."] * (not tables)), rest]))


def sqlite_behind(value: Any) -> Any:
    """The one connection that holds the data of an SQLAlchemy object, or None if any new one would do.

    Asking such a pool for a connection would give this thread an empty database, or roll the user's back.
    """
    pool = value.engine.pool
    if is_a(value, CONNECTION) and (held := value._dbapi_connection) is not None:
        found = [held.dbapi_connection]
    elif is_a(pool, "sqlalchemy.pool.SingletonThreadPool"):
        found = [record.dbapi_connection for record in list(pool._all_conns)]
    elif is_a(pool, "sqlalchemy.pool.StaticPool") and "connection" in vars(pool):
        found = [pool.connection.dbapi_connection]
    else:
        return None
    if len(found) > 1:
        raise LookupError("each thread has a database of its own")
    return found[0] if found and is_a(found[0], SQLITE) else None


def has_spare_connections(engine: Any) -> bool:
    return is_a(engine.pool, "sqlalchemy.pool.QueuePool", "sqlalchemy.pool.NullPool")


def _is_named(table: str, prompt: str) -> bool:
    return table.removeprefix("view ").rpartition(".")[2].lower() in prompt


def _tables(value: Any, prompt: str) -> tuple[Tables, str]:
    if is_a(value, DUCKDB):
        return _duckdb_tables(value), "What is committed; temporary tables and registered frames are unseen."
    if (connection := value if is_a(value, SQLITE) else sqlite_behind(value)) is not None:
        from codegem_jupyter.variables import sqlite

        found = sqlite.on_its_thread(connection, lambda: sqlite.tables(connection))
        return found, "" if connection is value else "Dialect: sqlite"
    engine = value.engine
    if has_spare_connections(engine):
        return _reflected(engine, prompt), f"Dialect: {engine.dialect.name}"
    if engine.dialect.name == "sqlite" and engine.url.database in (None, "", ":memory:"):
        return {}, "Dialect: sqlite"
    raise LookupError("its only connection may be in use")


def _duckdb_tables(connection: Any) -> Tables:
    # Any statement on the connection itself would discard its pending result.
    with closing(connection.cursor()) as cursor:
        (current,) = cursor.execute("SELECT current_database()").fetchone()
        rows = cursor.execute(
            "SELECT database_name, schema_name, table_name, column_name, data_type FROM duckdb_columns() "
            "WHERE NOT internal ORDER BY 1, 2, 3, column_index"
        ).fetchall()
    tables: Tables = {}
    for database, space, table, column, kind in rows:
        name = f"{database}." * (database != current) + f"{space}." * (space != "main") + table
        tables.setdefault(name, []).append(f"{column} {kind}")
    return tables


def _reflected(engine: Any, prompt: str) -> Tables:
    with engine.connect() as connection:
        inspector = sys.modules["sqlalchemy"].inspect(connection)
        views = inspector.get_view_names()
        names = sorted([*inspector.get_table_names(), *views], key=lambda name: not _is_named(name, prompt))
        return {
            f"{'view ' * (name in views)}{name}": _columns(inspector, name) if at < MOST_REFLECTED else []
            for at, name in enumerate(names)
        }


def _columns(inspector: Any, table: str) -> list[str]:
    remarks = dict.fromkeys(inspector.get_pk_constraint(table)["constrained_columns"], " PRIMARY KEY")
    for key in inspector.get_foreign_keys(table):
        for own, other in zip(key["constrained_columns"], key["referred_columns"], strict=False):
            remarks[own] = f"{remarks.get(own, '')} REFERENCES {key['referred_table']}({other})"
    return [f"{it['name']} {it['type']}{remarks.get(it['name'], '')}" for it in inspector.get_columns(table)]
