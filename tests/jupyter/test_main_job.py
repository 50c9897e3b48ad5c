"""A `%%codegem` cell repairs a project, under nbclient. The replies are scripted; all else is real."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from support.file_tools import code_cell, save_notebook
from support.kernel import private_sockets
from support.needs import need_sandbox
from support.script import call
from traitlets.config import Config


def execute(settings, *sources):
    setup = "".join(f"\n%config CodeGem.{name} = {value!r}" for name, value in settings.items())
    cells = [nbformat.v4.new_code_cell(source) for source in (f"%load_ext codegem_jupyter{setup}", *sources)]
    notebook = NotebookClient(
        nbformat.v4.new_notebook(cells=cells), config=Config({"KernelManager": private_sockets()})
    ).execute()
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    return "\n".join(output.data["text/plain"] for output in notebook.cells[-1].outputs)


@pytest.mark.parametrize("server", ["fake_gemini", "forced_llamacpp", "forced_ollama"])
def test_a_cell_sees_the_failure_edits_and_passes_pytest(project, request, server):
    server = request.getfixturevalue(server)
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "test_calc.py").write_text(
        "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
    )
    server.play(
        call("edit", path="calc.py", old="a - b", new="a + b"),
        call("bash", command="pytest -q"),
        "Fixed",
    )
    saved = execute(server.settings, "%%codegem\nThe test fails. Fix it.")
    for shown in ("1 failed", "+    return a + b", "✓ bash pytest -q · 1 passed", "Fixed", "tokens in"):
        assert shown in saved


def test_the_embedded_server_answers_an_unscripted_prompt(project, small_gguf, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    settings = {"model": f"embedded/{small_gguf}", "mode": "read-only", "context": 4096, "max_steps": 3}
    saved = execute(
        settings,
        "%%codegem --out turn\nWhat is the capital of France?",
        "len(turn.text) > 0, turn.usage.output > 0, turn.scripted",
    )
    assert saved == "(True, True, False)"


def test_ask_stops_a_headless_run_and_names_auto(project, recording):
    with pytest.raises(CellExecutionError, match="--auto"):
        execute(
            {"model": recording({"Go": [call("bash", command="touch a")]}), "mode": "ask"}, "%%codegem\nGo"
        )
    assert not (project / "a").exists()


def test_by_default_three_jobs_run_unattended_and_one_undo_each_takes_them_back(project, recording):
    need_sandbox()
    (project / "sales.csv").write_text("units\n2\n4\n")
    (project / "shop.py").write_text("def total(): return 6\n")
    (project / "test_shop.py").write_text("from shop import total\ndef test_it(): assert total() == 6\n")
    save_notebook(project / "report.ipynb", code_cell("a", "open('out.txt', 'w').write(str(1 / 0))"))
    analysis = (
        "import pandas as pd\nmean = pd.read_csv('sales.csv').mean()\nmean.to_csv('mean.csv')\nmean.units"
    )
    jobs = {
        "Analyse": [call("python", code=analysis), "It is 3.0"],
        "Refactor": [
            call("bash", command="sed -i s/shop/store/ test_shop.py; mv shop.py store.py; pytest -q"),
            "Ok",
        ],
        "Mend": [
            call("edit", path="report.ipynb", old="1 / 0", new="1"),
            call("run", clean=True, path="report.ipynb"),
            "Ok",
        ],
    }
    state = "{path.name: path.read_bytes() for path in __import__('pathlib').Path().iterdir()}"
    cells = [f"before = {state}"]
    for prompt in jobs:
        done = f"assert not turn.calls.failed.any() and {state} != before"
        cells += [f"%%codegem --out turn\n{prompt}", done, "%codegem undo", f"assert {state} == before"]
    assert execute({"model": recording(jobs)}, *cells, "'all three'") == "'all three'"
