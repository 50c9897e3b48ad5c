"""Computed figures, checked changes and fresh tries, with scripted replies and real tools."""

import json

import pandas as pd
import pytest
from support.file_tools import code_cell, save_notebook, saved_sources
from support.needs import need_sandbox
from support.own_task import FIXED, TEST, write_all
from support.script import call
from support.watcher import Watcher

from codegem_jupyter import Agent
from codegem_jupyter.agent.approvals import DENY
from codegem_jupyter.agent.prompt import Host
from codegem_jupyter.events import Replied

BROKEN = '"""Arithmetic."""\n\n\ndef double(number):\n    return 2 + number - 2\n'
REPAIR = "`python -m unittest` fails. Fix maths.py."
MEAN = call("python", code="print(sales.units.mean())")


class Kernel:
    def variables(self):
        return {
            "sales": pd.DataFrame({"region": ["N", "S", "S"], "units ": [1, 2, 4], "units": [40, 31, 27]})
        }

    def recent_cells(self):
        return []

    history = recent_cells


@pytest.fixture
def ask(project, fake_openai):
    """Runs a turn on the replies given, in a project with a failing test."""
    write_all(project, {"maths.py": BROKEN, "test_maths.py": TEST})

    def ask(prompt, *replies, user=None, **settings):
        fake_openai.play(*replies)
        settings = fake_openai.settings | {"mode": "auto"} | settings
        with Agent(**settings, session="work", host=Host(Kernel())) as agent:
            return (user or Watcher()).run(agent, prompt)

    return ask


def sent(server, number=-1):
    return json.dumps(server.requests[number]["messages"][1:])


def file(body, name="maths.py"):
    return f"File: {name}\n```python\n{body}```"


def returning(expression):
    return file(f"def double(number):\n    return {expression}\n")


def test_an_invented_figure_is_sent_back_and_never_shown(ask, fake_openai):
    user = Watcher()
    turn = ask("What is the mean of units in @sales?", "It is 35.5.", MEAN, "It is 32.67.", user=user)
    assert turn.text == "It is 32.67."
    assert [event.reply.text for event in user.events if isinstance(event, Replied)] == ["", "It is 32.67."]
    assert "no result has its 35.5" in sent(fake_openai)


def test_a_figure_that_is_invented_twice_is_no_finding(ask):
    assert "35.5" not in ask("What is the mean of units in @sales?", "It is 35.5.", "It is 35.5.").text
    turn = ask("And the median?", MEAN, "The mean is 32.67, the median 30.5.", "32.67, and the median 30.5.")
    assert turn.text.startswith("32.67, and the median [not computed].")


def test_figures_from_made_up_data_do_not_count(ask):
    made_up = call(
        "python", code="import pandas as pd\nsales = pd.DataFrame({'u': [71, 72]})\nprint(sales.u.mean())"
    )
    assert "71.5" not in ask("The mean of @sales?", made_up, "It is 71.5.", "It is 71.5.").text


@pytest.mark.parametrize(
    ("prompt", "replies"),
    [
        (
            "How do the regions of @sales differ?",
            [call("python", code="print(sales)"), "40 is 29% above 31."],
        ),
        ("How many rows has @sales?", ["It has 3."]),
        ("What is a usual learning rate?", ["About 0.0003."]),
        (REPAIR, [call("write", path="maths.py", content=FIXED), "Fixed. The tests pass."]),
    ],
)
def test_a_sound_answer_costs_no_further_request(ask, fake_openai, prompt, replies):
    assert ask(prompt, *replies).text == replies[-1]
    assert len(fake_openai.requests) == len(replies)


def test_the_named_file_and_the_failure_are_handed_over_and_the_change_is_checked(ask, fake_openai):
    turn = ask(REPAIR, call("edit", path="maths.py", old="2 + number - 2", new="2 * number"), "Done.")
    for part in ("2 + number - 2", "AssertionError: 3 != 6", "Files in the project: maths.py, "):
        assert part in sent(fake_openai, 0)
    assert list(turn.calls.failed) == [True, False, False]
    assert turn.check == "`python -m unittest` passes"


def test_with_no_file_named_the_best_search_hits_are_handed_over(ask, fake_openai, project):
    write_all(
        project, {"other.py": "def unrelated():\n    pass\n", ".gitignore": "own.py", "own.py": "double = 77"}
    )
    ask("What does the function double do? See own.py too.", "Nothing.")
    assert [word in sent(fake_openai) for word in ("2 + number", "unrelated", "77")] == [True, False, False]


def test_the_models_own_run_of_the_check_is_not_repeated(ask):
    fix = call("write", path="maths.py", content=FIXED)
    turn = ask(REPAIR, fix, call("bash", command="python -m unittest -v"), "The tests pass.")
    assert (list(turn.calls.tool), turn.check) == (["bash", "write", "bash"], "`python -m unittest` passes")


def test_a_claim_with_nothing_behind_it_is_not_shown(ask):
    turn = ask(REPAIR, "The tests passed.", "I fixed it.")
    assert turn.text == "The model's answer is left out. It said that something was changed, but nothing was."


def test_a_change_that_does_not_work_is_sent_back_and_then_owned_up_to(ask, fake_openai):
    wrong = call("edit", path="maths.py", old="- 2", new="- 1")
    turn = ask(REPAIR, wrong, "All tests pass.", "Fixed.", "Really fixed.")
    assert "After your change" in sent(fake_openai)
    assert turn.text.startswith("I could not get this to work. `python -m unittest` fails")
    assert turn.text.endswith("My changes to maths.py remain; `undo` takes them back.")
    assert turn.check == "`python -m unittest` fails"


@pytest.mark.parametrize("answers", [[DENY], []], ids=["declined", "nobody there"])
def test_the_check_needs_the_usual_approval_and_is_asked_for_once(ask, answers):
    user = Watcher(*answers)
    turn = ask(REPAIR, call("write", path="maths.py", content=FIXED), "Done.", mode="ask", user=user)
    assert [question.detail for question in user.questions] == ["python -m unittest"]
    assert (list(turn.calls.tool), turn.check) == (["write"], "not checked")


@pytest.mark.parametrize(
    "prompt",
    [
        "What does `python wipe.py` do?",
        "`python wipe.py` fails. Don't run it.",
        "How do I run `python wipe.py`?",
    ],
)
def test_a_command_that_is_only_mentioned_does_not_run(ask, project, prompt):
    (project / "wipe.py").write_text("open('wiped', 'w')")
    ask(prompt, "It wipes.")
    assert not (project / "wiped").exists()


def test_a_small_models_failed_try_is_taken_back_and_forgotten(ask, fake_openai, project):
    replies = (returning("number + 1"), returning("2 * number"), "Fixed.")
    turn = ask(REPAIR, *replies, tool_mode="code", temperature=0.1, seed=5)
    assert (project / "maths.py").read_text() == f'"""Arithmetic."""\n\n\n{FIXED}'
    assert "number + 1" not in sent(fake_openai) + turn.diff
    first, second, _ = fake_openai.requests
    assert (first["seed"], second["seed"], first["temperature"] < second["temperature"]) == (5, 6, True)
    with Agent(**fake_openai.settings, session="work") as reopened:
        assert list(reopened.turns[0].events()) == list(turn.events())
        assert reopened.turns[0].record.messages == turn.record.messages
        reopened.undo()
    assert (project / "maths.py").read_text() == BROKEN


def test_a_small_model_that_only_makes_it_worse_leaves_the_project_as_it_was(ask, project):
    weakened = file(
        "import unittest\n\n\nclass DoubleTest(unittest.TestCase):\n"
        "    def test_three(self):\n        pass\n",
        "test_maths.py",
    )
    tries = [weakened, returning("math.pi"), file("def double(:\n"), *(returning(n) for n in range(11, 18))]
    turn = ask("`python -m unittest` fails. Fix it, in the function double.", *tries, tool_mode="code")
    assert turn.text.endswith("No edit of mine remains.")
    assert [(project / name).read_text() for name in ("maths.py", "test_maths.py")] == [BROKEN, TEST]


def test_a_small_model_starts_afresh_with_the_cure(ask, fake_openai):
    replies = (
        "```python\nx = 1\nprint(sales['Region'].max())\n```",
        "```python\nprint(sales['region'].max())\n```",
    )
    assert ask("Which is the last region in @sales?", *replies, "S.", tool_mode="code").text == "S."
    assert "The nearest is 'region'" in sent(fake_openai, 1)
    assert "x = 1" not in sent(fake_openai, 1)
    assert ["grammar" in request for request in fake_openai.requests] == [True, True, False]


def test_a_small_model_that_begins_anew_does_not_convert_a_column_twice(ask):
    steps = "```python\nsales['units'] = sales['units'] * 100\nprint({})\n```".format
    replies = steps("sales.units.max()"), "It is 3,111.", steps("sales.units.sum()"), "It is 9800."
    turn = ask("The total of units in @sales, in hundredths?", *replies, tool_mode="code")
    assert (list(turn.calls.result), turn.text) == (["4000", "9800"], "It is 9800.")


def test_a_small_model_may_not_call_untested_code_correct(ask):
    turn = ask(
        "Create half.py.",
        file("HALF = 0.4\n", "half.py"),
        "It is there. It works correctly.",
        tool_mode="code",
    )
    assert turn.text == "It is there.\n\nI changed half.py. Nothing has tested the new code, so look it over."


def test_a_declined_computation_is_not_pressed(ask, fake_openai):
    replies = ("```python\nprint(sales.units.max())\n```", "You declined it.")
    ask("The largest of @sales?", *replies, tool_mode="code", mode="ask", user=Watcher(DENY))
    assert "grammar" not in fake_openai.requests[1]


def test_a_block_that_answers_a_how_to_does_not_run(ask, project):
    answer = "```bash\nrm maths.py\n```"
    assert ask("How do I delete maths.py?", answer, tool_mode="code").text == answer
    assert (project / "maths.py").exists()


def test_a_table_without_the_mark_is_profiled_but_shows_no_value(ask, fake_openai):
    ask("Which region in sales has the highest units?", "I cannot tell.")
    assert "'units' int64" in sent(fake_openai)
    assert [value for value in ("'N'", "40", "31") if value in sent(fake_openai).partition("sales:")[2]] == []


def test_with_share_values_off_nothing_is_handed_over_or_pressed_for(ask, fake_openai, project):
    (project / "pay.csv").write_text("name,pay\nZoltan,7311\n")
    ask("What is the mean of units in @sales and pay.csv?", "I cannot see them.", share_values=False)
    assert "Zoltan" not in sent(fake_openai)
    assert len(fake_openai.requests) == 1


def test_a_failing_test_brings_the_module_that_it_imports_and_only_that_may_change(ask, fake_openai):
    ask("test_maths.py fails. Fix that.", returning("2 * number"), "Fixed.", tool_mode="code")
    assert "2 + number - 2" in sent(fake_openai, 0)
    assert fake_openai.requests[0]["grammar"].endswith('path ::= "maths.py"\n')


def test_a_rename_reaches_every_module_and_what_is_left_is_pointed_out(ask, fake_openai, project):
    uses = "import maths\n\n\ndef f(double):\n    return maths.double(double)\n"
    write_all(project, {"jobs.toml": 'run = "double"\n', "uses.py": uses})
    save_notebook(project / "a.ipynb", code_cell("c", "from maths import double"))
    renamed = file("def twice(number):\n    return 0\n")
    ask("Rename double to twice in maths.py.", renamed, "I could not do the rest.", tool_mode="code")
    assert (project / "maths.py").read_text() == BROKEN.replace("double", "twice")
    assert (project / "uses.py").read_text() == uses.replace("maths.double", "maths.twice")
    assert "double is gone, but jobs.toml still has" in sent(fake_openai)
    assert "a.ipynb still has" in sent(fake_openai)


def test_a_class_goes_to_its_own_file_and_imports_are_added(ask, project):
    cart = "class Cart:\n    def total(self):\n        return 9\n"
    test = "from cart import Cart\n\ndef test_both():\n    assert (Cart().cut(), Cart().total()) == (4, 9)\n"
    write_all(project, {"cart.py": cart, "test_cart.py": test})
    code = "def off(n):\n    return math.floor(n / 2)\n\nclass Cart:\n    def cut(self): return off(9)\n"
    turn = ask("Create cuts.py for test_cart.py.", file(code, "cuts.py"), "Done.", tool_mode="code")
    assert (project / "cuts.py").read_text() == "import math\n\n\ndef off(n):\n    return math.floor(n / 2)\n"
    assert turn.check.endswith("passes")


HALF = "Create half.py with half(text), so that '8' gives 4. Raise ValueError for a word."


@pytest.mark.parametrize(
    ("body", "trial", "is_sent_back"),
    [
        ("int(text) // 3", "assert half('8') == 4", True),
        ("text // 2", "open('sample', 'w').close()\nhalf('6')", True),
        ("int(text) // 2", "def half(text): return 0\nassert half('8') == 4", False),
        ("int(text) // 2", "assert half('7') == 3.5\nhalf('word')", False),
    ],
)
def test_new_code_is_called_once_and_only_a_sure_fault_is_sent_back(ask, project, body, trial, is_sent_back):
    need_sandbox()
    first, right = (file(f"def half(text):\n    return {it}\n", "half.py") for it in (body, "int(text) // 2"))
    replies = [first, f"```python\n{trial}\n```", *[right] * is_sent_back, "It is there."]
    turn = ask(HALF, *replies, tool_mode="code", mode="sandbox")
    assert len(turn.replies) == len(replies)
    assert (project / "half.py").read_text().endswith("int(text) // 2\n")
    assert "look it over" in turn.text
    assert not (project / "sample").exists()


def test_a_merge_keeps_a_files_mark_and_line_endings(ask, project):
    (project / "maths.py").write_bytes(BROKEN.replace("\n", "\r\n").encode("utf-8-sig"))
    ask(REPAIR, returning("2 * number"), "Fixed.", tool_mode="code")
    expected = BROKEN.replace("2 + number - 2", "2 * number").replace("\n", "\r\n")
    assert (project / "maths.py").read_bytes() == expected.encode("utf-8-sig")


def test_a_fragment_never_replaces_a_whole_module(ask, project):
    turn = ask("Look at maths.py.", file("print(1)\n"), "No.", tool_mode="code")
    assert "double would be lost" in turn.calls.result[0]
    assert (project / "maths.py").read_text() == BROKEN


def test_a_file_may_be_named_in_a_comment_and_talk_is_no_work(ask, project):
    ask("Create half.py.", "```python\n# half.py\nHALF = 0.5\n```", "Done.", tool_mode="code")
    assert (project / "half.py").read_text() == "HALF = 0.5\n"
    turn = ask("Create third.py.", *["third.py works correctly."] * 2, tool_mode="code")
    assert turn.text.endswith("but no file was changed.")


def test_a_second_file_that_the_prompt_names_is_asked_for_once(ask, fake_openai):
    replies = (file("TWO = 2\n", "constants.py"), "Nothing more needs to change.")
    ask("Move the 2 out of maths.py into a new module constants.py.", *replies, tool_mode="code")
    first, second = (request["grammar"].rpartition("path ::= ")[2] for request in fake_openai.requests)
    assert (first, second) == ('"constants.py" | "maths.py"\n', '"maths.py"\n')


@pytest.mark.parametrize("runner", ["unittest", "pytest"])
def test_a_small_model_gets_the_name_code_and_error_of_a_failure(ask, fake_openai, runner):
    ask(f"`python -m {runner}` fails. Fix maths.py.", returning("2 * number"), "Fixed.", tool_mode="code")
    gist = "```\ntest_three:\nself.assertEqual(double(3), 6)\nAssertionError: 3 != 6\n```"
    assert gist in fake_openai.requests[0]["messages"][-1]["content"]


def test_a_small_models_answer_must_use_the_result(ask):
    replies = ("```python\nprint(sales.units.max())\n```", "This code finds it.", "It is 40.")
    assert ask("The largest of @sales?", *replies, tool_mode="code").text == "It is 40."


def test_a_notebook_that_must_run_is_checked_by_a_clean_run_and_getting_further_counts(
    ask, project, fake_openai
):
    save_notebook(project / "n.ipynb", code_cell("a", "x = one"), code_cell("b", "y = x + two"))
    first, second = file("# %% [a]\nx = 1\n", "n.ipynb"), file("# %% [b]\ny = x + 2\n", "n.ipynb")
    turn = ask("Fix n.ipynb so that it runs from top to bottom.", first, second, "Done.", tool_mode="code")
    assert "fail is [a]" in sent(fake_openai, 0)
    assert "name 'two' is not defined" in sent(fake_openai, 1)
    assert (turn.check, "+x = 1" in turn.diff) == ("The notebook ran without error", True)


def test_a_clean_runs_failure_comes_with_its_cure(ask, project, fake_openai):
    source = "import pandas as pd\ntable = pd.DataFrame({'price': [1]})\ntable['prices']"
    save_notebook(project / "n.ipynb", code_cell("a", source))
    ask("Fix n.ipynb, which fails on Run All.", "I cannot.", tool_mode="code")
    assert "'price'" in sent(fake_openai, 0).partition("KeyError")[2]


def test_a_mended_cell_takes_the_place_of_the_models_own_and_gets_its_import(ask, project):
    save_notebook(project / "n.ipynb", code_cell("a", "x = 16"))
    wrong, right = (file(f"# %%\nroot = math.sqrt(x)\nhalf = root / {n}\n", "n.ipynb") for n in "02")
    ask("Add a cell to n.ipynb. It must run from top to bottom.", wrong, right, "Done.", tool_mode="code")
    assert saved_sources(project / "n.ipynb") == [
        "x = 16",
        "import math\nroot = math.sqrt(x)\nhalf = root / 2",
    ]


def test_a_function_is_moved_out_of_a_notebook_that_comes_back_without_ids(ask, project, fake_openai):
    one = "def one():\n    return 1"
    save_notebook(project / "n.ipynb", *map(code_cell, "abc", ["x = 1", one, "y = one()"]))
    sources = ["x = 1", "from ones import one", "y = one()", "z = y"]
    replies = file(f"{one}\n", "ones.py"), file("".join(f"# %%\n{it}\n" for it in sources), "n.ipynb")
    ask("Move one out of n.ipynb to a new module ones.py.", *replies, "Done.", tool_mode="code")
    assert "with `from ones import one`" in sent(fake_openai, 1)
    assert saved_sources(project / "n.ipynb") == sources
