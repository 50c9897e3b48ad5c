"""The link to the live document, in real JupyterLab. Cells call it while they block the kernel."""

import ast

import pytest
from support.chat import kernel_env
from support.lab import expect
from support.script import call

pytestmark = pytest.mark.xdist_group("lab")

TOOLS = """
from pathlib import Path
from codegem_jupyter.agent.background import Job
from codegem_jupyter.errors import ToolError
from codegem_jupyter.jupyter import browser as module
from codegem_jupyter.jupyter.state import state_of
from codegem_jupyter.notebook.cells import CellChange

link = state_of(get_ipython()).editor.link

def cells(name="analysis.ipynb"):
    return Job(link.cells(Path(name).resolve())).start().future.result()

def apply(*changes, name="analysis.ipynb"):
    work = link.apply(Path(name).resolve(), [CellChange(id, "code", *rest) for id, *rest in changes])
    try:
        Job(work).start().future.result()
    except ToolError as error:
        return str(error)
"""

WAIT_FOR_TAB = """
import time
module.ANSWER_SECONDS = 60
while cells() is None:
    time.sleep(0.05)
"""


def linked(lab, *cells):
    """A notebook whose first cell is free for `value`."""
    notebook = lab.open("%load_ext codegem_jupyter", "%codegem help", *cells)
    notebook.run(0, 1)  # a magic waits for the link
    value(notebook, "None", TOOLS)
    return notebook


def value(notebook, expression, setup=""):
    notebook.set_source(0, f"{setup}\nprint(repr({expression}))")
    notebook.run(0)
    (output,) = notebook.cells()[0]["outputs"]
    assert "text" in output, output
    return ast.literal_eval(output["text"])


def test_cells_are_read_as_the_user_sees_them(lab):
    picture = "display({'image/png': 'AAAA' * 100_000}, raw=True)"
    notebook = linked(lab, "x = 1", "print(*range(50_000), sep='\\n')", picture)
    notebook.run(2, 3, 4)
    notebook.set_source(2, "x = 'unsaved'")
    assert value(notebook, "(cells()[2].source, cells()[2].edited, cells()[3].edited)") == (
        "x = 'unsaved'",
        True,
        False,
    )
    printed = "lines = cells()[3].outputs[0]['text'].split()"
    assert value(notebook, "(lines[0], lines[-1], len(lines) < 10_000)", printed) == ("0", "49999", True)
    assert value(notebook, "cells()[4].outputs[0]['data']") == {"image/png": ""}
    assert value(notebook, "cells('closed.ipynb')") is None
    assert (
        value(
            notebook,
            "[name for name in ('httpx', 'pandas', 'ipywidgets') if name in sys.modules]",
            "import sys",
        )
        == []
    )

    notebook.rename("renamed.ipynb")
    assert value(notebook, "(link.running.name, cells(), len(cells('renamed.ipynb')))") == (
        "renamed.ipynb",
        None,
        5,
    )


def test_changes_are_all_or_nothing_and_stay_in_their_notebook(lab):
    other = lab.open("a = 1", "a = 1", "a = 1", name="other.ipynb")
    notebook = linked(lab, "a = 1", "b = 1")
    notebook.run(2)
    stale = "apply(('c2', 'a = 1', 'a = 2'), ('c3', 'b = 0', 'b = 2'))"
    assert "the user has just changed cell c3" in value(notebook, stale)
    assert notebook.sources()[2:] == ["a = 1", "b = 1"]

    changes = "apply(('c2', 'a = 1', 'a = 2'), ('new', None, 'c = 3', 'c2'), ('c3', 'b = 1', None))"
    assert value(notebook, changes) is None
    assert "was not changed" in value(notebook, changes)
    assert "was not changed" in value(notebook, "apply(('new', None, 'c = 3', 'c2'))")
    assert notebook.sources()[2:] == ["a = 2", "c = 3"]
    assert notebook.cells()[2]["execution_count"] is None
    assert other.sources() == ["a = 1"] * 3

    assert value(notebook, "apply(('c0', 'a = 1', 'a = 9'), name='other.ipynb')") is None
    assert other.sources()[0] == "a = 9"
    other.evaluate("model.cells[1].setMetadata('editable', false)")
    assert "locked" in value(notebook, "apply(('c1', 'a = 1', 'a = 9'), name='other.ipynb')")


def test_a_tab_that_stalls_costs_one_wait_and_gets_no_late_edit(lab):
    notebook = linked(lab, "a = 1")
    notebook.evaluate("""panel.sessionContext.session.kernel.anyMessage.connect((_, { msg }) => {
        const end = msg.content.kind === 'apply' ? Date.now() + 5000 : 0;
        while (Date.now() < end);
    })""")
    attempt = "(apply(('c2', 'a = 1', 'late'), ('new', None, 'late', 'c2')), cells())"
    failure, read = value(notebook, attempt, "module.ANSWER_SECONDS = 2")
    assert ("does not answer" in failure, read) == (True, None)
    assert value(notebook, "[cell.source for cell in cells()[2:]]", WAIT_FOR_TAB) == ["a = 1"]


def test_a_prompt_cell_is_linked_in_restart_and_run_all(lab, fake_openai):
    fake_openai.play(
        call("read", path="analysis.ipynb"),
        call("edit", path="analysis.ipynb", old="x = 2", new="x = 3"),
        "Done.",
    )
    notebook = lab.open(
        "%load_ext codegem_jupyter", "%%codegem\nIt's @x", "x = 1", env=kernel_env(fake_openai)
    )
    notebook.set_source(2, "x = 2")
    notebook.restart_and_run_all()
    assert "x = 2" in fake_openai.requests[1]["messages"][-1]["content"]
    assert notebook.sources()[2:] == ["x = 3"]
    assert "x = 3" not in (lab.folder / "analysis.ipynb").read_text()
    expect(notebook.cell(1).locator(".codegem-prose .codegem-mark")).to_have_text(["%%codegem", "@x"])
    expect(notebook.cell(2).locator(".codegem-prose")).to_have_count(0)
