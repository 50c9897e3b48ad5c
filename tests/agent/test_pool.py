"""Which conversation a prompt cell goes to. A new pool stands for a restarted kernel."""

import json
import random

import pytest
from support.file_tools import MemoryEditor
from support.script import call

from codegem_jupyter import CodeGemError
from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.prompt import Host
from codegem_jupyter.commands.parsing import parse_line
from codegem_jupyter.commands.table import Front
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.bookmark import Bookmark


class Notebook(AgentPool):
    def __init__(self, path, settings):
        super().__init__(Host(self, follows_cwd=True), find_bookmark=self.find_bookmark)
        self.path, self.names = path, {}
        self.config |= settings

    def variables(self):
        return self.names

    def recent_cells(self):
        return []

    history = recent_cells

    def find_bookmark(self, root):
        return Bookmark.of_notebook(root, self.path)

    def run(self, line, cell=None):
        typed = parse_line(line, Front.NOTEBOOK)
        options = typed.options | ({"cell": cell} if typed.command.name == "run" else {})
        return run_blocking(lambda user: typed.command.handler(self, user, *typed.arguments, **options))

    def run_all(self, *lines):
        return [self.run(line, f"cell-{at}") for at, line in enumerate(lines)]


@pytest.fixture
def restart(project, fake_openai):
    pools = []

    def stop():
        if pools:
            run_blocking(lambda _: pools.pop().release())

    def restart(settings=fake_openai.settings):
        stop()
        pools.append(Notebook(project / "nb.ipynb", settings))
        return pools[-1]

    yield restart
    stop()


def test_a_resumed_conversation_keeps_its_saved_answers(restart, fake_openai):
    fake_openai.play("A", "B")
    restart().run("run --session earlier One")
    for _ in range(2):
        assert restart().run_all("resume earlier", "run Two")[-1].text == "B"
    assert len(fake_openai.requests) == 2


def test_a_changed_cell_costs_no_answer_of_another_conversation(restart, fake_openai):
    fake_openai.play(*"ABCDEF")
    rest = ["run --new Three", "run Four"]
    restart().run_all("run --new One", "run Two", *rest)
    turns = restart().run_all("run --new One, changed", "run Two", *rest)
    assert [turn.text for turn in turns] == list("EFCD")


def test_a_fork_takes_the_earlier_cells_along(project, restart, fake_openai):
    fake_openai.play(*"ABCD")
    restart().run_all("run One")
    second = Notebook(project / "nb.ipynb", fake_openai.settings)
    assert "-fork-" in second.run_all("run One", "run Two")[1].session
    run_blocking(lambda _: second.release())
    assert [turn.text for turn in restart().run_all("run One, changed", "run Two")] == ["C", "D"]


def test_a_cell_without_its_session_flag_is_back_in_the_notebooks_conversation(restart, fake_openai):
    fake_openai.play("A", "B")
    restart().run_all("run --session other One")
    (turn,) = restart().run_all("run One")
    assert (turn.text, turn.session == "other") == ("B", False)


def test_a_saved_answer_does_not_lead_back_to_a_model_that_the_user_has_left(restart, recording):
    left, chosen = recording({"One": ["A"], "Two": ["B"]}), recording({"Two": ["C"]})
    pool = restart({"model": left})
    pool.run_all("run One")
    pool.run(f"use {chosen}")
    assert [turn.model for turn in restart({}).run_all("run One", "run Two")] == [left, chosen]


INPUTS = {
    "glob": call("python", code="import glob; sum(int(open(name).read()) for name in glob.glob('d/*.csv'))"),
    "cat": call("bash", command="cat d/*.csv"),
    "script": call("bash", command="python report.py"),
    "listing": call("read", path="d"),
    "no match": call("search", pattern="7"),
    "missing file": call("read", path="d/2.csv"),
    "variable": call("python", code="rows"),
}


@pytest.mark.parametrize("name", INPUTS)
def test_after_random_changes_an_answer_shown_as_current_equals_a_fresh_one(
    project, restart, fake_openai, name
):
    rng, names, was_saved = random.Random(name), {}, set()
    (project / "d").mkdir()
    (project / "report.py").write_text(
        "import glob\nprint(*(open(it).read() for it in sorted(glob.glob('d/*'))))"
    )

    def results(cell, flag=""):
        pool, before = restart(), len(fake_openai.requests)
        pool.names, fake_openai.script = names, []
        fake_openai.play(INPUTS[name], "So it is")
        return list(pool.run(f"run {flag} What is there?", cell).calls.result), len(
            fake_openai.requests
        ) == before

    for step in range(7):
        file = project / f"d/{rng.randrange(3)}.csv"
        match step % 3 and rng.choice(["write", "write", "remove", "variable"]):
            case "write":
                file.write_text(rng.choice("178"))
            case "remove":
                file.unlink(missing_ok=True)
            case "variable":
                names = {"rows": [rng.randrange(3)]}
        shown, is_saved = results("a")
        was_saved.add(is_saved)
        assert not is_saved or shown == results(None, f"--session fresh{step}")[0]
    assert was_saved == {True, False}


def test_an_answer_is_outdated_by_an_earlier_turn_that_is(project, restart, fake_openai):
    (project / "notes").write_text("first")
    fake_openai.play(call("read", path="notes"), "A", "B", "Afresh")
    restart().run_all("run Read", "run And so?")
    assert restart().run("run And so?", "cell-1").text == "B"
    (project / "notes").write_text("second")
    assert restart().run("run And so?", "cell-1").text == "Afresh"
    assert "may be out of date" in fake_openai.requests[-1]["messages"][-1]["content"]


def test_undo_names_its_turn_and_reaches_past_a_new_conversation(project, restart, fake_openai):
    (project / "data.csv").write_text("1")
    fake_openai.play(
        call("write", path="a.py", content=""), "A", call("bash", command="rm data.csv"), "B", "C"
    )
    pool = restart()
    pool.run_all("run Write", "run Tidy", "run --new Other")
    assert pool.run("undo") == "Undo of 'Tidy':\nRestored data.csv."
    assert pool.run("undo") == "Undo of 'Write':\nRemoved a.py."
    assert pool.run("redo") == "Redo of 'Write':\nRestored a.py."


def test_an_answer_is_outdated_by_a_mention_that_now_exists_or_by_another_folder(
    project, restart, fake_openai, monkeypatch
):
    read = call("read", path="pyproject.toml")
    fake_openai.play("No rows", "No file", read, "Here", read, "There")
    prompt = "run Compare @rows with @rows-2026.csv"

    def answer():
        pool = restart()
        pool.names = names
        return pool.run(prompt, "a").text

    names = {}
    assert [answer(), answer()] == ["No rows"] * 2
    names = {"rows": [1]}
    assert answer() == "No file"
    (project / "rows-2026.csv").touch()
    assert [answer(), answer()] == ["Here"] * 2
    (project / "sub").mkdir()
    monkeypatch.chdir("sub")
    assert answer() == "There"


def test_inserted_cells_are_replaced_and_their_secrets_stay_out_of_the_log(project, restart, fake_openai):
    source = "connect('db://me:dummy-5521@host')"
    editor = MemoryEditor(project / "nb.ipynb", [Cell("top", "code", source), Cell("a", "code", "")], "a")
    pool = restart()
    pool.host.editor = editor
    copy = call("edit", path="nb.ipynb", old="", new=f"# %%\n{Secrets().mask(source)}")
    fake_openai.play(copy, "A", copy, "B")
    for _ in range(2):
        turn = pool.run("run Connect again", "a")
        assert editor.sources == [source, "", source]
    assert "dummy-" not in directory.path_of(project, turn.session).read_text()


def test_the_root_follows_the_working_directory_there_and_back(project, restart, fake_openai, monkeypatch):
    fake_openai.play("A")
    pool = restart()
    session = pool.run("run One").session
    monkeypatch.chdir(project.parent)
    assert pool.root == project.parent
    monkeypatch.chdir(project)
    assert (pool.root, pool.current.session) == (project, session)

    (project / "gone").mkdir()
    monkeypatch.chdir("gone")
    (project / "gone").rmdir()
    with pytest.raises(CodeGemError, match="working directory"):
        pool.run("run Two")


def test_compact_obeys_the_settings_of_the_moment(restart, fake_openai):
    fake_openai.play("A", "The gist", "B")
    pool = restart()
    pool.run("run Delete the drafts")
    pool.config["context"] = 9000
    pool.run("compact")
    assert pool.current.window_tokens == 9000
    pool.run("run Next")
    assert "Delete the drafts" not in json.dumps(fake_openai.requests[-1])  # it would read as still to do


def test_a_stricter_mode_outlasts_a_restart_and_a_laxer_one_does_not(restart):
    for picked, after in (("read-only", "read-only"), ("auto", "sandbox")):
        restart().pick_mode(picked)
        assert restart().settings().mode == after
