"""The agent runs cells, proves that the notebook runs, and exports it. All replies are scripted."""

import subprocess
import sys
import time

import nbformat
import pytest
from nbclient import NotebookClient
from support.chat import ChatPanel, kernel_env
from support.file_tools import code_cell, save_notebook
from support.lab import eventually
from support.script import call

from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.dependencies import outdated

STEPS = [
    "import pandas as pd\nsales = pd.read_csv('sales.csv').dropna()\nprint(len(sales), 'rows')",
    "import numpy as np\nslope, _ = np.polyfit(sales.price, sales.units, 1)\nround(float(slope), 2)",
    "sales.plot.scatter('price', 'units');",
]


@pytest.fixture
def kernel(start_kernel, fake_openai):
    return start_kernel(**fake_openai.settings)


def last_result(server):
    return server.requests[-1]["messages"][-1]["content"]


def test_one_prompt_leaves_cells_that_have_run_and_an_export_that_runs(lab, fake_openai):
    (lab.folder / "sales.csv").write_text("price,units\n1,9\n2,7\n3,\n4,3\n")
    setup = "".join(f"%config CodeGem.{name} = {value!r}\n" for name, value in fake_openai.settings.items())
    notebook = lab.open(
        f"%load_ext codegem_jupyter\n{setup}",
        "%%codegem --auto\nFit and chart",
        "%codegem check",
        "%codegem export out.ipynb",
    )
    fake_openai.play(*(call("run", code=step) for step in STEPS), "The slope is -2.0.")
    notebook.run(0, 1)
    cells = notebook.cells()[2:5]
    assert [cell["source"] for cell in cells] == STEPS
    assert len({cell["execution_count"] for cell in cells} - {None}) == 3
    assert (cells[0]["outputs"][0]["text"], cells[1]["outputs"][0]["data"]["text/plain"]) == (
        "3 rows\n",
        "-2.0",
    )
    assert "image/png" in cells[2]["outputs"][0]["data"]

    notebook.run(5, 6)
    assert "runs from top to bottom" in str(notebook.cells()[5]["outputs"])
    exported = nbformat.read(lab.folder / "out.ipynb", as_version=4)
    nbformat.validate(exported)
    assert [cell.source for cell in exported.cells[1:]] == STEPS
    assert exported.cells[0].source.startswith("> Fit and chart\n\nThe slope is -2.0.")
    exported.cells.append(
        nbformat.v4.new_code_cell("import sys; assert 'codegem_jupyter' not in sys.modules")
    )
    NotebookClient(exported, resources={"metadata": {"path": lab.folder}}).execute()


def test_from_the_panel_a_cell_runs_after_a_yes_and_stop_interrupts_it(lab, fake_openai):
    notebook = lab.open("x = 1", env=kernel_env(fake_openai))
    notebook.run(0)
    chat = ChatPanel.docked(lab)
    fake_openai.play(call("run", code="import time\nx = 2\nprint('begun')\ntime.sleep(600)"))
    chat.send("Go")
    chat.button("Allow once").click()
    eventually(lambda: "begun" in str(notebook.cells()[-1]["outputs"]))
    chat.button("Stop").click()
    notebook.set_source(0, "print(x)")
    notebook.run(0)
    assert notebook.cells()[0]["outputs"][0]["text"] == "2\n"


def test_without_the_extension_outputs_appear_under_the_prompt(kernel, fake_openai):
    fake_openai.play(call("run", code="def f(): return 1 / 0\nx = 41\nprint(x + 1)\nf()"), "It fails")
    output = kernel.run("%%codegem\nGo", answers=["y"])
    assert "In your kernel" in output.shown_at_questions[0]
    assert ("42" in output.html, kernel.value("x"), len(output.next_inputs)) == (True, "41", 1)
    assert last_result(fake_openai).endswith("def f(): return 1 / 0\nZeroDivisionError: division by zero")


def test_an_interrupt_stops_the_cell_and_the_turn(project, kernel, fake_openai):
    fake_openai.play(call("run", code="import time\nopen('begun', 'w').close()\ntime.sleep(600)"))
    began = time.monotonic()
    kernel.run("%%codegem --auto\nGo", interrupt_when=lambda _: (project / "begun").exists(), fails=True)
    assert (kernel.value("1 + 1"), time.monotonic() - began < 60, len(fake_openai.requests)) == ("2", True, 1)


def test_a_clean_run_names_the_first_failure_and_asks_nothing(project, kernel, fake_openai):
    sources = [
        "%%codegem\nA prompt",
        "import json\ndef load():\n    return json.loads('{')",
        "load()",
        "1 / 0",
    ]
    save_notebook(project / "other.ipynb", *(code_cell(f"c{at}", each) for at, each in enumerate(sources)))
    fake_openai.play(call("run", clean=True, path="other.ipynb"), "It fails")
    kernel.run("%%codegem\nDoes it run?")
    lines = last_result(fake_openai).splitlines()
    assert lines[0] == "The first cell to fail is [c2] (load()):"
    assert [line.rpartition(": ")[2] for line in lines[1:3]] == ["load()", "return json.loads('{')"]
    assert (len(lines), lines[3].startswith("JSONDecodeError")) == (5, True)


def test_a_prompt_cell_starts_no_agent_inside_an_agent(project, kernel, fake_openai):
    fake_openai.play(call("bash", command="ipython --ext codegem_jupyter -c '%codegem run Go'"), "Done")
    kernel.run("%%codegem --auto\nGo")
    assert (len(fake_openai.requests), "CodeGem skips this" in last_result(fake_openai)) == (2, True)


def test_fix_sees_causes_and_locals_and_ends_by_running_the_cell(project, start_kernel, fake_openai):
    source = "def rate(n):\n  try: return 6 / n\n  except Exception: raise ValueError(n)\nx = rate(0)"
    save_notebook(project / "nb.ipynb", code_cell("a", source), code_cell("b", "%codegem fix"))
    kernel = start_kernel("nb.ipynb", **fake_openai.settings)
    kernel.run(source, "a", fails=True)
    fake_openai.play(call("edit", path="nb.ipynb", old="rate(0)", new="rate(3)"), "It was zero.")
    kernel.run("%codegem fix", "b", answers=["y"])
    asked = fake_openai.requests[0]["messages"][-1]["content"]
    assert ("Caused by ZeroDivisionError" in asked, "n in rate: int = 0" in asked) == (True, True)
    assert kernel.value("x") == "2.0"


def test_an_edit_outdates_the_cells_that_rest_on_it():
    sources = ["a = 1", "b = a + 1", "c = 5", "%time d = b * c", "b = 0", "print(b)"]
    before = [Cell(str(at), "code", source, (), at + 1) for at, source in enumerate(sources)]
    assert outdated(before, [Cell("0", "code", "a = 2"), *before[1:]]) == ["0", "1", "3"]
    assert outdated(before, [*before[:2], *before[3:]]) == ["3"]


def test_an_export_overwrites_only_an_export(project):
    save_notebook(project / "a.ipynb", code_cell("a", "%%codegem\nWhy?"))
    (project / "mine.ipynb").write_text("mine")
    export = [sys.executable, "-m", "codegem_jupyter", "export", "--notebook", "a.ipynb"]
    codes = [
        subprocess.run([*export, name], capture_output=True).returncode
        for name in ("b.ipynb", "b.ipynb", "mine.ipynb")
    ]
    assert (codes, (project / "mine.ipynb").read_text()) == ([0, 0, 1], "mine")
    assert nbformat.read(project / "b.ipynb", as_version=4).cells[0].source == "> Why?"
