import json
import re
import subprocess
import sys

import pytest
from support.children import is_alive
from support.fake_openai import delta
from support.fake_server import sse
from support.script import call, say


@pytest.fixture
def kernel(start_kernel, fake_openai):
    return start_kernel(**fake_openai.settings, mode="ask")


def newest_message(server):
    return server.requests[-1]["messages"][-1]["content"]


def test_loading_imports_nothing_heavy(kernel):
    heavy = {"pandas", "numpy", "httpx", "ipywidgets", "anywidget", "markdown_it", "codegem_jupyter.agent"}
    assert kernel.value(f"import sys; {heavy} & sys.modules.keys()") == "set()"
    kernel.run("%reload_ext codegem_jupyter")
    assert "--session NAME" in kernel.run("%codegem").text


def test_a_prompt_is_sent_as_typed(kernel, fake_openai):
    body = "  In [1]: {1/0} $HOME $5 !ls %time what's x?\n>>> a = 1\n... b\n\"'\\n"
    fake_openai.play("Done", "Done")
    kernel.run(f"# A comment\n%%codegem --out turn\n{body}")
    assert newest_message(fake_openai).endswith(f"\n\n{body}")
    assert kernel.value("turn.text") == "'Done'"
    kernel.run("%codegem run what's {1/0}?")
    assert newest_message(fake_openai).endswith("what's {1/0}?")


def test_bad_input_is_one_line_and_stops_run_all(kernel, fake_openai):
    for source, message in {
        "%%codegem": "The prompt is empty",
        "%%codegem --sesion a\nHi": "Did you mean '--session'",
        "%%codegem --mode atuo\nHi": "Did you mean 'auto'",
        "%%codegem --out 1x\nHi": "--out takes a variable's name",
        "%codegem what is x?": "Unknown command 'what'",
        "%codegem keep": "nothing to keep",
        "%config CodeGem.local_onyl = True": "Did you mean 'local_only'",
        "%config CodeGem.max_steps = 'many'": "a whole number",
    }.items():
        (line,) = kernel.run(source, fails=True).error["traceback"]
        assert message in line


def test_another_providers_model_does_not_inherit_the_address(start_kernel, fake_openai):
    kernel = start_kernel()
    kernel.run(f"%config CodeGem.base_url = '{fake_openai.root}/old'\n%config CodeGem.model = 'vllm/a'")
    assert not kernel.run("%config CodeGem.model = 'vllm/b'").text
    assert kernel.value("%config CodeGem.base_url").endswith("/old'")

    assert "base_url is now unset" in kernel.run("%config CodeGem.model = 'gemini/c'").text
    assert kernel.value("%config CodeGem.base_url") == "''"

    kernel.run(f"%config CodeGem.base_url = '{fake_openai.root}/new'\n%config CodeGem.model = 'vllm/a'")
    assert kernel.value("%config CodeGem.base_url").endswith("/new'")


def test_config_beats_the_variable_and_a_flag_beats_both(start_kernel, fake_openai):
    kernel = start_kernel(**fake_openai.settings, mode="auto")
    assert kernel.value("%config CodeGem.mode") == "'auto'"
    kernel.run("%config CodeGem.searxng_url = 'http://me:dummy-4417@localhost'")
    kernel.run("%config CodeGem.mcp_servers = {'docs': {'headers': {'Authorization': 'dummy-8820'}}}")
    listing = kernel.run("%config CodeGem").text
    assert ("@localhost" in listing, "'docs'" in listing, "dummy-" in listing) == (True, True, False)
    kernel.run("%config CodeGem.mcp_servers = {}")
    kernel.run("%config CodeGem.mode = 'ask'")
    fake_openai.play(call("bash", command="echo hi"), call("bash", command="echo hi"), "Done")
    assert "--auto" in kernel.run("%%codegem\nGo", fails=True).text
    assert "✓ bash echo hi" in kernel.run("%%codegem --auto\nGo").text


def test_an_approval_is_typed_and_always_holds_for_the_kernel(project, kernel, fake_openai):
    fake_openai.play(call("bash", command="touch no"), call("bash", command="touch yes"), "Done")
    output = kernel.run("%%codegem\nGo", answers=["n", "a"])
    assert "Allow bash?\ntouch no" in output.shown_at_questions[0]
    fake_openai.play(call("bash", command="touch later"), "Done")
    kernel.run("%%codegem --new\nGo")
    assert {path.name for path in project.iterdir()} == {"pyproject.toml", "yes", "later"}


def test_interrupt_stops_a_command_the_model_and_a_question_without_a_traceback(project, kernel, fake_openai):
    pid = project / "pid"
    fake_openai.play(call("bash", command="sleep 100 & echo $! > pid; wait"))
    output = kernel.run(
        "%%codegem --auto\nGo", interrupt_when=lambda _: pid.exists() and pid.read_text(), fails=True
    )
    assert (output.error["ename"], output.error["traceback"]) == ("KeyboardInterrupt", ["Stopped."])
    assert not is_alive(int(pid.read_text()))

    fake_openai.play(sse(delta(content="Half an answer"), then="hang"))
    output = kernel.run("%%codegem\nAgain", interrupt_when=lambda output: "Half" in output.text, fails=True)
    assert "Half an answer" in output.text
    assert fake_openai.client_left.wait(30)

    fake_openai.play(call("bash", command="touch never"), "Done")
    kernel.run(
        "%%codegem\nOnce more", answers=[], interrupt_when=lambda output: "[y]" in output.stream, fails=True
    )
    kernel.run("%%codegem\nLast")
    history = json.dumps(fake_openai.requests[-1])
    assert history.index("Uncertain") < history.index("Not run")


def test_a_flood_of_deltas_is_drawn_a_few_times_and_ends_whole(kernel, fake_openai):
    fake_openai.play(sse(*(delta(content=f"w{n} ") for n in range(8000)), delta("stop"), "[DONE]"))
    output = kernel.run("%%codegem\nTalk")
    assert "w7999" in output.html
    assert output.updates < 500
    assert not output.mime("text/markdown")


def test_python_shows_tables_and_plots_and_leaves_the_kernel_alone(kernel, fake_openai):
    kernel.run("import pandas as pd\ndf = pd.DataFrame({'units': [3, 4]})")
    code = "df['units'] *= 11\ndf.plot()\ndf"
    fake_openai.play(say("", call("python", code="1/0"), call("python", code=code)), "Done")
    output = kernel.run("%%codegem --auto\nPlot @df")
    assert "<td>44</td>" in output.html
    assert len(output.mime("image/png")) == 1
    assert "data:image/png" in json.dumps(fake_openai.requests[-1])
    assert kernel.value("int(df.units.sum())") == "7"
    assert kernel.run("%codegem keep").next_inputs == [code]


def test_tables_are_data_frames(kernel, fake_openai):
    fake_openai.play("Done")
    kernel.run("%%codegem --session named\nHi")
    kernel.run("used = %codegem usage\nfound = %codegem sessions")
    assert (
        kernel.value("list(found.name), list(used.request), list(used.cost)") == "(['named'], ['Hi'], [0.0])"
    )


def test_fix_sends_the_error_its_cell_and_the_cells_behind_it(kernel, fake_openai):
    assert "nothing to fix" in kernel.run("%codegem fix").text
    for source in (
        "%load_ext codegem_jupyter\nrate = 0",
        "unrelated = 1",
        "prices = {'a': rate}",
        "prices['b'] = 2",
        *"123456",
    ):
        kernel.run(source)
    kernel.run("total = prices['sec' + 'ret']", fails=True)
    kernel.run("%codegem fix --bad", fails=True)
    fake_openai.play("Done", "Done")
    kernel.run("%codegem fix")
    told = newest_message(fake_openai)
    assert "KeyError: 'secret'" in told
    assert re.search(r"(?s)defined what it uses.*rate = 0.*'a': rate.*prices\['b'\] = 2", told)
    assert "unrelated = 1" not in told
    kernel.run("%config CodeGem.share_values = False\n%codegem fix")
    assert "secret" not in newest_message(fake_openai)


def test_a_changed_module_is_announced_and_reloaded_in_one_step(project, kernel, fake_openai):
    (project / "shop.py").write_text("RATE = 1\ndef price(): return 1\n")
    kernel.run("import shop\nfrom shop import RATE, price as cost\nmine = 1")
    fake_openai.play(call("edit", path="shop.py", old="1", new="2", all=True), "Done")
    assert "%codegem reload" in kernel.run("%%codegem\nRaise it").text
    kernel.run("%codegem reload")
    assert kernel.value("shop.price(), cost(), RATE, mine") == "(2, 2, 2, 1)"


def test_tab_completes_commands_flags_and_names(project, kernel):
    (project / "data").mkdir()
    (project / "data" / "sales-2026.csv").touch()
    kernel.run("sales = 1")
    for typed, completed in {
        "%codegem ses": "%codegem sessions",
        "%codegem undo --se": "%codegem undo --session",
        "%%codegem --auto --im": "%%codegem --auto --image",
        "%%codegem --mode re": "%%codegem --mode read-only",
        "%%codegem\nPlot @sa": "%%codegem\nPlot @sales",
        "%%codegem\nPlot @data/sales-2": "%%codegem\nPlot @data/sales-2026.csv",
        "sale": "sales",
    }.items():
        assert kernel.complete(typed) == [completed]


def test_terminal_ipython_gets_plain_text(project, recording):
    model = recording({"Hi": [call("read", path="pyproject.toml"), "Hello **there**"]})
    script = f"get_ipython().run_cell('%%codegem --model {model}\\nHi')"
    command = [sys.executable, "-m", "IPython", "--quick", "--ext", "codegem_jupyter", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Hello **there**" in done.stdout
    assert "✓ read pyproject.toml" in done.stderr


@pytest.mark.parametrize("run", ["agent.run('Go')", "await agent.arun('Go')"])
def test_the_api_asks_through_the_kernel(project, kernel, fake_openai, run):
    fake_openai.play(call("bash", command="touch made"), "Done")
    output = kernel.run(f"from codegem_jupyter import Agent\nagent = Agent()\nturn = {run}", answers=["yes"])
    assert "touch made" in output.shown_at_questions[0]
    assert (project / "made").exists()


def test_an_answer_to_an_interrupted_question_approves_no_other(project, kernel, fake_openai):
    def ask(command):
        fake_openai.play(call("bash", command=command), "Done")
        kernel.client.execute("%%codegem\nGo", allow_stdin=True, stop_on_error=False)
        return kernel.client.get_stdin_msg(timeout=60)

    def answer(question, text):
        kernel.client.stdin_channel.send(kernel.client.session.msg("input_reply", {"value": text}, question))

    dead = ask("touch first")
    kernel.manager.interrupt_kernel()
    kernel.run("1")
    fake_openai.script.clear()
    live = ask("touch second")
    answer(dead, "y")
    answer(live, "n")
    kernel.run("1")
    assert not (project / "second").exists()
