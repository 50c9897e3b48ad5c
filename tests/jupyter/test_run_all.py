"""Prompt cells that run again: they branch, or in a new kernel show their saved answers."""

import json

import nbformat
import pytest
from support.script import call

SAVED = "not recomputed"


@pytest.fixture
def restart(project, start_kernel, fake_openai):
    """Ends the notebook's kernel, if it has one, and starts another."""
    cells = [nbformat.v4.new_code_cell(f"x = {name}", id=name) for name in "abcde"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), project / "nb.ipynb")
    kernels = []

    def restart(notebook="nb.ipynb", *, keep_old=False):
        if kernels and not keep_old:
            kernels[-1].close()
        kernels.append(start_kernel(notebook, **fake_openai.settings, mode="auto"))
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


def test_run_all_repeats_no_work_until_something_that_it_used_changes(project, restart, fake_openai):
    (project / "notes.txt").write_text("first")
    cells = {
        "a": "rows = [1, 2]",
        "b": "%%codegem\nRead the notes",
        "c": "%%codegem --out turn\nChange them, by @rows",
        "d": "for word in 'xy': get_ipython().run_line_magic('codegem', f'run Say {word}')",
    }
    edit = call("edit", path="notes.txt", old="first", new="second")
    fake_openai.play(call("read", path="notes.txt"), "Read", edit, "Changed", "x", "y")
    assert run_all(restart(), cells) == ""

    kernel = restart()
    assert run_all(kernel, cells) == "bcd"
    assert kernel.value("turn.text") == "'Changed'"
    assert len(fake_openai.requests) == 6

    fake_openai.play("Other rows", "x", "y")
    assert run_all(restart(), cells | {"a": "rows = [1, 3]"}) == "b"

    (project / "notes.txt").write_text("the user's own")
    fake_openai.play("Other notes", "Afresh")
    kernel = restart()
    assert run_all(kernel, {"b": cells["b"]}) == ""
    assert "Afresh" in kernel.run(cells["b"], "b").text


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
    cells = {"a": "%%codegem\nRun the tests"}
    fake_openai.play(call("bash", command="python -m unittest"), "They pass", "They fail")
    run_all(restart(), cells)
    (project / "notes.txt").write_text("unrelated")
    assert run_all(restart(), cells) == "a"
    (project / "shop.py").write_text("RATE = 2")
    assert run_all(restart(), cells) == ""
