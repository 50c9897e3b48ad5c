"""The kernel's side of the prompt in a cell, suggestions and out-of-date cells. The replies are scripted."""

import json
from types import SimpleNamespace

import pytest
from support.fake_openai import delta
from support.fake_server import json_lines, sse
from support.file_tools import MemoryEditor
from support.lab import eventually

from codegem_jupyter.agent.background import Job
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.agent.user import User
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.browser import Link
from codegem_jupyter.jupyter.in_cells.rewrite import Rewriter
from codegem_jupyter.jupyter.in_cells.runs import Runs
from codegem_jupyter.jupyter.in_cells.suggestions import Suggester
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.notebook.cells import Cell

ABOVE = "import math\nxs = [1, 2]"
LOOP = "for x in xs:\n    a = 1\nend()"
KEY = "sk-proj-Zx81kQ0pLm7Rt5Vb3Nc9Hd2Fg6Js4Wy"


class Window(MemoryEditor):
    """One browser's copy of a notebook, whose second cell is the one in use."""

    def __init__(self, source, kind="code"):
        super().__init__("n.ipynb", [Cell("c0", "code", ABOVE), Cell("c1", kind, source)])

    async def cells(self, outputs):
        return self.held

    async def apply(self, changes):
        await super().apply(self.path, changes)


@pytest.fixture
def state(project, fake_openai, fake_ollama, shell, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", fake_ollama.root)
    state = KernelState(shell)
    unheard = SimpleNamespace(session=SimpleNamespace(send=lambda *_: None), iopub_socket=None)
    state.editor.link = Link(unheard, state.renamed)
    state.config.update(fake_openai.settings, completion_model=f"ollama/{fake_ollama.model}")
    yield state
    state.close()


def rewrite(state, window, lines=None, prompt="Change it", tell=lambda **_: None):
    Job(state.part(Rewriter).rewrite(window, "c1", prompt, lines, tell)).start().future.result()
    return window.sources[1]


def suggestion(state, before, after=""):
    return Job(state.part(Suggester).suggest(Window(before + after), "c1", before, after)).start().future


def test_the_code_is_found_however_it_is_wrapped(state, fake_openai):
    wanted = LOOP.replace("a = 1", "a = 2")
    for lines, reply in [
        (None, wanted),
        (None, f"Sure!\n\n```python\n{wanted}\n```\n\nUse it so:\n```python\nend()\n```"),
        (None, f"```bash\npip install x\n```\nYou had:\n```\n{LOOP}\n```\nNow:\n```py\n{wanted}\n```"),
        (None, f"```python\n{ABOVE}\n\n{wanted}```"),
        (None, f"```python\nimport math\n{wanted}"),
        ((1, 2), "```python\na = 2\n```"),
        ((1, 2), "```python\n    a = 2\n```"),
        ((1, 2), f"```python\n{wanted}\n```"),
    ]:
        fake_openai.play(reply)
        assert rewrite(state, Window(LOOP), lines) == wanted, reply
    text = "Run:\n```python\nf()\n```\nDone."
    for reply in (f"```markdown\n{text}\n```", text):
        fake_openai.play(reply)
        assert rewrite(state, Window("Run f.", "markdown")) == text


def test_a_bad_reply_leaves_the_cell_alone_and_is_not_asked_again(state, fake_openai):
    for reason, reply, window in [
        (
            "cut off",
            sse(delta(content="```python\nfor x in xs:\n    a = 2\n"), delta("length")),
            Window(LOOP),
        ),
        ("cut off", sse(delta(content="for x in xs:\n    a = 2\n"), delta("length")), Window(LOOP)),
        ("cut off", sse(delta(content="```python\na = 2\n"), then="drop"), Window(LOOP)),
        ("wrote no code", "I am not sure what you mean.", Window(LOOP)),
        ("left the cell as it is", f"```python\n{LOOP}\n```", Window(LOOP)),
        ("would replace real code", "```python\nb = 1\n# ... rest unchanged\n```", Window(LOOP)),
        ("on and on", "```python\n" + "a = 1\n" * 3000, Window(LOOP)),
        ("stands for a secret", "```python\nprint('[secret:HOME]')\n```", Window(LOOP)),
        ("anything remote", "![](https://example.invalid/a.png)", Window("Text", "markdown")),
    ]:
        fake_openai.play(reply)
        sources, asked = window.sources, len(fake_openai.requests)
        with pytest.raises(CodeGemError, match=reason):
            rewrite(state, window)
        assert (window.sources, len(fake_openai.requests)) == (sources, asked + 1)


def test_typing_during_a_rewrite_is_kept(state, fake_openai):
    def typing(window, source):
        return lambda status, preview=None: preview and window.type_into("c1", source)

    fake_openai.play(*[f"```python\n{LOOP.replace('1', '2')}\n```"] * 2)
    window = Window(LOOP)
    assert rewrite(state, window, tell=typing(window, f"{LOOP}\nmine")) == f"{LOOP.replace('1', '2')}\nmine"
    window = Window(LOOP)
    with pytest.raises(CodeGemError, match="edited meanwhile"):
        rewrite(state, window, tell=typing(window, LOOP.replace("1", "9")))
    assert "9" in window.sources[1]


@pytest.mark.parametrize("share_values", [True, False])
def test_a_fix_is_told_of_the_error_as_far_as_values_are_shared(state, fake_openai, share_values):
    state.config["share_values"] = share_values
    state.shell.run_cell("int('Ada' + 'line')", cell_id="c1")
    fake_openai.play("```python\nint('1')\n```")
    rewrite(state, Window("int('Ada' + 'line')"), prompt="Fix it")
    asked = json.dumps(fake_openai.requests)
    assert ("ValueError" in asked, "Adaline" in asked) == (True, share_values)


def test_a_suggestion_is_what_the_line_still_lacks(state, fake_ollama):
    for before, after, reply, wanted in [
        ("y = 1\nn = le", "", "```python\ny = 1\nn = len(xs)\nprint(n)\n```\nThis counts them.", "n(xs)"),
        ("n = le", "", "n = len(xs)", "n(xs)"),
        ("print(su", ")", "```python\nprint(sum(xs))\n```", "m(xs)"),
        ("# add them up", "", "```python\n# add them up\nsum(xs)\n```", "\nsum(xs)"),
        ("for x in xs:", "", "```python\nfor x in xs:\n    print(x)\n```", "\n    print(x)"),
        ("n = le", "", "```python\ncount = 2\n```", ""),
        ("n = ", "", "```python\nn = '[secret:KEY]'\n```", ""),
    ]:
        fake_ollama.play(reply)
        assert suggestion(state, before, after).result() == wanted, reply
    asked = len(fake_ollama.requests)
    for before, after in [("%%codegem\nPlot", ""), ("n = ", "len(xs)"), (f"api_key = '{KEY}", "'")]:
        assert suggestion(state, before, after).result() == ""
    assert len(fake_ollama.requests) == asked


def test_suggestions_keep_out_of_a_turns_way(state, fake_openai, fake_ollama):
    fake_ollama.play(json_lines({"message": {"content": "```"}}, then="hang"))
    fake_openai.play(sse(delta(content="Well"), then="hang"))
    waiting = suggestion(state, "n = ")
    eventually(lambda: fake_ollama.requests)
    turn = Job(state.pool.current.take_turn(Prompt("Hello"), User())).start()
    assert fake_ollama.client_left.wait(30)
    eventually(waiting.cancelled)
    assert (suggestion(state, "n = ").result(), len(fake_ollama.requests)) == ("", 1)
    turn.cancel()
    eventually(turn.future.done)

    state.config["completion_model"] = "llamacpp/another"
    with pytest.raises(CodeGemError, match="holds the conversation in its cache"):
        suggestion(state, "n = ").result()


def test_local_only_holds_for_both(state):
    state.config.update(local_only=True, model="ollama/big:cloud", completion_model="gemini/any")
    with pytest.raises(CodeGemError, match="local_only"):
        suggestion(state, "n = ").result()
    with pytest.raises(CodeGemError, match="local_only"):
        rewrite(state, Window(LOOP))


def test_a_cell_is_out_of_date_until_it_has_run_after_the_change(state):
    runs, sources = state.part(Runs), {"a": "a = 1", "b": "b = a", "c": "c = b", "d": "d = 0"}

    def after_running(*ids):
        for name in ids:
            state.shell.run_cell(sources[name], cell_id=name)
        return "".join(runs.outdated([Cell(name, "code", source) for name, source in sources.items()]))

    assert after_running(*"abcd") == ""
    sources |= {"a": "a = 2", "d": "d = 'the user changed this one'"}
    runs.note_change(["a"])
    assert [after_running(*ids) for ids in ("", "c", "a", "b", "c")] == ["abc", "abc", "bc", "c", ""]
    del sources["b"]
    runs.note_change(["b"])
    assert [after_running(*ids) for ids in ("", "c")] == ["c", ""]
