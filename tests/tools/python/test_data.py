"""Databases, charts and figures in a real kernel, with `python` confined as it is by default."""

import json

import pytest
from support.script import call

from codegem_jupyter.tools.python.display.charts import PLOTLY, VEGALITE


@pytest.fixture
def kernel(start_kernel, fake_openai):
    return start_kernel(**fake_openai.settings)


@pytest.fixture
def ask(kernel, fake_openai):
    """Returns the cell's output, and all that the model read in the turn."""

    def run(prompt, *codes):
        fake_openai.play(*(call("python", code=code) for code in codes), "Done")
        output = kernel.run(f"%%codegem\n{prompt}")
        sent = fake_openai.requests[-1]["messages"][-1 - 2 * len(codes) :]
        return output, "\n".join(str(it["content"]) for it in sent if it["role"] != "assistant")

    return run


SQLITE = """
import sqlite3, sqlalchemy as sa
con = sqlite3.connect('shop.db', detect_types=sqlite3.PARSE_DECLTYPES)
con.row_factory = sqlite3.Row
con.executescript('''
    PRAGMA journal_mode = wal;
    CREATE TABLE shops (id INTEGER PRIMARY KEY, opened DATE);
    CREATE TABLE sales (shop INT REFERENCES shops(id), units INT);
    CREATE TEMP TABLE picked AS SELECT 7 AS lucky;
    INSERT INTO shops VALUES (1, '2020-01-02'), (2, '2021-01-02'), (3, '2022-01-02');
''')
con.execute('INSERT INTO sales VALUES (1, 41)')
pending = con.execute('SELECT id FROM shops')
pending.fetchone()
engine, on_file = sa.create_engine('sqlite://'), sa.create_engine('sqlite:///shop.db')
link = engine.connect()
link.exec_driver_sql('CREATE TABLE notes (body TEXT)')
link.exec_driver_sql("INSERT INTO notes VALUES ('draft')")
"""


def test_sqlite_is_seen_as_the_kernel_sees_it_and_left_as_it_was(kernel, ask):
    kernel.run(SQLITE)
    _, read = ask(
        "Look at @con, @engine and @on_file",
        "row = con.execute('SELECT * FROM sales, shops, picked').fetchone()\n"
        "print(row['units'], row['opened'].year, row['lucky'])\n"
        "print(link.exec_driver_sql('SELECT * FROM notes').all())\n"
        "print(engine.connect().exec_driver_sql('SELECT count(*) FROM notes').all())\n"
        "print(on_file.connect().exec_driver_sql('SELECT max(id) FROM shops').all())\n"
        "lambda: pending\ncon.execute('DELETE FROM sales')",
    )
    for expected in (
        "temp.picked(lucky)",
        "notes(body TEXT)",
        "sales(shop INT REFERENCES shops(id), units INT)",
        "sales(shop INTEGER REFERENCES shops(id), units INTEGER)",
        "41 2020 7\n[('draft',)]\n[(1,)]\n[(3,)]",
        "pending (it is tied to a database connection. Use it in the kernel, with the `run` tool)",
        "Change the database with the `run` tool",
    ):
        assert expected in read
    state = "con.in_transaction, [it[0] for it in pending], link.connection.dbapi_connection.in_transaction"
    assert kernel.value(state) == "(True, [2, 3], True)"
    kernel.run("from concurrent.futures import ThreadPoolExecutor as Pool")
    assert "same thread" in kernel.value("Pool().submit(con.cursor).exception()")

    kernel.run(
        "from codegem_jupyter.tools.python.copying import snapshots; snapshots.LARGEST_SNAPSHOT = 9000"
    )
    assert "too many for a snapshot" in ask("Again", "con")[1]
    kernel.run("con.commit()")
    assert "41" in ask("Again", "con.execute('SELECT units FROM sales').fetchone()[0]")[1]


@pytest.mark.parametrize("place", [":memory:", "shop.duckdb"])
def test_duckdb_gives_what_is_committed_and_keeps_its_pending_result(kernel, ask, place):
    rows = "SELECT * FROM sales ORDER BY units"
    kernel.run(
        f"import duckdb; con = duckdb.connect({place!r})\n"
        "con.execute('''CREATE TABLE sales AS FROM (VALUES"
        " (1, '', 0.1::DOUBLE / 3, ['a,b', NULL], 2::HUGEINT << 99), (2, NULL, 'nan', [], 1),"
        " (3, 'x' || chr(10) || '\"', NULL, NULL, 1)) t(units, note, share, tags, big)''')\n"
        f"lazy, truth = con.table('sales'), str(con.execute({rows!r}).fetchall())\n"
        "con.execute('BEGIN; INSERT INTO sales (units) VALUES (4)')\n"
        "con.execute('SELECT units FROM sales ORDER BY 1').fetchone()"
    )
    _, read = ask(
        "Look at @con and @lazy",
        f"print('same:', str(con.execute({rows!r}).fetchall()) == truth)\ncon.execute('DROP TABLE sales')",
    )
    for expected in ("sales(units INTEGER, note", "not computed): 'units'", "same: True", "uncommitted rows"):
        assert expected in read
    assert "Change the database with the `run` tool" in read
    assert kernel.value("con.fetchall(), con.rollback() and 0") == "([(2,), (3,), (4,)], 0)"


RICH = r"""
import altair as alt, pandas as pd, plotly.express as px
from IPython.display import HTML, Markdown, Math, display
df = pd.DataFrame({'region': ['North', 'South'], 'units': [3, 5]})
px.bar(df, x='region', y='units', title='Units').show()
alt.Chart(df).mark_bar().encode(x='region', y='sum(units)').interactive().show()
px.scatter_geo(lat=[1], lon=[2]).show(renderer='browser')
display(Markdown('**Bold** ![](/pixel)'), Math(r'\frac{a}{b}'))
display(HTML('<b onclick="go()">Hi</b><img src="/pixel">'))
df.style.highlight_max(subset='units', color='gold').format({'units': '{:.2f}'})
"""


def test_rich_values_reach_the_editor_and_the_model(kernel, ask):
    output, read = ask("Go", RICH)
    ((plotly,), (vega,)) = output.mime(PLOTLY), output.mime(VEGALITE)
    assert (plotly["data"][0]["x"], vega["mark"]["type"]) == (["North", "South"], "bar")
    assert len(output.mime("image/png")) == 1
    assert output.mime("text/latex") == [r"$\displaystyle \frac{a}{b}$"]
    for expected in ("<strong>Bold</strong>", "<b>Hi</b><img>", "background-color:gold", "2 charts"):
        assert expected in output.html
    for expected in (
        "bar: x ['North', 'South']; y [3, 5]",
        "bar: x region; y sum(units)",
        "not shown: it has a map",
        "1 | South | 5.00",
    ):
        assert expected in read


def test_a_figure_is_attached_as_an_image(kernel, ask, fake_openai):
    kernel.run("import matplotlib.pyplot as plt; fig, ax = plt.subplots(); ax.set_title('Units')")
    ask("What is wrong with @fig?")
    sent = json.dumps(fake_openai.requests[-1]["messages"][-1])
    assert ("data:image/png;base64" in sent, "Units" in sent) == (True, True)
