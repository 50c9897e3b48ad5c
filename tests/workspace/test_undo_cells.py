import json
import random
from contextlib import contextmanager
from dataclasses import asdict, replace

import pytest
from support.file_tools import MemoryEditor, code_cell, markdown_cell, printed, save_notebook, saved_sources

from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook import outline, view
from codegem_jupyter.notebook.cells import Cell, CellChange
from codegem_jupyter.notebook.file import NotebookFile
from codegem_jupyter.notebook.inserted_cells import InsertionTracker
from codegem_jupyter.workspace.undo.cells import revert
from codegem_jupyter.workspace.undo.store import LiveEdit

CELLS = [Cell(name, "code", f"{name} = 1\n{name} += 1", (printed(name),), 1) for name in "abcde"]


@pytest.fixture
def editor(project):
    return MemoryEditor(project / "n.ipynb", list(CELLS))


async def change(editor, wanted):
    """Make the notebook hold `wanted`, and give the record of that as it would be read back."""
    changes = view.changes(editor.held, wanted)
    recorded = outline.undoable(changes, editor.held, await editor.extras([each.id for each in changes]))
    await editor.apply(editor.path, changes)
    stored = json.loads(json.dumps([asdict(each) for each in recorded]))
    return LiveEdit(editor.path, tuple(CellChange(**fields) for fields in stored))


async def undo(edit, editor):
    """Gives the records for a redo."""
    records = []

    @contextmanager
    def recording(path, changes):
        records.append(LiveEdit(path, tuple(changes)))
        yield

    await revert(edit, editor, recording)
    return records


def without_ids(cells):
    return [replace(cell, id="") for cell in cells]


@pytest.mark.parametrize("ids_last", [True, False])
async def test_random_changes_are_undone_and_redone_whole(editor, ids_last):
    def reload():
        editor.held = [cell if ids_last else replace(cell, id=f"{rng.random()}") for cell in editor.held]

    rng = random.Random(0)
    for _ in range(300):
        editor.held = list(CELLS)
        variants = [
            rng.choice([cell, cell, replace(cell, source=cell.source + "0"), replace(cell, kind="raw")])
            for cell in CELLS
        ]
        wanted = rng.sample([*variants, Cell("new", "code", "new")], rng.randrange(1, 7))
        edit = await change(editor, wanted)
        changed = editor.held
        reload()
        (redo,) = await undo(edit, editor)
        assert without_ids(editor.held) == without_ids(CELLS)
        assert await undo(edit, editor) == []
        reload()
        await undo(redo, editor)
        assert without_ids(editor.held) == without_ids(changed)


async def test_a_cell_returns_to_its_place_when_its_neighbours_have_gone(editor):
    edit = await change(editor, [cell for cell in CELLS if cell.id != "c"])
    editor.held = [CELLS[0], Cell("mine", "code", ""), CELLS[3], CELLS[4]]
    await undo(edit, editor)
    assert [cell.id for cell in editor.held] == ["a", "mine", "c", "d", "e"]


async def test_later_typing_is_merged_unless_it_overlaps(editor):
    edit = await change(
        editor, [replace(cell, source=cell.source.replace("= 1\n", "= 2\n")) for cell in CELLS]
    )
    editor.type_into("a", "a = 2\na += 5")
    editor.type_into("b", "b = 3\nb += 1")
    with pytest.raises(ToolError, match=r"^The same lines of cell \[b\] have been changed since.$"):
        await undo(edit, editor)
    assert editor.sources[:3] == ["a = 1\na += 5", "b = 3\nb += 1", "c = 1\nc += 1"]


async def test_a_closed_and_renamed_notebook_gets_its_bytes_back(editor, project):
    picture = {"attachments": {"a.png": {"image/png": "AAAA"}}} | markdown_cell("m", "![](attachment:a.png)")
    tagged = code_cell("a", "a = 1", printed("a"), count=3) | {"metadata": {"tags": ["keep"]}}
    path = save_notebook(editor.path, code_cell("top", "top"), code_cell("next", "next"), tagged, picture)
    original = path.read_bytes()
    file = NotebookFile(original, path)
    changes = view.changes(file.cells, [*file.cells[:2], replace(file.cells[2], source="a = 2")])
    edit = LiveEdit(path, tuple(outline.undoable(changes, file.cells, file.extras(["a", "m"]))))
    path.unlink()
    with pytest.raises(ToolError, match="moved or deleted"):
        await undo(edit, None)
    for name in ("renamed", "twin"):
        (project / f"{name}.ipynb").write_text(file.changed(changes))
    with pytest.raises(ToolError, match=r"renamed\.ipynb or twin\.ipynb"):
        await undo(edit, None)
    save_notebook(project / "twin.ipynb", code_cell("x", "unrelated"))
    await undo(edit, None)
    assert (project / "renamed.ipynb").read_bytes() == original
    assert saved_sources(project / "twin.ipynb") == ["unrelated"]


async def test_a_change_that_only_the_saved_file_has_is_not_called_undone(editor):
    edit = await change(editor, CELLS[1:])
    save_notebook(editor.path, *(code_cell(cell.id, cell.source) for cell in editor.held))
    editor.held = list(CELLS)
    with pytest.raises(ToolError, match="in the saved file"):
        await undo(edit, editor)


async def test_a_record_without_an_outline_is_undone(editor):
    changes = (CellChange("c", "code", CELLS[2].source, None, "b"), CellChange("n", "code", None, "n", "e"))
    await editor.apply(editor.path, changes)
    await undo(LiveEdit(editor.path, changes), editor)
    assert editor.sources == [cell.source for cell in CELLS]


async def test_a_cell_that_a_prompt_only_moved_is_not_its_to_replace(editor):
    tracker = InsertionTracker(editor, {})
    await tracker.apply(editor.path, view.changes(CELLS, [*CELLS[1:], CELLS[0], Cell("new", "code", "")]))
    assert list(tracker.inserted) == ["new"]
