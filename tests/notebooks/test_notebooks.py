"""Every notebook runs, at a small size. With UPDATE_NOTEBOOKS=1 they run at full size, and are saved."""

import os
import re
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest
from support.kernel import private_sockets
from support.needs import need_module
from support.script import call
from traitlets.config import Config

REPOSITORY = Path(__file__).parents[2]
NOTEBOOKS = REPOSITORY / "notebooks"
IS_UPDATE = bool(os.environ.get("UPDATE_NOTEBOOKS"))
SCRIPTED = "Scripted replay"
FACTS = {
    "quickstart": [SCRIPTED, "edit pricing.py · +1 −1", "python -m unittest · OK", "Restored pricing.py"],
    "data-analysis": [SCRIPTED, "West 72"],
    "model-comparison": ["dabench ours", SCRIPTED, "scripted repair 1 True"],
    "search": ["utils.py", "make_msgid", "A search without vectors"],
    "overhead": ["A `read` step", "Interrupt to idle kernel"],
}


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs a notebook in a copy of its folder, with no key and no server of the user's."""
    need_module("matplotlib", "lab")
    folder = shutil.copytree(NOTEBOOKS, tmp_path / "notebooks", ignore=shutil.ignore_patterns("*.jsonl"))
    (tmp_path / "benchmarks").symlink_to(REPOSITORY / "benchmarks")
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def run(name, size="small"):
        monkeypatch.setenv("NOTEBOOK_SIZE", size)
        notebook = nbformat.read(folder / f"{name}.ipynb", 4)
        return nbclient.execute(notebook, cwd=folder, record_timing=False, store_widget_state=False)

    return run


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def words(notebook, kind="text/plain"):
    texts = (output.get("text") or output.get("data", {}).get(kind, "") for output in outputs(notebook))
    return " ".join(" ".join(texts).split())


def check(notebook, name):
    text = words(notebook) + re.sub(r"\s*(<[^>]*>\s*)+", " ", words(notebook, "text/html"))
    assert [fact for fact in (*FACTS[name], "processor", "codegem-jupyter") if fact not in text] == []
    assert not re.search(r"(?<![\w.])/(home|Users|root|tmp|var|work|opt|usr)/", text)
    assert not re.search(r"✗ (?!bash python -m unittest · FAILED)", text), "a tool call failed"
    assert words(notebook, "image/png").count("iVBOR"), "there is no plot"


def without_progress_bars(notebook):
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                each for each in cell.outputs if "widget-view" not in str(list(each.get("data", ())))
            ]
    return notebook


@pytest.mark.parametrize("name", FACTS)
def test_a_notebook_runs_without_a_model(execute, name):
    notebook = without_progress_bars(execute(name, "full" if IS_UPDATE else "small"))
    check(notebook, name)
    if IS_UPDATE:
        nbformat.write(notebook, NOTEBOOKS / f"{name}.ipynb")


@pytest.mark.parametrize("name", FACTS)
def test_a_notebook_is_saved_with_its_outputs(name):
    check(nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4), name)


def test_the_comparison_finds_gemini_and_gemma_by_itself(execute, fake_gemini, fake_ollama, monkeypatch):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", fake_gemini.settings["base_url"])
    monkeypatch.setenv("OLLAMA_HOST", fake_ollama.root)
    fake_gemini.play(call("edit", path="pricing.py", old="- percent", new="* (1 - percent / 100)"), "Fixed.")
    fake_ollama.play("It works.")
    notebook = execute("model-comparison")
    assert "gemini/gemini-4-hydrogen repair 1 True" in words(notebook)
    assert "ollama/gemma4:e4b repair 1 False" in words(notebook)
    assert words(notebook, "image/png").count("iVBOR") == 2


def test_the_colab_notebook_runs_on_gemini(project, fake_gemini, monkeypatch):
    need_module("matplotlib", "lab")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", fake_gemini.settings["base_url"])
    plot = 'sales.pivot(index="month", columns="region", values="revenue").plot()'
    repair = call("edit", path="pricing.py", old="int(text)", new='int(text.replace(",", ""))')
    fake_gemini.play(call("python", code=plot), "West is shrinking.", repair, "It now reads the commas.")
    notebook = nbformat.read(NOTEBOOKS / "colab.ipynb", 4)
    install, *others = (cell for cell in notebook.cells if cell.cell_type == "code")
    assert "%pip install" in install.source
    notebook.cells = others
    config = Config({"KernelManager": private_sockets()})
    text = words(nbclient.execute(notebook, cwd=project, config=config, store_widget_state=False))
    assert [
        fact for fact in ("West is shrinking", "edit pricing.py", "1250", "chat panel") if fact not in text
    ] == []
    assert "iVBOR" in words(notebook, "image/png")
