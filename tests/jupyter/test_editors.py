"""Colab and VS Code: a real kernel, sent the requests that their sources show."""

import json
import re

import nbformat
import pytest
from support.fake_gemini import KEY, chunk
from support.fake_server import sse
from support.script import call

SAVED = "to ask afresh"
APPEND = "%%codegem\nAdd a row"
COLAB = """
import sys, types
userdata = sys.modules["google.colab.userdata"] = types.ModuleType("google.colab.userdata")
sys.modules["google.colab"] = types.ModuleType("google.colab")
for name in ("SecretNotFoundError", "NotebookAccessError", "TimeoutException"):
    setattr(userdata, name, type(name, (Exception,), {}))
_secrets, _asked = {}, []

def _get(name):
    _asked.append(name)
    if isinstance(found := _secrets.get(name, userdata.SecretNotFoundError()), Exception):
        raise found
    return found
userdata.get = _get
"""


def in_colab(cell):
    return {"colab": {"cell_id": cell}}


def in_vscode(handle):
    return f"vscode-notebook-cell:/project/nb.ipynb#W{handle}sZmlsZQ%3D%3D"


def save(project, cells):
    made = [nbformat.v4.new_code_cell(source, id=name) for name, source in cells.items()]
    nbformat.write(nbformat.v4.new_notebook(cells=made), project / "nb.ipynb")


def appending(word):
    return call("bash", command=f"echo {word} >> {word}.txt"), f"Added {word}"


def told(server):
    return server.requests[-1]["messages"][-1]["content"]


@pytest.fixture
def reopen(project, start_kernel, fake_openai):
    """Ends the last kernel, and starts another."""
    kernels = []

    def reopen(*, vscode=False):
        if kernels:
            kernels[-1].close()
        kernels.append(start_kernel(**fake_openai.settings, mode="auto"))
        if vscode:
            kernels[-1].run(f"__vsc_ipynb_file__ = {str(project / 'nb.ipynb')!r}")
        return kernels[-1]

    return reopen


def test_vscode_repeats_nothing_though_it_renumbers_the_cells(project, reopen, fake_openai):
    save(project, {"gone": "x = 1"})
    kernel = reopen(vscode=True)
    fake_openai.play("A draft", *appending("one"), *appending("two"))
    kernel.run("%%codegem\nAdd a", in_vscode(4))
    kernel.run(APPEND, in_vscode(4))
    assert "A draft" not in json.dumps(fake_openai.requests[-1])
    kernel.run(APPEND, in_vscode(0))
    save(project, {"first": APPEND, "second": APPEND})

    kernel = reopen(vscode=True)
    shown = [kernel.run(APPEND, in_vscode(handle)).text for handle in (0, 1)]
    assert [(SAVED in text, re.search(r"Added (\w+)", text)[1]) for text in shown] == [
        (True, "one"),
        (True, "two"),
    ]
    assert [(project / f"{word}.txt").read_text() for word in ("one", "two")] == ["one\n", "two\n"]

    fake_openai.play("A third")
    assert "A third" in kernel.run(APPEND, in_vscode(2)).text


def test_vscode_names_a_failed_cell_as_the_file_does(project, reopen, fake_openai):
    save(project, {"broken": "1 / 0"})
    kernel = reopen(vscode=True)
    kernel.run("1 / 0", in_vscode(0), fails=True)
    fake_openai.play("Done")
    kernel.run("%codegem fix", in_vscode(1))
    assert "(id broken)" in told(fake_openai)


def test_colab_repeats_nothing_after_a_restart(project, reopen, fake_openai):
    fake_openai.play(*appending("one"))
    reopen().run(APPEND, in_colab("aB3_x"))
    assert SAVED in reopen().run(APPEND, in_colab("aB3_x")).text
    assert (project / "one.txt").read_text() == "one\n"


def test_colab_is_offered_the_fixed_cell_and_forgets_a_cured_error(reopen, fake_openai):
    kernel = reopen()
    kernel.run("def share(n): return 1 / n", in_colab("a"))
    kernel.run("share(0)", in_colab("b"), fails=True)
    fake_openai.play(call("edit", path="this-colab-notebook.ipynb", old="share(0)", new="share(4)"), "Done")
    output = kernel.run("%codegem fix", in_colab("c"))
    request = fake_openai.requests[0]["messages"][-1]["content"]
    assert re.search(r"error:\n  a cell, line 1, in <.*\n  a cell, line 1, in share.*\nZeroDivision", request)
    assert "(id in-2)" in request
    assert output.next_inputs == ["share(4)"]
    assert "0.25" in output.text
    kernel.run("share(4)", in_colab("b"))
    assert "nothing to fix" in kernel.run("%codegem fix", in_colab("d")).text


def test_colabs_secrets_give_the_key_and_it_stays_masked(start_kernel, fake_gemini, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    kernel = start_kernel(**fake_gemini.settings)
    kernel.run(f"{COLAB}\n_secrets['GEMINI_API_KEY'] = userdata.NotebookAccessError()")
    kernel.run("%codegem sessions")
    assert kernel.value("_asked") == "[]"
    assert "notebook access" in kernel.run("%%codegem\nHi", fails=True).text

    kernel.run(f"_secrets['GEMINI_API_KEY'] = {KEY!r}; _asked.clear()")
    # Past the fake's checks, which need a newer google-genai than Colab has.
    route = f"/v1beta/models/{fake_gemini.model}:streamGenerateContent"
    fake_gemini.routes[route] = sse(chunk({"text": "Hello"}, finishReason="STOP"))
    kernel.run("%%codegem\nHi")
    kernel.run("%%codegem\nThanks")
    assert kernel.value("_asked") == "['GOOGLE_API_KEY', 'GEMINI_API_KEY']"
    assert fake_gemini.received[-1].headers["x-goog-api-key"] == KEY
    assert KEY not in json.dumps(fake_gemini.requests)


def test_colab_without_a_browser_is_asked_once(reopen, fake_openai):
    kernel = reopen()
    kernel.run(f"{COLAB}\n_secrets['LLAMA_API_KEY'] = userdata.TimeoutException()")
    fake_openai.play("Hello", "Welcome")
    kernel.run("%%codegem\nHi")
    kernel.run("%%codegem\nThanks")
    assert kernel.value("_asked") == "['LLAMA_API_KEY']"


def test_the_inline_panel_takes_a_prompt(reopen, fake_openai):
    kernel = reopen()
    (view,) = kernel.run("%codegem chat", in_colab("a")).mime("application/vnd.jupyter.widget-view+json")
    fake_openai.play("An answer in the panel")
    kernel.tell_widget(view["model_id"], {"kind": "send", "text": "Hi"})
    assert kernel.hear_widget(view["model_id"], "An answer in the panel")
