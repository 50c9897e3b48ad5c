"""Verdicts on changed cells, and what they mean for a later undo."""

import pytest
from support.file_tools import MemoryEditor

from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.workspace.undo.review import by_cell, unsettled
from codegem_jupyter.workspace.undo.turn import Undo

SOURCES = ["a = 1\nb = 1\nc = 1", "d = 1"]


@pytest.fixture
def editor(project, file_tools):
    editor = MemoryEditor(project / "n.ipynb", [Cell(f"c{at}", "code", it) for at, it in enumerate(SOURCES)])
    file_tools.use(editor=editor)
    return editor


def pending(editor, *turns):
    folders = [Undo(editor.path.parent, turn).folder for turn in turns or ["turn"]]
    return by_cell(record for folder in folders for record in unsettled(folder, editor.path))


async def reject(editor, cell, *turns):
    found = pending(editor, *turns)[cell]
    reversal = found.reversal(editor.held)
    assert not reversal.obstacles
    await editor.apply(editor.path, reversal.changes)
    found.settle("rejected")


async def test_undo_takes_back_what_reject_has_left(editor, file_tools):
    for old, new in (("a = 1", "a = 2"), ("a = 2", "a = 3"), ("d = 1", "d = 2")):
        await file_tools.edit("n.ipynb", old, new)
    await reject(editor, "c0")
    assert editor.sources == [SOURCES[0], "d = 2"]
    assert not (await file_tools.undo()).conflicts
    assert (editor.sources, pending(editor)) == (SOURCES, {})
    await file_tools.context.undo.redo()
    assert editor.sources == [SOURCES[0], "d = 2"]


async def test_reject_goes_back_to_what_was_accepted(editor, file_tools):
    await file_tools.edit("n.ipynb", "a = 1", "a = 2")
    pending(editor)["c0"].settle("accepted")
    await file_tools.edit("n.ipynb", "a = 2", "a = 3")
    await reject(editor, "c0")
    assert editor.sources[0].startswith("a = 2")
    await file_tools.undo()
    assert editor.sources == SOURCES


async def test_typing_between_two_turns_outlasts_their_rejection(editor, file_tools):
    await file_tools.edit("n.ipynb", "a = 1", "a = 2")
    editor.type_into("c0", "a = 2\nb = 1\nc = 'mine'")
    file_tools.begin_turn("later")
    await file_tools.edit("n.ipynb", "a = 2", "a = 3")
    await reject(editor, "c0", "turn", "later")
    assert editor.sources[0] == "a = 1\nb = 1\nc = 'mine'"
    assert all(Undo(editor.path.parent, turn).is_undone() for turn in ("turn", "later"))


@pytest.mark.parametrize("first", [("a = 1", "a = 2"), ("", "# %%\na = 2\n")], ids=["changed", "added"])
async def test_a_change_that_the_user_has_rewritten_is_the_users_own(editor, file_tools, first):
    await file_tools.edit("n.ipynb", *first)
    ((cell, found),) = pending(editor).items()
    editor.type_into(cell, "a = 'mine'")
    assert found.reversal(editor.held).obstacles
    await file_tools.edit("n.ipynb", "'mine'", "3")
    await reject(editor, cell)
    assert ("a = 'mine'" in editor.sources, pending(editor)) == (True, {})
