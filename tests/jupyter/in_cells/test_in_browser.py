"""Review, the prompt in a cell and suggestions, in real JupyterLab. The replies are scripted."""

import json

import pytest
from support.chat import ChatPanel, kernel_env
from support.fake_openai import delta
from support.fake_server import json_lines, sse
from support.lab import eventually, expect
from support.script import call, say

pytestmark = pytest.mark.xdist_group("lab")
KEY = "sk-proj-Zx81kQ0pLm7Rt5Vb3Nc9Hd2Fg6Js4Wy"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def edit(old, new):
    return call("edit", path="analysis.ipynb", old=old, new=new)


def test_an_agents_changes_are_reviewed_in_their_cells(lab, fake_openai):
    cells = ("rate = 2\nunit = 'kg'", "print(rate * 10)", "spare = 0", ("markdown", "# Old title"))
    notebook = lab.open(*cells, env=kernel_env(fake_openai, mode="auto"))
    notebook.run(0, 1)
    chat, bar = ChatPanel.docked(lab), notebook.node.get_by_role("region", name="Changes by CodeGem")
    changes = [edit("rate = 2", "rate = 3"), edit("rate = 3", "rate = 4"), edit("Old title", "New title")]
    changes += [edit("# %% [c2]\nspare = 0\n", ""), edit("", "# %%\nadded = 1\n")]
    fake_openai.play(say("", *changes), "Done.")
    chat.ask("Go on", "Done.")
    expect(bar).to_contain_text("4 cells to review")
    expect(notebook.cell(0).locator(".cm-deletedChunk")).to_have_text("rate = 2")
    expect(notebook.cell(1).locator(".codegem-deleted")).to_have_text("spare = 0")

    button(bar, "Run 2 out-of-date cells").click()
    expect(notebook.output(1)).to_have_text("40")
    expect(bar).not_to_contain_text("out-of-date")

    notebook.set_source(0, "rate = 44\nunit = 'kg'")
    expect(button(notebook.cell(0), "Reject")).to_be_disabled()
    notebook.set_source(0, "rate = 4\nunit = 'lb'")
    button(notebook.cell(0), "Reject").click()
    notebook.wait_for("model.cells[0].source === `rate = 2\nunit = 'lb'`")
    expect(bar).to_contain_text("Run 2 out-of-date cells")  # the kernel still has the rejected rate
    fake_openai.play("I see.")
    chat.ask("And now?", "I see.")
    assert "rejected your change to cell [c0]" in fake_openai.requests[-1]["messages"][-1]["content"]

    notebook.restart()
    expect(bar).not_to_contain_text("out-of-date")
    button(notebook.cell(2), "Accept").click()
    expect(notebook.cell(2).get_by_role("heading")).to_be_visible()
    notebook.save()
    lab.reload()
    notebook = lab.show("analysis.ipynb")
    bar = notebook.node.get_by_role("region", name="Changes by CodeGem")
    expect(bar).to_contain_text("2 cells to review")
    button(bar, "Reject all").click()
    expect(bar).to_be_hidden()
    assert notebook.sources() == ["rate = 2\nunit = 'lb'", *cells[1:3], "# New title"]

    ChatPanel.docked(lab).ask("/undo", "analysis.ipynb")
    assert notebook.sources() == ["rate = 2\nunit = 'lb'", *cells[1:3], "# Old title"]
    expect(bar).to_be_hidden()


def test_a_cell_is_rewritten_and_its_lines_are_completed(lab, fake_openai, fake_ollama):
    source = f"for n in prices:\n    send(n, api_key='{KEY}')\n    print(n)"
    env = kernel_env(fake_openai) | {"OLLAMA_HOST": fake_ollama.root}
    notebook = lab.open("%load_ext codegem_jupyter\nprices = [918 + 1]", source, "", "", env=env)
    notebook.run(0)
    keyboard, cell = lab.page.keyboard, notebook.cell(1)
    cell.locator(".cm-line").nth(1).click()
    for key in ("End", "Shift+Home", "ControlOrMeta+k"):
        keyboard.press(key)
    expect(cell.get_by_placeholder("How should line 2 change?")).to_be_focused()

    fake_openai.play(sse(delta(content="Sure:\n```python\nif n:\n    sen"), then="hang"))
    keyboard.type("Skip zeros\n")
    expect(cell.locator(".codegem-prompt .cm-changedLine").first).to_have_text("    if n:")
    keyboard.press("Escape")
    assert fake_openai.client_left.wait(30)
    assert notebook.sources()[1] == source
    (request,) = fake_openai.requests
    asked = request["messages"][-1]["content"]
    assert ("prices: list of length 1" in asked, KEY in asked, "919" in asked) == (True, False, False)
    assert "tools" not in request

    mask = asked[asked.index("[secret:") :].partition("'")[0]
    fake_openai.play(f"```python\nif n:\n    send(n, api_key='{mask}')\n```\nThat skips them.")
    keyboard.press("Enter")
    expect(cell).to_contain_text("Changed by CodeGem")
    assert notebook.sources()[1] == source.replace("    send", "    if n:\n        send")
    keyboard.press("ControlOrMeta+Alt+n")
    expect(cell).not_to_contain_text("Changed by CodeGem")
    assert notebook.sources()[1] == source

    def configure(**settings):
        notebook.set_source(3, "\n".join(f"%config CodeGem.{name} = {it!r}" for name, it in settings.items()))
        notebook.run(3)

    configure(completion_model=f"ollama/{fake_ollama.model}", mode="read-only")
    notebook.cell(2).locator(".cm-line").click()
    fake_ollama.play(
        json_lines({"message": {"content": "```"}}, then="hang"), "```python\ntotal = sum(prices)\n```"
    )
    keyboard.insert_text("total")
    eventually(lambda: fake_ollama.requests)
    keyboard.insert_text(" = s")
    assert fake_ollama.client_left.wait(30)
    expect(notebook.cell(2).locator(".jp-GhostText")).to_contain_text("um(prices)")
    keyboard.press("Tab")
    notebook.wait_for("model.cells[2].source === 'total = sum(prices)'")
    asked = json.dumps(fake_ollama.requests[1])
    assert ("prices: list" in asked, "send(n" in asked, KEY in asked) == (True, True, False)

    keyboard.press("ControlOrMeta+k")
    keyboard.type("Round it\n")
    expect(notebook.cell(2).get_by_role("status")).to_contain_text("read-only")
    assert len(fake_openai.requests) == 2
