import random

import pytest

from codegem_jupyter.agent.intent import read_intent
from codegem_jupyter.agent.review.claims import invented, says_tests_pass


@pytest.mark.parametrize(
    ("answer", "output", "expected"),
    [
        ("The correlation is -0.82.", "0.0712", ["0.82"]),
        ("It is `3.5`, by `f(4.5)`.", "3.4", ["3.5"]),
        ("It fell by 0.07.", "-0.0712", []),
        ("38.4% survived, of 1,309.", "0.383838 1309", []),
        ("About 2.1 million, p = 3.2e-5.", "2081990.4, 3.19e-05", []),
        ("From 120 to 150: 30 more, or 25%, but not 41%.", "[120,150]", ["41%"]),
        ("11. See v1.2.3 and x86.\n```python\nx = 99.5\n```", "", []),
        ("平均は34.5です", "31.2", ["34.5"]),
    ],
)
def test_figures_must_come_from_a_result(answer, output, expected):
    assert [figure.text for figure in invented(answer, [output], has_computed=True)] == expected


def test_a_small_count_needs_a_computation_too():
    assert invented("There are 3 outliers.", ["(891, 12)"], has_computed=False)


@pytest.mark.parametrize("seed", range(3))
def test_every_rounding_of_a_result_passes_and_a_figure_two_steps_off_does_not(seed):
    chance = random.Random(seed)
    for _ in range(300):
        value, digits = chance.uniform(1, 10 ** chance.randrange(1, 9)), chance.randrange(5)
        for offset in (0, 2):
            answer = f"It is {value + offset / 10**digits:{chance.choice(['', ','])}.{digits}f}."
            assert bool(invented(answer, [repr(value)], has_computed=False)) == bool(offset), answer


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("All 5 tests now pass.", True),
        ("I changed the rate to 2, and the tests pass.", True),
        ("The tests should pass.", False),
        ("The tests don't pass yet.", False),
        ("Run it to make sure that the tests pass.", False),
    ],
)
def test_a_claim_that_tests_pass(answer, expected):
    assert says_tests_pass(answer) == expected


@pytest.mark.parametrize(
    ("prompt", "edits", "command"),
    [
        ("`pytest -x` fails. Please fix a.py", True, "pytest -x"),
        ("Add a flag, and run `python cli.py --help`.", True, "python cli.py --help"),
        ("Give me an overview of a.py", False, ""),
        ("Remember this, and change no file.", False, ""),
        ("Fix the text of my question, but don't change any file", False, ""),
        ("`pytest; rm -r data` fails, as does `./deploy.sh`", False, ""),
    ],
)
def test_what_a_prompt_asks_for(prompt, edits, command):
    assert (read_intent(prompt).edits, read_intent(prompt).command) == (edits, command)


@pytest.mark.parametrize(
    ("answer", "expected"), [("18, 25 and 31", ["18", "25", "31"]), ("It is 25.", ["25"])]
)
def test_a_round_figure_is_not_excused_when_nothing_was_printed(answer, expected):
    figures = invented(answer, ["[Figure 1 is shown to the user]"], has_computed=True)
    assert [figure.text for figure in figures] == expected
