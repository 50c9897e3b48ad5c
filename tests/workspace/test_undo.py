import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.file_tools import (
    FileTools,
    MemoryEditor,
    code_cell,
    printed,
    room_for,
    save_notebook,
    saved_sources,
)

from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.folders import state_folder
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.workspace.undo import store as undo_store


@pytest.fixture
def turn_folder(project):
    return state_folder(project) / "undo/turn"


def contents(project):
    return {path.name: path.read_text() for path in project.rglob("*.txt")}


async def test_undo_after_a_restart_spares_the_users_changes(file_tools, project):
    for name in "ab":
        (project / f"{name}.txt").write_text("one\n")
        await file_tools.edit(f"{name}.txt", "one", "two")
        await file_tools.edit(f"{name}.txt", "two", "three")
    await file_tools.write("new/deep/c.txt", "new\n")
    (project / "b.txt").write_text("mine")
    (project / "new/notes.txt").write_text("mine")

    restarted = FileTools(project)
    undo = restarted.context.undo
    assert undo.changed() == [project / "a.txt", project / "b.txt", project / "new/deep/c.txt"]
    assert restarted.diff("turn").startswith("--- a/a.txt\n+++ b/a.txt\n@@ -1,1 +1,1 @@\n-one\n+three\n")
    assert not undo.is_undone()
    report = await restarted.undo()
    assert report.restored == [project / "a.txt"]
    assert [conflict.path for conflict in report.conflicts] == [project / "b.txt", project / "new/deep/c.txt"]
    assert contents(project) == {"a.txt": "one\n", "b.txt": "mine", "c.txt": "new\n", "notes.txt": "mine"}
    assert undo.is_left()

    (project / "b.txt").write_text("three\nmine\n")
    assert (await restarted.undo()).removed == [project / "new/deep/c.txt"]
    assert contents(project) == {"a.txt": "one\n", "b.txt": "one\nmine\n", "notes.txt": "mine"}
    assert not (project / "new/deep").exists()
    assert undo.is_undone()


async def test_turn_by_turn_and_never_twice(file_tools, project):
    await file_tools.write("a.txt", "one")
    file_tools.begin_turn("../second")
    await file_tools.edit("a.txt", "one", "two")
    assert (await file_tools.undo("turn")).conflicts
    await file_tools.undo("../second")
    (project / "a.txt").write_text("two")
    assert (await file_tools.undo("../second")).restored == []
    (project / "a.txt").write_text("one")
    assert (await file_tools.undo("turn")).restored == [project / "a.txt"]
    assert contents(project) == {}


async def test_a_change_between_two_writes_survives(file_tools, project):
    await file_tools.write("a.txt", "first\n")
    (project / "a.txt").write_text("first\nmine\n")
    await file_tools.edit("a.txt", "", "second\n")
    assert "+mine" not in file_tools.diff("turn")
    [conflict] = (await file_tools.undo()).conflicts
    assert "after the agent wrote it" in conflict.reason
    assert contents(project) == {"a.txt": "first\nmine\n"}


async def test_a_lost_copy_or_a_new_link_changes_nothing(file_tools, project, turn_folder):
    for name in "ab":
        (project / f"{name}.txt").write_text(f"old {name}")
        await file_tools.edit(f"{name}.txt", "old", "new")
    (turn_folder / undo_store.digest(b"old a")).write_text("damaged")
    (project / "b.txt").symlink_to((project / "b.txt").rename(project / "moved.txt"))
    lost, linked = (await file_tools.undo()).conflicts
    assert "is lost" in lost.reason
    assert "link" in linked.reason
    assert contents(project) == {"a.txt": "new a", "b.txt": "new b", "moved.txt": "new b"}


async def test_an_unusable_data_folder_stops_writing_but_not_reading(project, monkeypatch):
    monkeypatch.setenv("CODEGEM_HOME", f"{os.devnull}/home")
    (project / "a.txt").write_text("old")
    tools = FileTools(project)
    assert (await tools.read("a.txt")).text == "old"
    with pytest.raises(ToolError, match="set CODEGEM_HOME"):
        await tools.edit("a.txt", "old", "new")
    assert contents(project) == {"a.txt": "old"}
    assert tools.context.undo.changed() == []


async def test_a_turn_can_be_undone_again_after_a_full_disk(file_tools, project):
    (project / "a.txt").write_text("old " * 100)
    await file_tools.edit("a.txt", "old " * 100, "new")
    with room_for(100):
        [conflict] = (await file_tools.undo()).conflicts
    assert "Make room" in conflict.reason
    assert (contents(project), file_tools.context.undo.is_undone()) == ({"a.txt": "new"}, False)
    await file_tools.undo()
    assert contents(project) == {"a.txt": "old " * 100}


async def test_copies_are_private(file_tools, turn_folder):
    await file_tools.write("a.txt", "x")
    assert turn_folder.stat().st_mode & 0o077 == 0


async def test_a_notebook_gets_its_outputs_back_once_it_is_closed(file_tools, project):
    path = save_notebook(project / "n.ipynb", code_cell("a", "x = 1", printed("value")))
    before = path.read_bytes()
    await file_tools.edit("n.ipynb", "1", "2")
    assert file_tools.diff("turn").endswith(" # %% [a]\n-x = 1\n+x = 2\n")
    file_tools.use(editor=MemoryEditor(path, [Cell("a", "code", "x = 2")]))
    file_tools.context.editor.running = project / "other.ipynb"
    assert "Close it" in (await file_tools.undo()).conflicts[0].reason
    assert not file_tools.context.undo.is_undone()
    file_tools.use(editor=None)
    await file_tools.undo()
    assert path.read_bytes() == before


@pytest.fixture
def editor(file_tools, project):
    cells = [Cell(name, "code", f"{name} = 1") for name in "abc"]
    file_tools.use(editor=MemoryEditor(project / "n.ipynb", cells))
    return file_tools.context.editor


async def test_live_cells_are_restored_except_those_that_the_user_touched(file_tools, editor):
    await file_tools.edit("n.ipynb", "a = 1", "a = 2")
    await file_tools.edit("n.ipynb", "# %% [b]\nb = 1\n", "")
    await file_tools.edit("n.ipynb", "", "d = 1\n# %%\ne = 1")
    editor.type_into(touched := editor.held[-1].id, "e = 'mine'")
    assert "-b = 1\n" in file_tools.diff("turn")
    for _ in range(2):
        [conflict] = (await file_tools.undo()).conflicts
        assert touched in conflict.reason
        assert editor.sources == ["a = 1", "b = 1", "c = 1", "e = 'mine'"]


async def test_live_changes_are_undone_in_the_file_after_the_editor_has_closed(file_tools, editor):
    await file_tools.edit("n.ipynb", "a = 1", "a = 2\n# %%\nnew")
    path = save_notebook(editor.running, *(code_cell(cell.id, cell.source) for cell in editor.held))
    file_tools.use(editor=None)
    assert (await file_tools.undo()).restored == [path]
    assert saved_sources(path) == ["a = 1", "b = 1", "c = 1"]


async def test_random_rearrangements_of_live_cells_are_undone(file_tools, editor):
    rng, original = random.Random(0), list(editor.held)
    for number in range(15):
        file_tools.begin_turn(str(number))
        for step in range(3):
            view = (await file_tools.read("n.ipynb")).text
            cells = [f"# %% [{cell.id}]\n{cell.source}{rng.choice(['', '0'])}\n" for cell in editor.held]
            kept = rng.sample(cells, rng.randrange(len(cells) + 1))
            await file_tools.edit("n.ipynb", view, "".join([*kept, f"# %%\nnew{step}\n"]))
        assert not (await file_tools.undo(str(number))).conflicts
        assert editor.held == original


@pytest.fixture
def sample(project, turn_folder):
    """A turn as version 1 stored it, moved to this project."""
    shutil.copytree(Path(__file__).with_name("undo-format-1"), turn_folder)
    for record in turn_folder.glob("*.json"):
        record.write_text(record.read_text().replace("/project", str(project)))
    (project / "rate.txt").write_text("rate = 2\n")
    return save_notebook(project / "n.ipynb", code_cell("a", "x = 2"))


async def test_format_1_is_still_understood(file_tools, project, sample):
    assert (await file_tools.undo()).restored == [project / "rate.txt", sample]
    assert (contents(project), saved_sources(sample)) == ({"rate.txt": "rate = 1\n"}, ["x = 1"])


@pytest.mark.parametrize(("record", "message"), [({"version": 3}, "Upgrade"), ({"version": 1}, "damaged")])
async def test_a_newer_or_damaged_record_is_refused_untouched(
    file_tools, project, sample, turn_folder, record, message
):
    (turn_folder / "000003.json").write_text(json.dumps(record))
    before = sorted(turn_folder.iterdir())
    with pytest.raises(CodeGemError, match=message):
        await file_tools.undo()
    assert (sorted(turn_folder.iterdir()), contents(project)) == (before, {"rate.txt": "rate = 2\n"})


@pytest.mark.parametrize(("limit", "value"), [("KEPT_TURNS", 3), ("KEPT_BYTES", 35), ("KEPT_DAYS", 2.5)])
def test_old_turns_are_pruned(project, monkeypatch, limit, value):
    monkeypatch.setattr(undo_store, limit, value)
    turns = [old_turn(project, days) for days in range(6)]
    undo_store.prune(current=turns[5])
    assert [turn.name for turn in turns if turn.exists()] == ["0", "1", "2", "5"]


async def test_a_turns_first_change_clears_expired_turns_of_any_project(file_tools, project):
    recent, expired = (old_turn(project.parent / "abandoned", days) for days in (29, 31))
    await file_tools.write("a.txt", "x")
    while expired.exists():
        await asyncio.sleep(0.01)
    assert recent.exists()


def old_turn(root, days):
    (turn := undo_store.store_of(root) / str(days)).mkdir(parents=True)
    (turn / "copy").write_bytes(b"x" * 10)
    os.utime(turn, (time.time() - days * 86_400,) * 2)
    return turn


KILLED_TURN = """
import asyncio, os, signal, sys
from pathlib import Path
from support.file_tools import FileTools

async def turn(folder, steps):
    tools = FileTools(folder)
    def count(event, arguments):
        if event in ("open", "os.rename", "os.mkdir", "os.chmod") and next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(count)
    await tools.edit("a.txt", "one", "two")
    await tools.edit("a.txt", "two", "three")
    await tools.write("sub/b.txt", "new")

FileTools(Path.cwd())
for number in range(999):
    (folder := Path(str(number))).mkdir()
    (folder / "a.txt").write_text("one")
    if not os.fork():
        asyncio.run(turn(folder, iter(range(number))))
        os._exit(0)
    if not os.wait()[1]:
        break
"""


async def test_a_kill_before_any_file_operation_leaves_whole_files_that_undo_restores(project):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-c", KILLED_TURN], env=environment, check=True)
    states = set()
    for folder in project.glob("[0-9]*"):
        states.add(tuple(contents(folder).values()))
        assert not (await FileTools(folder).undo()).conflicts
        assert contents(folder) == {"a.txt": "one"}
    assert states == {("one",), ("two",), ("three",), ("three", "new")}
