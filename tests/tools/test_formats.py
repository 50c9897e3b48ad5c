"""`read`, `@file` and `search` on files that are not UTF-8 text."""

import base64
import io

import nbformat
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from support.file_tools import MemoryEditor

from codegem_jupyter.agent.context.attachments import gather
from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.tools import formats

SALES = {"region": ["North", "South"] * 50, "units": list(range(100))}


def figure_as(kind, text="Units rose"):
    figure, file = Figure((1, 1)), io.BytesIO()
    figure.text(0, 0, text)
    figure.savefig(file, format=kind)
    return file.getvalue()


async def test_parquet_and_excel_are_sampled(project, file_tools):
    pl.DataFrame(SALES).write_parquet(project / "s.parquet")
    pd.DataFrame(SALES).to_excel(project / "s.xlsx", sheet_name="Sales", index=False)
    with (project / "s.parquet").open("rb"):
        parquet, excel = (await gather("Compare @s.parquet and @s.xlsx", [], file_tools.context)).texts
    assert ("Parquet, 100 rows: region" in parquet, "1 | South | 1" in parquet) == (True, True)
    assert ("Sheet 'Sales'" in excel, "0 | region | units\n1 | North | 0" in excel) == (True, True)
    assert (await file_tools.read("s.parquet")).text in parquet


async def test_a_pdf_is_read_or_the_error_says_why_not(project, file_tools, monkeypatch):
    (project / "a.pdf").write_bytes(figure_as("pdf"))
    assert (await file_tools.read("a.pdf")).text == "[Page 1]\nUnits rose"
    (project / "b.pdf").write_text("Not a PDF")
    with pytest.raises(ToolError, match=r"cannot be read as a \.pdf file"):
        await file_tools.read("b.pdf")
    with pytest.raises(ToolError, match="does not exist"):
        await file_tools.read("c.pdf")
    monkeypatch.setattr(formats, "find_spec", lambda _: None)
    with pytest.raises(ToolError, match="%pip install pypdf"):
        await file_tools.read("a.pdf")


async def test_a_notebook_comes_with_a_few_of_its_plots(project, file_tools):
    plots = [base64.b64encode(figure_as("png", str(it))).decode() for it in range(4)] + ["broken"]
    outputs = [nbformat.v4.new_output("display_data", {"image/png": plot}) for plot in plots]
    cells = [nbformat.v4.new_code_cell("plot()", id=f"c{at}", outputs=[it]) for at, it in enumerate(outputs)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), project / "a.ipynb")
    outcome = await file_tools.read("a.ipynb")
    assert [image.data for image in outcome.images] == plots[1:4]
    assert "from the cells [c1], [c2], [c3]" in outcome.text
    assert [image.data for image in (await file_tools.read("a.ipynb", limit=3)).images] == plots[:1]

    named = ({"data": {"image/png": ""}},)
    live = [Cell("c0", "code", "plot()", named), Cell("c1", "code", "plot()", named, execution_count=9)]
    file_tools.use(editor=MemoryEditor(project / "a.ipynb", live))
    assert [image.data for image in (await file_tools.read("a.ipynb")).images] == plots[:1]
    file_tools.begin_turn(share_values=False)
    assert not (await file_tools.read("a.ipynb")).images


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-16", "\r\n"), ("utf-16-le", "\n"), ("cp1252", "\r\n"), ("utf-8", "\r")]
)
async def test_search_reads_other_encodings_and_line_endings(project, file_tools, encoding, ending):
    (project / "a.csv").write_bytes(ending.join(["city,units", "Zürich,3", "Bern,5"]).encode(encoding))
    for path in ("", "a.csv"):
        assert (await file_tools.search("Zürich", path)).text == "a.csv:2: Zürich,3"
        assert (await file_tools.search("^Bern", path)).text == "a.csv:3: Bern,5"


async def test_a_secret_in_utf_16_is_masked(project, file_tools):
    (project / "keys.py").write_text('api_key = "q8Zr4Lm2Xv9Tb7Kd1Wn5"\n', "utf-16")
    for path in ("", "keys.py"):
        assert "q8Zr" not in (await file_tools.search("api_key", path)).text
