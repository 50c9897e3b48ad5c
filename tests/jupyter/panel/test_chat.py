"""The panel's kernel side, with a list in place of the browser."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.fake_openai import delta
from support.fake_server import sse, whole
from support.lab import eventually
from support.script import call

from codegem_jupyter.agent.background import Job, run_blocking
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.cell import run_magic
from codegem_jupyter.jupyter.commands import execute
from codegem_jupyter.jupyter.output import transcript
from codegem_jupyter.jupyter.panel import actions
from codegem_jupyter.jupyter.panel.chat import Chat
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.notebook.cells import CellChange

REFUSAL = whole({"error": {"message": "The template is broken."}}, 400)
PICTURE = {"media_type": "image/png", "data": "iVBORw0KGgo="}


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

    def answer(self, option):
        question = eventually(lambda: (entries := self.history()["entries"]) and entries[-1]["question"])
        self.do("answer", question=question["id"], option=option)

    def restart(self):
        """As in a new kernel of the same notebook, which has only the log and the bookmark."""
        old, state = self.state, KernelState(self.state.shell)
        Job(old.pool.release()).start().future.result()
        state.config.update(old.config)
        state.pool.bookmarks[old.pool.root] = replace(old.pool.bookmark)
        self.__init__(state)

    def from_cell(self, cell, prompt):
        run_blocking(lambda user: execute(self.state, actions.command("run", prompt, cell=cell), user))


@pytest.fixture
def view(project, shell, fake_openai):
    shell.kernel = SimpleNamespace(io_loop=SimpleNamespace(asyncio_loop=None))
    state = KernelState(shell)
    state.config.update(fake_openai.settings, mode="ask")
    yield (view := View(state))
    Job(view.state.pool.release()).start().future.result()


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
    assert [entry["undoable"] for entry in view.history()["entries"]] == [False, True]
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


def test_a_reopened_conversation_shows_what_the_live_one_did(view, fake_openai):
    def shown():
        return [entry | {"id": None} for entry in view.history()["entries"]]

    busy = whole({"error": {"message": "Try later."}}, 502)
    half = sse(delta(reasoning_content="Hmm."), delta(content="Half an answer.\n"), then="hang")
    fake_openai.play(busy, call("write", path="a.txt", content="new"), "Done.", REFUSAL, half)
    view.do("send", text="Write a.txt from @nothing")
    view.do("undo", entry=view.last()["id"])
    view.do("send", text="This fails")
    turn = view.start("send", text="This is stopped")
    eventually(lambda: "Half an answer" in view.last()["pending"])
    view.do("stop")
    turn.result()
    assert view.status()["tokens"]
    fake_openai.play(call("bash", command="true"), "As you wish.")
    turn = view.start("send", text="This is denied")
    view.answer("Deny")
    turn.result()

    written, failed, stopped, denied = live = shown()
    assert all(it in str(written["settled"]) for it in ("@nothing is no variable", "Trying again"))
    assert written["undone"] == "Undone. Removed a.txt."
    assert "The template is broken." in failed["ending"]
    assert all(it in str(stopped) for it in ("Hmm.", "Half an answer", "Stopped."))
    assert "You denied it" in str(denied)
    assert not any(it in str(denied) for it in ("Do not retry", "✗"))
    view.restart()
    assert shown() == live
    view.do("send", text="/redo")
    assert (shown()[0]["undoable"], shown()[0]["undone"]) == (True, "Redone. Restored a.txt.")


def test_retry_sends_the_same_request_also_after_a_restart(view, fake_openai):
    broken_off = sse(delta(content="Half of it.\n"), delta("error"))
    fake_openai.play(broken_off, REFUSAL, "A dot.")
    view.do("send", text="What is this?", images=[PICTURE])
    view.do("retry", entry=view.last()["id"])
    view.restart()
    assert view.last()["retry"]
    view.do("retry", entry=view.last()["id"])
    first, *others = (request["messages"] for request in fake_openai.requests)
    assert others == [first, first]
    assert PICTURE["data"] in json.dumps(first)
    assert "Half of it." in str(view.history()["entries"][0])
    assert not view.last()["retry"]


def test_a_wait_shows_its_progress_and_its_length(view, fake_openai, monkeypatch):
    monkeypatch.setattr(transcript, "NOTICEABLE_SECONDS", 1)
    reading = delta() | {"prompt_progress": {"total": 5000, "cache": 1000, "processed": 2000}}
    for chunk, words in [(reading, "Reading the prompt: 25%"), (delta(content="So.\n"), "model… (1 s)")]:
        fake_openai.play(sse(chunk, then="hang"))
        turn = view.start("send", text="Go")
        eventually(lambda words=words: words in json.dumps(view.updates, ensure_ascii=False))
        view.do("stop")
        turn.result()


def test_a_follow_up_stays_with_the_conversations_model(view, recording, monkeypatch):
    chosen = recording({"One": ["1"], "Two": ["2"]})
    view.state.config.clear()
    monkeypatch.setenv("CODEGEM_MODEL", recording({}))
    view.do("command", name="use", argument=chosen)
    view.do("send", text="One")
    view.state.config.clear()
    view.restart()
    assert (view.prompts(), view.status()["model"]) == (["One"], chosen)
    view.do("send", text="Two")
    assert (view.prompts(), view.last()["ending"]) == (["One", "Two"], "")


def test_always_allow_is_shown_until_it_is_taken_back(view, fake_openai):
    fake_openai.play(call("bash", command="true"), "Done.")
    turn = view.start("send", text="Go")
    view.answer("Always allow this tool")
    turn.result()
    assert [it["label"] for it in view.status()["allowed"]] == ["bash runs unasked"]
    view.do("revoke", name="bash")
    assert (view.status()["allowed"], view.state.pool.host.trusted) == ([], set())


def test_a_conversation_can_be_renamed_and_deleted(view, fake_openai, project, home):
    def menu():
        return {it["label"]: it for it in view.do("menu", topic="conversation")[-1]["items"]}

    view.state.editor.named = project / "sales.ipynb"
    fake_openai.play(call("write", path="a.txt", content="a secret plan"), "Done.")
    view.do("send", text="Write it")
    view.do("send", text="/rename The plan")
    view.restart()
    assert (view.prompts(), view.status()["title"]) == (["Write it"], "The plan")
    assert menu()["The plan"]["detail"].startswith("sales · ")
    for option, prompts in [("Cancel", 2), ("Delete", 1)]:
        command = view.start(**menu()["Delete this conversation…"]["action"])
        view.answer(option)
        command.result()
        assert len(view.prompts()) == prompts
    assert (menu(), (project / "a.txt").exists()) == ({}, True)
    assert not any(b"secret plan" in it.read_bytes() for it in home.rglob("*") if it.is_file())


def test_the_first_question_about_a_model_can_be_cancelled(view):
    view.state.config.clear()
    turn = view.start("send", text="Hello")
    view.answer("Cancel")
    turn.result()
    assert (view.last()["retry"], view.status()["model"]) == (True, "")


def test_search_and_doctor_are_readable_and_still_frames(view, project):
    (folder := project / "a long folder" / ("deep" * 20)).mkdir(parents=True)
    for name in "abc":
        (folder / f"{name}.py").write_text("def retry_delay():\n    return 2\n")
    view.state.config["embedding_model"] = "none"
    hits = run_magic(view.state, "search retry delay --limit 2", None)
    assert (type(hits).__name__, len(hits)) == ("DataFrame", 2)
    assert f'href="a%20long%20folder/{"deep" * 20}/' in hits._repr_html_()
    assert "\\n" not in hits._repr_html_()
    assert "None" not in hits._repr_html_()
    hits["mine"] = 1
    assert "mine" in hits._repr_html_()
    view.do("send", text="/search xyzzy")
    assert "Nothing matches" in view.last()["settled"][-1]

    view.state.config["llama_server"] = "no-such-program"
    findings = run_magic(view.state, "doctor", None)
    assert list(findings.iloc[0][:2]) == ["embedded", "problem"]
    assert findings.set_index("check").state["ollama"] == "not in use"
    assert findings.detail[0][-20:] in findings._repr_html_()


def test_the_words_after_fix_are_a_hint(view, shell, fake_openai):
    fake_openai.play("Use the other key.")
    shell.run_cell("{}['key']")
    view.do("send", text="/fix the KeyError please")
    assert "the KeyError please" in json.dumps(fake_openai.requests[0])


def test_cells_that_are_joined_for_want_of_the_extension_still_run(view, shell):
    editor = view.state.editor
    editor.in_magic = True
    sources = ["%%time\na = '\\n'", "b = a * 2", '%%time\nc = """x""" + b']
    changes = [CellChange(str(at), "code", None, it) for at, it in enumerate(sources)]
    Job(editor.apply(editor.running, changes)).start().future.result()
    shell.run_cell(editor.take_offer()[0]).raise_error()
    assert shell.user_ns["c"] == "x\n\n"
