"""Prompt cells that run again: they branch, or in a new kernel show their saved answers."""

import json

import nbformat
import pytest
from support.script import call

SAVED = "to ask afresh"


@pytest.fixture
def restart(project, start_kernel, fake_openai):
    """Ends the notebook's kernel, if it has one, and starts another."""
    cells = [nbformat.v4.new_code_cell(f"x = {name}", id=name) for name in "abcde"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), project / "nb.ipynb")
    kernels = []

    def restart(notebook="nb.ipynb", *, keep_old=False):
        if kernels and not keep_old:
            kernels[-1].close()
        kernels.append(start_kernel(notebook, **fake_openai.settings))
        return kernels[-1]

    return restart


def prompts_sent(server):
    messages = server.requests[-1]["messages"]
    return [each["content"].rpartition("\n")[2] for each in messages if each["role"] == "user"]


def run_all(kernel, cells):
    """The ids of the cells that showed a saved answer."""
    return "".join(cell for cell, source in cells.items() if SAVED in kernel.run(source, cell).text)


def test_running_a_cell_again_branches_and_names_the_files_left_behind(project, restart, fake_openai):
    kernel = restart()
    fake_openai.play("A", "B", call("write", path="left.txt", content=""), "C", "B again", "C again")
    run_all(kernel, {"a": "%%codegem\nOne", "b": "%%codegem\nTwo", "c": "%%codegem\nThree"})
    kernel.run("%%codegem\nTwo, reworded", "b")
    assert prompts_sent(fake_openai) == ["One", "Two, reworded"]
    assert "the changes remain: left.txt" in json.dumps(fake_openai.requests[-1])
    assert (project / "left.txt").exists()
    kernel.run("%%codegem\nThree", "c")
    assert prompts_sent(fake_openai) == ["One", "Two, reworded", "Three"]


def test_work_is_shown_as_a_record_and_never_repeated(project, restart, fake_openai):
    (project / "notes.txt").write_text("first")
    cells = {
        "a": "rows = [1, 2]",
        "b": "%%codegem --out turn\nChange the notes, by @rows",
        "c": "for word in 'xy': get_ipython().run_line_magic('codegem', f'run Say {word}')",
    }
    fake_openai.play(call("bash", command="echo more >> notes.txt"), "Changed", "x", "y")
    assert run_all(restart(), cells) == ""
    kernel = restart()
    assert run_all(kernel, cells) == "bc"
    assert kernel.value("turn.text") == "'Changed'"

    kernel.run("%codegem undo", "d")
    kernel = restart()
    kernel.run("rows = [1, 3]", "a")
    assert "and undone since" in kernel.run(cells["b"], "b").text
    assert (project / "notes.txt").read_text() == "first"

    fake_openai.play(call("bash", command="echo again >> notes.txt"), "Changed")
    run_all(restart(), {"b": "%%codegem\nReworded", "d": "%codegem undo"})
    assert (project / "notes.txt").read_text() == "first"


def test_unconfined_calls_are_checked_only_after_a_yes(project, restart, fake_openai):
    cell = "%%codegem --auto --out turn\nCount"
    fake_openai.play(call("bash", command="echo ran >> ../runs"), "Counted")
    restart().run(cell, "a")
    kernel = restart()
    shown = kernel.run(cell, "a")
    assert ("Unchecked record" in shown.text, "Counted" in shown.text, "Counted" in shown.html) == (
        True,
        False,
        True,
    )
    assert kernel.value("'turn' in dir()") == "False"
    assert "Saved answer" in restart().run(cell, "a", answers=["y"]).text
    assert (project.parent / "runs").read_text() == "ran\n" * 2


def test_run_all_repeats_no_undo_and_finds_side_and_new_conversations(
    project, restart, fake_openai, recording
):
    cells = {
        "a": "%%codegem\nWrite",
        "b": f"%%codegem --model {recording({'Aside': ['From the side']})}\nAside",
        "c": "%%codegem --new\nStart over",
        "d": "%%codegem\nWrite more",
        "e": "%codegem undo",
    }
    fake_openai.play(
        "A", call("write", path="kept", content=""), "C", call("write", path="undone", content=""), "D"
    )
    run_all(restart(), cells)
    assert prompts_sent(fake_openai) == ["Start over", "Write more"]
    kernel = restart()
    kernel.run("%codegem sessions")  # as from a start-up file, which names no notebook
    assert run_all(kernel, cells) == "abcd"
    assert ((project / "kept").exists(), (project / "undone").exists()) == (True, False)


def test_the_conversation_follows_a_rename_a_copy_starts_fresh_and_a_second_kernel_forks(
    project, restart, fake_openai
):
    fake_openai.play(*"ABCD")
    kernel = restart()
    kernel.run("lost = 1")
    kernel.run("%%codegem\nOne", "a")
    (project / "nb.ipynb").rename(project / "renamed.ipynb")
    restart("renamed.ipynb").run("%%codegem\nTwo", "b")
    assert prompts_sent(fake_openai) == ["One", "Two"]
    assert "lost in a restart): lost" in json.dumps(fake_openai.requests[-1])

    assert "this is a fork" in restart("renamed.ipynb", keep_old=True).run("%%codegem\nThree", "c").text
    assert prompts_sent(fake_openai) == ["One", "Two", "Three"]

    (project / "copy.ipynb").write_bytes((project / "renamed.ipynb").read_bytes())
    restart("copy.ipynb").run("%%codegem\nTwo", "b")
    assert prompts_sent(fake_openai) == ["Two"]


def test_a_headless_kernel_ignores_the_notebook_that_it_inherited(restart, fake_openai):
    fake_openai.play("A", "B")
    restart().run("%%codegem\nOne", "a")
    restart().run("%%codegem\nTwo")
    assert prompts_sent(fake_openai) == ["Two"]


def test_without_the_extension_the_running_notebook_is_never_rewritten(project, restart, fake_openai):
    kernel = restart()
    kernel.run("%codegem sessions", "b")
    notebook = (project / "nb.ipynb").rename(project / "renamed.ipynb")
    before = notebook.read_bytes()
    append = call("edit", path=notebook.name, old="", new="# %% [markdown]\nA title\n# %%\nprint(2)")
    fake_openai.play(
        append, "Added", append, "Added", call("edit", path=notebook.name, old="x = a", new="x = 5"), "Done"
    )
    assert kernel.run("%%codegem\nAdd cells", "b").next_inputs == ["# A title\n\nprint(2)"]
    assert kernel.run("%%codegem\nAdd cells", "b").next_inputs == []
    changed = kernel.run("%%codegem\nChange the first", "c")
    assert (changed.next_inputs, "offered below" in changed.text) == (["x = 5"], True)
    assert "Delete new ones yourself" in kernel.run("%codegem undo", "d").text
    assert notebook.read_bytes() == before


def test_a_saved_test_run_does_not_outlive_the_code_that_it_ran(project, restart, fake_openai):
    (project / "shop.py").write_text("RATE = 1")
    cells = {"a": "%%codegem\nIs all well?"}
    fake_openai.play(
        call("bash", command="python -c 'import shop; assert shop.RATE == 1'"), "Fine", "Not fine"
    )
    run_all(restart(), cells)
    (project / "notes.txt").write_text("unrelated")
    assert run_all(restart(), cells) == "a"
    (project / "shop.py").write_text("RATE = 2")
    assert run_all(restart(), cells) == ""
