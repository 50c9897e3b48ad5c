"""The magics in real JupyterLab. The replies are scripted; the tools are real."""

import pytest
from support.needs import need_sandbox
from support.script import call

pytestmark = pytest.mark.xdist_group("lab")
PLOT = "df.groupby('region').units.sum().plot.bar()"


@pytest.fixture
def env(fake_openai):
    return {f"CODEGEM_{name.upper()}": value for name, value in fake_openai.settings.items()}


def test_an_analysis_from_csv_to_run_all_without_the_extension(plain_lab, fake_openai, env):
    from playwright.sync_api import expect

    need_sandbox()
    (plain_lab.folder / "sales.csv").write_text("region,units\nNorth,3\nSouth,5\n")
    (plain_lab.folder / "stats.py").write_text("def total(df):\n    return df['unit'].sum()\n")
    notebook = plain_lab.open(
        "%load_ext codegem_jupyter\nimport pandas as pd, stats\ndf = pd.read_csv('sales.csv')",
        "%%codegem\nPlot @df",
        "%codegem keep",
        "stats.total(df)",
        "%codegem fix",
        "%codegem reload",
        env=env,
    )
    fake_openai.play(call("python", code=PLOT), "South costs $5 and North $6.")
    notebook.run(0, 1)
    expect(notebook.output(1).locator("img")).to_be_visible()
    expect(notebook.output(1)).to_contain_text("South costs $5 and North $6.")

    notebook.run(2)
    notebook.wait_for("model.cells.length === 7")
    assert (notebook.sources()[3], notebook.cells()[3]["execution_count"]) == (PLOT, None)

    fake_openai.play(call("edit", path="stats.py", old="'unit'", new="'units'"), "The column is `units`.")
    notebook.run(4)
    notebook.start(5)
    notebook.answer("y")  # to running the cell in the kernel
    notebook.finish()
    expect(notebook.output(5)).to_contain_text("The cell ran without error")
    notebook.run(6, 4)
    expect(notebook.output(4)).to_contain_text("8")

    notebook.restart_and_run_all()
    expect(notebook.output(1)).to_contain_text("not recomputed")
    expect(notebook.output(5)).to_contain_text("not repeated")
    expect(notebook.output(1).locator("img")).to_be_visible()
    assert (len(fake_openai.requests), len(notebook.cells())) == (4, 7)

    (plain_lab.folder / "sales.csv").write_text("region,units\nNorth,9\nSouth,5\n")
    fake_openai.play("North leads now.")
    notebook.restart_and_run_all()
    expect(notebook.output(1)).to_contain_text("North leads now.")


def test_a_small_model_fixes_a_module_and_then_a_cell(lab, fake_openai, env):
    (lab.folder / "stats.py").write_text("def total(row):\n    return row['unit']\n")
    cells = (
        "%load_ext codegem_jupyter\nimport stats",
        "stats.total({'units': 3})",
        "1 + '2'",
        "%codegem fix --auto",
    )
    notebook = lab.open(*cells, env=env | {"CODEGEM_TOOL_MODE": "code"})
    fake_openai.play(
        "File: stats.py\n```python\ndef total(row):\n    return row['units']\n```", "Renamed it."
    )
    notebook.run(0, 1, 3)
    assert "row['units']" in (lab.folder / "stats.py").read_text()
    assert fake_openai.requests[0]["grammar"].endswith('"stats.py" | "analysis.ipynb"\n')

    fake_openai.play("File: analysis.ipynb\n```python\n1 + 2\n```", "It was text.")
    notebook.run(2, 3)
    assert notebook.sources() == [*cells[:2], "1 + 2", cells[3]]
    assert "the cell ran without error" in notebook.output(3).inner_text()


def test_a_second_attempt_replaces_its_cells_unless_the_user_touched_them(lab, fake_openai, env):
    def attempt(*sources):
        fake_openai.play(
            call("edit", path="analysis.ipynb", old="", new="".join(f"# %%\n{each}\n" for each in sources)),
            "Done",
        )
        notebook.run(1)
        return notebook.sources()[2:]

    notebook = lab.open("%load_ext codegem_jupyter", "%%codegem\nAdd cells", "last = 0", env=env)
    notebook.run(0)
    assert attempt("a = 1", "b = 1") == ["a = 1", "b = 1", "last = 0"]
    notebook.set_source(3, "b = 'mine'")
    assert attempt("a = 2") == ["a = 2", "b = 'mine'", "last = 0"]
    notebook.set_source(0, "%codegem diff")
    notebook.run(0)
    assert "-a = 1" in notebook.output(0).inner_text()
    notebook.set_source(0, "%codegem undo")
    notebook.run(0)
    assert notebook.sources()[2:] == ["a = 1", "b = 'mine'", "last = 0"]
