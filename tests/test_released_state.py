"""`samples/state-1` is all that release 0.1.0 kept for a project after one turn and one search."""

import shutil
from pathlib import Path

from codegem_jupyter import Agent, CodeIndex
from codegem_jupyter.folders import state_folder
from codegem_jupyter.sessions.bookmark import Bookmark

SAMPLE = Path(__file__).with_name("samples") / "state-1"


def test_it_opens_whole(project):
    for file in shutil.copytree(SAMPLE, state_folder(project)).rglob("*.json*"):
        file.write_text(file.read_text().replace("/project", project.as_posix()))
    (project / "shop.py").write_text("def total(prices):\n    return sum(prices)\n")
    (project / "notes.md").write_text("Fixed.\n")

    assert Bookmark.of_terminal(project).current == "repair"
    with CodeIndex(embedding_model="none") as index:
        assert index.find("total").hits[0].path == "shop.py"
    with Agent(session="repair") as agent:
        (turn,) = agent.turns
        assert (turn.text, list(turn.calls.tool)) == ("Done.", ["edit", "write"])
        assert "+    return sum(prices)" in turn.diff
        assert not agent.undo().conflicts
    assert "max(prices)" in (project / "shop.py").read_text()
    assert not (project / "notes.md").exists()
