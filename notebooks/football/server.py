"""An MCP server with one tool: read-only SQL on the 2022 World Cup.

    python server.py [sample | FOLDER | URL]

A folder or URL holds results.csv and goalscorers.csv of github.com/martj42/international_results (CC0).
"""

import csv
import io
import sqlite3
import sys
import time
import unicodedata
from pathlib import Path
from urllib.request import urlopen

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

MAX_ROWS = 100
MAX_SECONDS = 5
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}

SCHEMA = """
CREATE TABLE matches (id INT, day TEXT, city TEXT, team1 TEXT, score1 INT, team2 TEXT, score2 INT);
CREATE TABLE goals (match_id INT, team TEXT, player TEXT, minute INT, penalty BOOLEAN, own_goal BOOLEAN);
"""
SCORES_WITHOUT_THEIR_GOALS = """
SELECT id FROM matches
WHERE score1 IS NOT (SELECT COUNT(*) FROM goals WHERE match_id = id AND team = team1)
   OR score2 IS NOT (SELECT COUNT(*) FROM goals WHERE match_id = id AND team = team2)
"""


def open_database(source):
    """A copy in memory, on which SQLite itself refuses everything but reading."""
    database = sqlite3.connect(":memory:")
    database.executescript(SCHEMA)
    if source == "sample":
        database.executescript(Path(__file__).with_name("sample.sql").read_text("utf-8"))
    else:
        try:
            load_public_data(database, source)
        except KeyError as column:
            sys.exit(f"A file in {source} has no column {column}. Use the files as published.")
    database.commit()
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100_000)
    database.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
    )
    return database


def load_public_data(database, source):
    """The files may hold every international match ever played; this tournament's are kept."""
    ids = {}
    for row in read_csv(source, "results.csv"):
        if row["tournament"] == "FIFA World Cup" and row["date"].startswith("2022"):
            ids[fixture(row)] = number = len(ids) + 1
            sides = row["home_team"], row["home_score"], row["away_team"], row["away_score"]
            database.execute(
                "INSERT INTO matches VALUES (?,?,?,?,?,?,?)", (number, row["date"], row["city"], *sides)
            )
    for row in read_csv(source, "goalscorers.csv"):
        if number := ids.get(fixture(row)):
            flags = (row[flag].upper() == "TRUE" for flag in ("penalty", "own_goal"))
            goal = number, row["team"], row["scorer"], row["minute"], *flags
            database.execute("INSERT INTO goals VALUES (?,?,?,?,?,?)", goal)
    if not ids or database.execute(SCORES_WITHOUT_THEIR_GOALS).fetchone():
        sys.exit(f"{source} lacks matches or goals of the 2022 World Cup. Use the files as published.")


def fixture(row):
    return row["date"], row["home_team"], row["away_team"]


def read_csv(source, name):
    if source.startswith(("http://", "https://")):
        with urlopen(f"{source.rstrip('/')}/{name}", timeout=30) as response:
            data = response.read()
    elif files := sorted(Path(source).expanduser().glob(f"*{name}")):
        data = files[0].read_bytes()
    else:
        sys.exit(f"There is no {name} in {source}.")
    text = unicodedata.normalize("NFKC", data.decode("utf-8-sig"))  # one player, one spelling
    return csv.DictReader(io.StringIO(text, newline=None))


def answer(database, query):
    deadline = time.monotonic() + MAX_SECONDS
    database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
    try:
        cursor = database.execute(query)
        rows = cursor.fetchmany(MAX_ROWS + 1)
    except sqlite3.Error as error:
        raise ToolError(f"SQL error: {error}") from None
    if len(rows) > MAX_ROWS:
        raise ToolError(f"More than {MAX_ROWS} rows. Aggregate, or add a LIMIT.")
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(
        [[column[0] for column in cursor.description or ()], *rows]
    )
    return table.getvalue()


def serve(source="sample"):
    database = open_database(source)
    server = MCPServer("football")

    @server.tool(description=f"Run one SQLite SELECT, and get its rows as CSV. The tables:{SCHEMA}")
    async def sql(query: str) -> str:
        return answer(database, query)

    server.run()


if __name__ == "__main__":
    serve(*sys.argv[1:])
