"""The panel's kernel side, with a list in place of the browser."""

import json
from types import SimpleNamespace

import pytest
from IPython.core.interactiveshell import InteractiveShell
from support.lab import eventually
from support.script import call
from traitlets.config import Config

from codegem_jupyter.agent.background import Job, run_blocking
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.cell import run_magic
from codegem_jupyter.jupyter.commands import execute
from codegem_jupyter.jupyter.panel import actions
from codegem_jupyter.jupyter.panel.chat import Chat
from codegem_jupyter.jupyter.state import KernelState


class View:
    def __init__(self, state):
        self.state = state
        self.chat = Chat(state)
        self.updates = []
        self.chat.views.append(self.updates.append)

    def start(self, kind, **fields):
        return self.chat.receive({"kind": kind, "view": "test", **fields}).future

    def do(self, kind, **fields):
        """The updates that the action brings about."""
        before = len(self.updates)
        self.start(kind, **fields).result()
        return self.updates[before:]

    def history(self, count=100):
        updates = self.do("history", count=count)  # a running turn may add its own
        return next(update for update in updates if update.get("view") == "test")

    def prompts(self):
        return [entry["prompt"] for entry in self.history()["entries"]]

    def last(self):
        return self.history()["entries"][-1]

    def status(self):
        return next(update for update in reversed(self.updates) if update["kind"] == "status")

    def from_cell(self, cell, prompt):
        run_blocking(lambda user: execute(self.state, actions.command("run", prompt, cell=cell), user))


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # A shell marks the whole process as IPython's, which must not outlast the test.
    monkeypatch.setattr(InteractiveShell, "init_sys_modules", lambda _: None)
    monkeypatch.setattr("builtins.__IPYTHON__", True, raising=False)
    return InteractiveShell(config=Config(HistoryManager={"enabled": False}))


@pytest.fixture
def view(project, shell, fake_openai):
    shell.kernel = SimpleNamespace(io_loop=SimpleNamespace(asyncio_loop=None))
    state = KernelState(shell)
    state.config.update(fake_openai.settings, mode="ask")
    yield View(state)
    Job(state.pool.release()).start().future.result()


def test_a_cell_that_runs_again_takes_its_later_turns_out_of_the_panel(view, fake_openai):
    fake_openai.play("1", "2", "3", "4")
    view.do("send", text="First")
    view.from_cell("cell", "Second")
    view.do("send", text="Third")
    assert view.prompts() == ["First", "Second", "Third"]
    view.from_cell("cell", "Second, reworded")
    assert view.prompts() == ["First", "Second, reworded"]
    assert not view.status()["working"]


def test_a_turn_sends_as_much_late_in_a_conversation_as_early(view, recording):
    view.state.config.update(model=recording({"Hi": ["Hello"]}), base_url="")
    sizes = [len(json.dumps(view.do("send", text="Hi"))) for _ in range(60)]
    assert sizes[-1] < 2 * sizes[2]
    history = view.history(count=10)
    assert (len(history["entries"]), history["earlier"]) == (10, 50)


def test_a_late_click_does_not_approve_the_next_command(view, fake_openai, project):
    def question(about):
        asked = view.last()["question"]
        return asked and about in asked["html"] and asked["id"]

    fake_openai.play(call("bash", command="touch one"), call("bash", command="touch two"), "Done.")
    turn = view.start("send", text="Go")
    first = eventually(lambda: question("one"))
    view.do("answer", question=first, option="Allow once")
    second = eventually(lambda: question("two"))
    view.do("answer", question=first, option="Allow once")
    assert "still working" in view.do("send", text="More")[-1]["text"]
    view.do("answer", question=second, option="Deny")
    turn.result()
    assert [(project / name).exists() for name in ("one", "two")] == [True, False]


def test_undo_takes_back_the_turn_of_its_button(view, fake_openai, project):
    for name in ("a.txt", "b.txt"):
        fake_openai.play(call("write", path=name, content="new"), "Done.")
        view.do("send", text=f"Write {name}")
    view.do("undo", entry=view.history()["entries"][0]["id"])
    assert [path.name for path in project.glob("*.txt")] == ["b.txt"]
    assert [entry["undoable"] for entry in view.history()["entries"]] == [False, True, False]
    view.do("send", text="/undo")
    assert not any(entry["undoable"] for entry in view.history()["entries"])


@pytest.mark.parametrize(
    ("action", "ending"),
    [
        ({"text": "/udno"}, "Did you mean 'undo'?"),
        ({"text": "/use nonsense/model"}, "nonsense"),
        ({"text": "/undo", "images": [{"media_type": "image/png", "data": ""}]}, "takes no images"),
        ({"text": "About it", "cell": "gone"}, "no longer in the notebook"),
        ({"text": "The script is empty"}, "no more replies"),
    ],
)
def test_a_failure_is_shown_under_what_was_typed(view, action, ending):
    view.do("send", **action)
    assert view.last()["prompt"] == action["text"]
    assert ending in view.last()["ending"]
    assert not view.status()["working"]


def test_a_prompt_may_start_with_a_path(view, fake_openai):
    fake_openai.play("It is empty.")
    view.do("send", text="/data/sales.csv looks odd")
    assert "It is empty." in view.last()["settled"][0]


def test_the_status_follows_settings_that_a_cell_changes(view, shell, monkeypatch):
    view.state.config["mode"] = "auto"
    shell.run_cell("pass")
    eventually(
        lambda: any(each["kind"] == "status" for each in view.updates) and view.status()["mode"] == "auto"
    )
    monkeypatch.setenv("CODEGEM_MOOD", "good")
    view.history()
    assert "Did you mean" in view.status()["problem"]


def test_a_terminal_is_told_that_it_has_no_panel(shell):
    with pytest.raises(CodeGemError, match="needs a notebook"):
        run_magic(KernelState(shell), "chat", None)
