import runpy
from pathlib import Path

import nbclient
import nbformat
import pytest
from support.needs import need_module

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
FRANCE = "SELECT player, COUNT(*) FROM goals WHERE team = 'France' GROUP BY 1 ORDER BY 2 DESC LIMIT 2"


@pytest.fixture(scope="module")
def server():
    need_module("mcp", "mcp")
    return runpy.run_path(str(NOTEBOOKS / "football" / "server.py"))


def sql_on(server, source):
    database = server["open_database"](str(source))
    return lambda query: server["answer"](database, query).splitlines()[1:]


def outputs(notebook):
    """As text, however the kernel happened to divide it."""
    cells = (cell.get("outputs", ()) for cell in notebook.cells)
    return ["".join(output.get("text") or output["data"]["text/plain"] for output in cell) for cell in cells]


def assert_runs_as_committed():
    need_module("mcp", "mcp")
    notebook = nbformat.read(NOTEBOOKS / "football.ipynb", as_version=4)
    committed = outputs(notebook)
    nbclient.execute(notebook, cwd=NOTEBOOKS)
    assert outputs(notebook) == committed
    words = " ".join("".join(committed).split())
    for fact in ("SCRIPTED", "no such column: scorer", "0 Kylian Mbappé 8 1 Olivier Giroud 4"):
        assert fact in words


def test_the_notebook_runs_on_its_sample(monkeypatch):
    monkeypatch.delenv("PUBLIC_DATA", raising=False)
    assert_runs_as_committed()


def test_the_notebook_runs_on_the_public_data(public_data, server):
    sql = sql_on(server, public_data / "football")
    assert sql("SELECT COUNT(DISTINCT id), COUNT(player) FROM matches LEFT JOIN goals ON id = match_id") == [
        "64,172"
    ]
    assert_runs_as_committed()


def test_the_sample_adds_up(server):
    sql = sql_on(server, "sample")
    assert sql(FRANCE) == ["Kylian Mbappé,8", "Olivier Giroud,4"]
    assert sql(server["SCORES_WITHOUT_THEIR_GOALS"]) == []


def test_data_from_an_address_is_narrowed_to_the_tournament(server, site):
    site.pages["/results.csv"] = (
        "\ufeffdate,home_team,away_team,home_score,away_score,tournament,city\r\n"
        "2018-07-01,A,B,1,0,FIFA World Cup,X\r\n2022-03-01,A,B,1,0,Friendly,X\r\n"
        "2022-12-01,A,B,0,1,FIFA World Cup,X\r\n"
    )
    site.pages["/goalscorers.csv"] = (
        "date,home_team,away_team,team,scorer,minute,own_goal,penalty\n"
        "2018-07-01,A,B,A,Nine,5,FALSE,FALSE\n2022-12-01,A,B,B,Four,7,TRUE,FALSE\n"
    )
    assert sql_on(server, site.url)("SELECT * FROM goals") == ["1,B,Four,7,0,1"]
    site.pages["/goalscorers.csv"] = site.pages["/goalscorers.csv"].replace("2022-12-01", "1/12/2022")
    with pytest.raises(SystemExit, match="lacks matches or goals"):
        sql_on(server, site.url)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM goals",
        "WITH x AS (SELECT 1) UPDATE goals SET team = ''",
        "SELECT 1; DROP TABLE goals",
        "CREATE TEMP TABLE goals (a)",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'copy.db'",
        "PRAGMA writable_schema = ON",
        "SELECT * FROM goals, goals AS again",
        "SELECT zeroblob(1e9)",
    ],
)
def test_the_server_only_reads_and_within_limits(server, project, query):
    sql = sql_on(server, "sample")
    with pytest.raises(server["ToolError"]):
        sql(query)
    assert sql(FRANCE) == ["Kylian Mbappé,8", "Olivier Giroud,4"]
    assert [path.name for path in project.iterdir()] == ["pyproject.toml"]
