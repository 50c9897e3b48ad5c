"""The panel in real JupyterLab. The replies are scripted; the tools are real."""

import json
import re
import sys

import pytest
from support.chat import ChatPanel, kernel_env
from support.fake_openai import delta
from support.fake_server import slowly, sse, whole
from support.lab import eventually, expect
from support.script import call, say

pytestmark = pytest.mark.xdist_group("lab")

UNTIL_GO = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
PASTE_PICTURE = """async box => {
    const canvas = Object.assign(document.createElement('canvas'), { width: 3200, height: 200 });
    const clipboardData = new DataTransfer();
    const picture = await new Promise(done => canvas.toBlob(done));
    clipboardData.items.add(new File([picture], 'a.png', { type: 'image/png' }));
    box.dispatchEvent(new ClipboardEvent('paste', { clipboardData }));
}"""


@pytest.fixture
def model(fake_openai):
    return fake_openai


def last_prompt(model):
    return json.dumps(model.requests[-1]["messages"][-1]["content"])


def test_a_whole_turn_with_approvals_while_a_cell_runs(lab, model):
    plot = "import matplotlib.pyplot as plt\nplt.plot(sales)\nplt.show()"
    model.play(
        call("bash", command="touch denied"),
        call("python", code=plot),
        call("edit", path="analysis.ipynb", old="[3, 5]", new="[3, 5, 8]"),
        "It costs $5 and $6.\n```python\nsum(sales)\n```",
    )
    notebook = lab.open("sales = [3, 5]", UNTIL_GO, env=kernel_env(model))
    notebook.run(0)
    notebook.start(1)
    chat = ChatPanel.docked(lab)
    chat.send("Plot @sales")
    expect(chat.log).to_contain_text("touch denied")
    chat.button("Deny").click()
    expect(chat.log).to_contain_text("plt.plot(sales)")
    chat.button("Allow once").click()
    expect(chat.log).to_contain_text("It costs $5 and $6.")
    expect(chat.log.get_by_role("img")).to_be_visible()
    expect(chat.log.locator(".cg-diff")).to_contain_text("+sales = [3, 5, 8]")
    expect(chat.node.get_by_role("meter")).to_contain_text("%")
    assert notebook.sources()[0] == "sales = [3, 5, 8]"
    assert not (lab.folder / "denied").exists()
    assert notebook.evaluate("return model.cells[1].executionState") == "running"
    if not lab.page.evaluate("jupyterapp.version").startswith("4.4."):
        assert notebook.evaluate("return panel.sessionContext.session.kernel.status") == "busy"

    lab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    chat.button("Copy code").last.click()
    assert eventually(lambda: lab.page.evaluate("navigator.clipboard.readText()")) == "sum(sales)"
    notebook.select(0)
    chat.button("Insert as cell").last.click()
    notebook.wait_for("model.cells.length === 3")
    chat.button("Undo").click()
    expect(chat.log).to_contain_text("Restored analysis.ipynb")
    expect(chat.button("Undo")).to_have_count(0)
    assert notebook.sources() == ["sales = [3, 5]", "sum(sales)", UNTIL_GO]
    (lab.folder / "go").touch()
    notebook.finish()


def test_stop_ends_a_turn_of_the_panel_or_of_a_cell(lab, model):
    endless = sse(
        {"choices": [{"index": 0, "delta": {"content": "Let me think about this.\n"}}]}, then="hang"
    )
    model.play(endless, call("bash", command="touch ran"), endless, "Still here.")
    notebook = lab.open("%load_ext codegem_jupyter", "%%codegem\nFrom a cell", env=kernel_env(model))
    chat = ChatPanel.docked(lab)
    chat.send("Ponder")
    expect(chat.log).to_contain_text("Let me think")
    chat.box.fill("Too early")
    chat.box.press("Enter")
    expect(chat.node.get_by_role("alert")).to_contain_text("still working")
    expect(chat.box).to_have_value("Too early")
    chat.button("Stop").click()
    expect(chat.log).to_contain_text("Stopped.")
    eventually(model.client_left.is_set)

    chat.send("Run it")
    chat.button("Allow once").wait_for()
    chat.button("Stop").click()
    expect(chat.button("Allow once")).to_have_count(0)

    notebook.run(0)
    notebook.start(1)
    expect(chat.entries.nth(2)).to_contain_text("Let me think")
    chat.button("Stop").click()
    notebook.finish()
    expect(chat.entries.nth(2)).to_contain_text("Stopped.")
    chat.ask("And now?", "Still here.")
    assert not (lab.folder / "ran").exists()


def test_typing_goes_on_undisturbed_while_the_agent_edits(lab, model):
    model.play(
        call("read", path="analysis.ipynb"),
        call("bash", command="until [ -e go ]; do sleep 0.05; done"),
        call("edit", path="analysis.ipynb", old="a = 1", new="a = 2\n# %%\nbetween = 0"),
        call("edit", path="analysis.ipynb", old="b = 1\n", new="b = 2\n"),
        "Done.",
    )
    notebook = lab.open("a = 1", "b = 1", env=kernel_env(model, mode="auto"))
    chat = ChatPanel.docked(lab)
    chat.send("Edit")
    expect(chat.log).to_contain_text("until")
    notebook.cell(1).locator(".cm-content").click()
    lab.page.keyboard.press("End")
    lab.page.keyboard.type("0")
    (lab.folder / "go").touch()
    typed = "0"
    while not chat.log.get_by_text("Done.").count():
        lab.page.keyboard.type("1", delay=30)
        typed += "1"
    lab.page.keyboard.type("2")
    assert notebook.sources() == ["a = 2", "between = 0", f"b = 1{typed}2"]


def test_each_notebook_has_a_panel_that_survives_reload_rename_and_restart(lab, model):
    model.play("For the first.", "For the second.", call("bash", command="true"), "Ran it.", "Back again.")
    first = lab.open(UNTIL_GO, name="first.ipynb", env=kernel_env(model))
    chat = ChatPanel.docked(lab)
    chat.ask("One", "For the first.")
    lab.open(name="second.ipynb", env=kernel_env(model))
    expect(chat.entries).to_have_count(0)
    chat.ready().ask("Two", "For the second.")
    first.start(0)
    expect(chat.log).to_contain_text("For the first.")
    chat.send("Run it")
    chat.button("Allow once").wait_for()

    lab.reload()  # with a cell running and a question open
    first = lab.show("first.ipynb")
    lab.command("codegem:chat")
    chat.button("Allow once").click()
    expect(chat.log).to_contain_text("Ran it.")
    (lab.folder / "go").touch()

    first.rename("renamed.ipynb")
    chat.box.fill("Half typed")
    first.restart()
    expect(chat.box).to_have_value("Half typed")
    chat.ask("Three", "Back again.")
    expect(chat.entries).to_have_count(3)
    assert "For the first." in json.dumps(model.requests[-1])
    assert "For the second." not in json.dumps(model.requests[-1])


def test_fix_and_ask_send_the_cell(lab, model):
    model.play(call("edit", path="analysis.ipynb", old="1 / 0", new="1 / 1"), "Fixed.", "It prints.")
    notebook = lab.open("1 / 0", "print('hello')", "missing", env=kernel_env(model, mode="auto"))
    notebook.run(0, 1, 2)
    fix = notebook.cell(0).get_by_role("button", name="Fix with CodeGem")
    fix.click()
    chat = ChatPanel(lab.page)
    expect(chat.log).to_contain_text("Fixed.")
    expect(notebook.output(0)).to_have_text(re.compile(r"1\.0$"))
    assert "ZeroDivisionError" in json.dumps(model.requests[0])
    expect(fix).to_have_count(0)
    expect(notebook.node.get_by_role("button", name="Fix with CodeGem")).to_have_count(1)

    notebook.cell(1).locator(".jp-InputPrompt").click(button="right")
    lab.page.get_by_role("menuitem", name="Ask About This Cell").click()
    expect(chat.box).to_be_focused()
    chat.ask("what is it for?", "It prints.")
    assert "print('hello')\\n#> hello" in last_prompt(model)
    assert "About cell 2: what is it for?" in last_prompt(model)


def test_it_works_by_keyboard(lab, recording):
    (lab.folder / "sales.csv").touch()
    replay = recording({"@sales and\n@sales.csv": [call("bash", command="true"), "Both."]})
    notebook = lab.open("sales = [1]", env={"CODEGEM_MODEL": replay, "CODEGEM_MODE": "ask"})
    notebook.run(0)
    keyboard, chat = lab.page.keyboard, ChatPanel(lab.page)
    options = chat.node.get_by_role("option")
    keyboard.press("Control+Shift+Space")
    expect(chat.ready().box).to_be_focused()
    keyboard.type("@sa")
    expect(options).to_contain_text(["sales", "sales.csv"])
    keyboard.press("Tab")
    keyboard.type("and")
    keyboard.press("Shift+Enter")
    keyboard.type("@sales.")
    expect(options).to_have_text(["sales.csv"])
    keyboard.press("Enter")
    keyboard.press("Enter")
    chat.button("Deny").wait_for()
    keyboard.press("Shift+Tab")
    expect(chat.button("Deny")).to_be_focused()
    keyboard.press("Enter")
    expect(chat.log).to_contain_text("Both.")
    expect(chat.log).to_contain_text("Scripted replay")
    expect(chat.ready().box).to_be_focused()

    keyboard.type("/usa")
    expect(options).to_contain_text(["/usage"])
    keyboard.press("Enter")
    keyboard.press("Enter")
    expect(chat.log.get_by_role("table")).to_contain_text("@sales and")

    chat.ready().picker("Mode").focus()
    keyboard.press("Enter")
    expect(options).to_have_count(4)
    keyboard.press("ArrowDown")
    keyboard.press("ArrowDown")
    keyboard.press("Enter")
    expect(chat.picker("Mode")).to_have_text("read-only")


def test_a_new_user_is_led_to_a_model_and_can_change_conversations(lab, fake_gemini):
    fake_gemini.play("A wide picture.", "Another.")
    lab.open(env={"GOOGLE_GEMINI_BASE_URL": fake_gemini.root})
    chat = ChatPanel.docked(lab)
    chat.button("Choose a model").click()
    chat.node.get_by_role("option").filter(has_text=fake_gemini.model).click()
    expect(chat.picker("Model")).to_have_text(f"gemini/{fake_gemini.model}")
    expect(chat.ready().picker("Model")).to_be_focused()

    chat.box.evaluate(PASTE_PICTURE)
    chat.button("Remove image").wait_for()
    chat.ask("What is this?", "A wide picture.")
    assert chat.log.get_by_alt_text("Attached image").evaluate("image => image.naturalWidth") == 1600
    assert "image/png" in json.dumps(fake_gemini.requests[0])

    chat.button("New conversation").click()
    expect(chat.entries).to_have_count(0)
    chat.ask("Something else", "Another.")
    chat.pick("Conversation", "What is this?")
    expect(chat.log).to_contain_text("A wide picture.")
    expect(chat.log).not_to_contain_text("Another.")


def test_text_stays_text_and_scrolling_follows_unless_the_user_has_scrolled_up(lab, model):
    markup = f'<img src="{model.root}/fetched"> ![]({model.root}/fetched)'
    lines = "\n\n".join(f"Line {number}" for number in range(80))
    model.play(
        say(f"{markup}\n\n{lines}", call("bash", command="until [ -e go ]; do sleep 0.05; done")), "The end."
    )
    lab.open(env=kernel_env(model, mode="auto"))
    chat = ChatPanel.docked(lab)
    requested = []
    lab.page.on("request", note := lambda request: requested.append(request.url))
    chat.send(markup)
    expect(chat.log.locator(".cg-call")).to_be_in_viewport()
    chat.log.hover()
    lab.page.mouse.wheel(0, -10_000)
    expect(chat.log.locator(".cg-prompt")).to_be_in_viewport()
    (lab.folder / "go").touch()
    chat.button("Send").wait_for()
    expect(chat.log).to_contain_text("The end.")
    expect(chat.log.locator(".cg-prompt")).to_be_in_viewport()
    expect(chat.log.locator("img")).to_have_count(0)
    lab.page.remove_listener("request", note)
    assert all(url.startswith(lab.server.url) for url in requested)


@pytest.mark.parametrize(
    ("preparation", "message"),
    [
        ("sys.modules['codegem_jupyter'] = None", "This kernel does not have CodeGem"),
        ("IPythonKernel.implementation = 'IRkernel'", "CodeGem needs a Python kernel"),
    ],
)
def test_an_unsuitable_kernel_is_explained(lab, preparation, message):
    program = (
        "import sys; from ipykernel.ipkernel import IPythonKernel; from ipykernel import kernelapp; "
        f"{preparation}; kernelapp.launch_new_instance()"
    )
    notebook = lab.open(
        "import sys; hasattr(sys, 'last_value')",
        kernel={"argv": [sys.executable, "-c", program, "-f", "{connection_file}"]},
    )
    lab.command("codegem:chat")
    expect(lab.page.locator("#codegem-sidebar").get_by_role("status")).to_contain_text(message)
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text("[1]:False")


def test_inline_it_needs_no_extension_and_hears_clicks_while_a_cell_runs(plain_lab, model):
    import ipykernel

    model.play(call("bash", command="touch go"), "```python\nx = 1\n```")
    notebook = plain_lab.open("%load_ext codegem_jupyter", "%codegem chat", UNTIL_GO, env=kernel_env(model))
    notebook.evaluate("panel.sessionContext.session.kernel.commsOverSubshells = 'perCommTarget'")
    notebook.run(0, 1)
    chat = ChatPanel(notebook.output(1)).ready()
    chat.box.press_sequentially("a b x")  # in a notebook, these keys add and cut cells
    chat.box.press("Enter")
    chat.button("Allow once").wait_for()
    if ipykernel.version_info >= (7,):
        notebook.start(2)
        notebook.wait_for("panel.sessionContext.session.kernel.status === 'busy'")
    chat.button("Allow once").press("Enter")
    notebook.finish()
    expect(chat.button("Copy code")).to_have_count(1)
    expect(chat.button("Insert as cell")).to_have_count(0)
    expect(plain_lab.page.locator("#codegem-sidebar")).to_have_count(0)
    assert len(notebook.cells()) == 3

    chat.box.press("a")
    chat.box.press("Shift+Enter")
    expect(chat.box).to_have_value("a\n")
    notebook.restart()
    expect(chat.node).to_contain_text("lost its kernel")


def test_nothing_that_is_typed_or_clicked_is_lost(lab, model):
    blocks = "```python\nfirst\n```\n```python\nsecond\n```\n"
    model.play(whole({"error": {"message": "The template is broken."}}, 400))
    model.play(call("edit", path="analysis.ipynb", old="df = 1", new="df = 3"))
    model.play(slowly(delta(content=f"$x^2$\n{blocks}"), *[delta(content="more ")] * 500))
    notebook = lab.open("df = 1\ndf_clean = 2", "1 / 0", env=kernel_env(model))
    notebook.run(0, 1)
    chat, keyboard = ChatPanel.docked(lab), lab.page.keyboard
    chat.box.evaluate(PASTE_PICTURE)
    chat.button("Remove image").wait_for()
    keyboard.type("See @df")
    expect(chat.node.get_by_role("option")).to_have_count(2)
    keyboard.press("Enter")
    expect(chat.log.locator(".cg-prompt")).to_have_text("See @df")
    chat.button("Retry").wait_for()
    keyboard.press("ArrowUp")
    expect(chat.box).to_have_value("See @df")
    chat.button("Send").dblclick()
    expect(chat.log.locator("math msup")).to_be_visible()
    assert model.requests[0]["messages"] == model.requests[1]["messages"]

    chat.log.get_by_role("link", name="cell 1").click()
    notebook.wait_for("panel.content.activeCellIndex === 0")
    for button in chat.button("Insert as cell").all():
        button.click()
    notebook.wait_for("model.cells.length === 4")
    assert notebook.sources()[1:3] == ["first", "second"]
    chat.button("Stop").click()

    chat.box.fill("Half typed")
    notebook.save()
    lab.reload()
    notebook = lab.show("analysis.ipynb")
    expect(ChatPanel.docked(lab).box).to_have_value("Half typed")
    expect(notebook.cell(3).get_by_role("button", name="Fix with CodeGem")).to_be_visible()


def test_a_cell_asks_with_buttons_and_keeps_its_code_once(lab, model):
    cells = ("%load_ext codegem_jupyter", "%%codegem\nAdd", "%codegem keep", "1 / 0", "%codegem fix")
    notebook = lab.open(*cells, env=kernel_env(model))
    notebook.run(0, 3)
    notebook.evaluate("model.deleteCell(3)")
    notebook.run(3)
    expect(notebook.output(3)).to_contain_text("nothing to fix")
    for code in ("1 + 1", "1 + 2"):
        model.play(call("python", code=code), "Added.")
        notebook.start(1)
        notebook.cell(1).get_by_role("button", name="Allow once").click()
        notebook.finish()
        notebook.run(2, 2)
        assert notebook.sources()[3:] == [code, "%codegem fix"]
    expect(notebook.output(1)).to_contain_text("Added.")
    expect(notebook.output(1)).not_to_contain_text("Allow")
    assert "Allow" not in json.dumps(notebook.cells())
    assert len(notebook.cells()[1]["outputs"]) == 1


def test_without_the_extension_a_deleted_cells_error_needs_no_fix(plain_lab, model):
    notebook = plain_lab.open("%load_ext codegem_jupyter", "1 / 0", "%codegem fix", env=kernel_env(model))
    notebook.run(0, 1)
    notebook.select(1)
    plain_lab.command("notebook:delete-cell")
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text("nothing to fix")
