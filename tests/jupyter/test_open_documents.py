"""The file tools and undo on documents that are open in real JupyterLab."""

import ast
import json

import pytest
from support.chat import ChatPanel, kernel_env
from support.file_tools import code_cell, printed, save_notebook
from support.lab import eventually, expect, write_json

pytestmark = pytest.mark.xdist_group("lab")

TOOLS = """
from pathlib import Path
from codegem_jupyter.agent.background import Job
from codegem_jupyter.errors import ToolError
from codegem_jupyter.jupyter.state import state_of
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.edit import Edit
from codegem_jupyter.workspace.context import TurnContext

def turn(name):
    return TurnContext(Path.cwd(), Path.cwd(), Settings(), editor=state_of(get_ipython()).editor, id=name)

def edit(path, old, new, name="turn"):
    try:
        Job(Edit(turn(name)).run(path, old, new)).start().future.result()
    except ToolError as error:
        return str(error)

def undo(name="turn"):
    return [each.reason for each in Job(turn(name).undo.undo()).start().future.result().conflicts]
"""


def execute(notebook, expression):
    """In the notebook's kernel, with no change to its cells or to the focus."""
    script = """const request = { code: arg[0], user_expressions: { value: arg[1] } };
        const { done } = panel.sessionContext.session.kernel.requestExecute(request);
        return done.then(reply => reply.content)"""
    reply = notebook.evaluate(script, [TOOLS, expression])["user_expressions"]["value"]
    assert reply["status"] == "ok", "\n".join(reply["traceback"])
    return ast.literal_eval(reply["data"]["text/plain"])


def linked(notebook):
    eventually(lambda: execute(notebook, "bool(turn('').editor.link)"))
    return notebook


def type_at(editor, line, column, text):
    editor.evaluate(
        """jupyterapp.shell.activateById(panel.id);
        const editor = panel.content.activeCell?.editor ?? panel.content.editor;
        editor.focus();
        editor.setCursorPosition(arg)""",
        {"line": line, "column": column},
    )
    editor.page.keyboard.type(text)


def shown(editor):
    return editor.evaluate("return model.getSource()")


def test_typing_and_edits_both_survive_in_any_window(lab, second_window):
    path = lab.folder / "util.py"
    path.write_bytes("\ufeffa = '😀1'\r\nb = 1\r\nc = 1\r\n\r\nd = 1\r\n".encode())
    notebook = linked(lab.open())
    here, there = lab.edit("util.py"), second_window.edit("util.py")
    type_at(there, 1, 5, "0")
    assert execute(notebook, "edit('util.py', '1\\'\\nb = 10\\nc = 1', '2\\'\\nb = 10\\nc = 2')") is None
    assert path.read_bytes().decode() == "\ufeffa = '😀2'\r\nb = 10\r\nc = 2\r\n\r\nd = 1\r\n"
    there.wait_for("!panel.context.model.dirty")

    second_window.page.keyboard.type("7")  # where the cursor was
    assert "b = 107\nc = 2" in shown(there)
    assert "b = 10" in shown(here)
    there.save()  # a question about a changed file would stop it
    assert b"b = 107" in path.read_bytes()

    if not here.evaluate("return panel.context.model.collaborative"):
        type_at(here, 4, 5, "5")  # in a copy that is older than the file
        assert execute(notebook, "edit('util.py', 'c = 2', 'c = 3')") is None
        assert path.read_bytes().decode() == "\ufeffa = '😀2'\r\nb = 107\r\nc = 3\r\n\r\nd = 15\r\n"
        assert shown(here) == shown(there)

        type_at(here, 4, 6, "5")
        path.write_bytes(path.read_bytes().replace(b"d = 15", b"d = 0"))
        assert "unsaved typing" in execute(notebook, "edit('util.py', 'c = 3', 'c = 4')")

    save_notebook(lab.folder / "other.ipynb", code_cell("a", "x = 1\ny = 1"))
    other = second_window.edit("other.ipynb")
    second_window.page.locator(".jp-Dialog .jp-mod-accept").click()  # which kernel
    type_at(other, 1, 5, "0")
    assert execute(notebook, "edit('other.ipynb', 'x = 1', 'x = 222', 'cells')") is None
    second_window.page.keyboard.type("7")
    assert other.sources() == ["x = 222\ny = 107"]
    assert execute(notebook, "undo('cells')") == []
    assert other.sources() == ["x = 1\ny = 107"]


def test_cells_come_back_whole_after_a_rename_and_from_a_second_window(lab, second_window):
    notebook = linked(
        lab.open("top = 1", "print('a')", ("markdown", "![](attachment:a.png)"), "print('b')", "5")
    )
    notebook.run(1, 3, 4)
    notebook.evaluate("""model.cells[1].setMetadata('tags', ['keep']);
        model.cells[2].setAttachments({ 'a.png': { 'image/png': 'AAAA'.repeat(3_000_000) } })""")
    whole = notebook.cells()
    old = "# %% [c1]\nprint('a')\n# %% [markdown] [c2]\n![](attachment:a.png)\n"
    old += "# %% [c3]\nprint('b')\n# %% [c4]\n5"
    new = "# %% [c3]\nprint('c')\n# %% [c4]\n5\n# %% [c1]\nprint('a')"
    assert execute(notebook, f"edit('analysis.ipynb', {old!r}, {new!r})") is None
    assert notebook.cells()[-1] == whole[1]

    notebook.evaluate("model.deleteCell(0)")
    notebook.rename("renamed.ipynb")
    second = second_window.show("renamed.ipynb")
    assert execute(second, "undo()") == []
    notebook.wait_for('model.cells[2].getSource().includes("b")')
    assert notebook.cells() == whole[1:]
    expect(notebook.output(2)).to_have_text("b")


def test_cells_without_lasting_ids_come_back_after_a_reload(lab):
    lab.open()  # for its kernel's description
    cells = [code_cell("", "a = 1", printed("a\n"), count=1), code_cell("", "b = 1"), code_cell("", "c = 1")]
    path = save_notebook(lab.folder / "old.ipynb", *cells, minor=4)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    write_json(path, json.loads(path.read_bytes()) | {"metadata": kernel})
    notebook = linked(lab.show("old.ipynb"))
    old = f"a = 1\n# %% [{notebook.cells()[1]['id']}]\nb = 1"
    assert execute(notebook, f"edit('old.ipynb', {old!r}, 'a = 2')") is None
    notebook.save()
    notebook.evaluate("panel.dispose()")

    notebook = lab.show("old.ipynb")
    eventually(
        lambda: execute(notebook, "bool(Job(turn('').editor.open_notebooks()).start().future.result())")
    )
    assert execute(notebook, "undo()") == []
    assert notebook.sources() == ["a = 1", "b = 1", "c = 1"]
    expect(notebook.output(0)).to_have_text("a")


def test_a_tab_that_is_opened_again_takes_over_in_mid_turn(lab):
    notebook = linked(lab.open("x = 1"))
    code = """
import time
from unittest.mock import Mock, patch
with patch.dict(vars(state_of(get_ipython())), pool=Mock(busy=True, latest=lambda: Mock(turns=[]))):
    Path('started').touch()
    while not Path('reopened').exists():
        time.sleep(0.05)
    start = time.monotonic()
    Path('result').write_text(repr((edit('analysis.ipynb', 'x = 1', 'x = 2'), time.monotonic() - start < 8)))
"""
    notebook.evaluate("panel.sessionContext.session.kernel.requestExecute({ code: arg })", code)
    eventually((lab.folder / "started").exists)
    notebook.evaluate("panel.dispose()")
    notebook = lab.show("analysis.ipynb")
    (lab.folder / "reopened").touch()
    result = lab.folder / "result"
    assert eventually(lambda: result.exists() and result.read_text()) == "(None, True)"
    assert notebook.sources() == ["x = 2"]


def test_a_request_about_a_cell_has_its_notebook_and_its_present_text(lab, fake_openai):
    def ask(answer):
        notebook.select(1)
        lab.command("codegem:ask")
        expect(chat.node).to_contain_text("Cell 2")
        fake_openai.play(answer)
        chat.ask("Explain", answer)
        return fake_openai.requests[-1]["messages"][-1]["content"].partition("The user means")[2]

    (lab.folder / "sub").mkdir()
    save_notebook(lab.folder / "sub/analysis.ipynb", code_cell("c1", "other"))
    notebook = lab.open("%cd sub", "1 / 0", env=kernel_env(fake_openai))
    notebook.run(0, 1)
    chat = ChatPanel.docked(lab)
    request = ask("It divides.")
    assert ("cell of ../analysis.ipynb:" in request, "The last error" in request) == (True, True)

    notebook.evaluate("panel.model.cells.get(1).clearExecution()")
    notebook.set_source(1, "retyped = 1")
    request = ask("It assigns.")
    assert ("retyped = 1" in request, "ZeroDivisionError" in request) == (True, False)
