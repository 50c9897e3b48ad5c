import random

import pytest

from codegem_jupyter import CodeGemError
from codegem_jupyter.commands.parsing import parse_line, parse_words
from codegem_jupyter.commands.table import Front


def test_only_leading_flags_are_flags():
    order = parse_line(
        """run --auto --image "a b.png" --image=c.png what's --new 'tis""", Front.NOTEBOOK, "--body"
    )
    assert order.options == {"auto": True, "image": ["a b.png", "c.png"]}
    assert order.argument == "what's --new 'tis\n--body"


def test_in_a_terminal_flags_may_follow_the_prompt():
    order = parse_words(["run", "Fix it", "--root", "a", "--", "--new"], Front.TERMINAL)
    assert (order.argument, order.options) == ("Fix it --new", {"root": "a"})


@pytest.mark.parametrize("seed", range(5))
def test_any_prompt_arrives_as_typed(seed):
    rng = random.Random(seed)
    for _ in range(300):
        prompt = "".join(
            rng.choices(["a", " ", "'", '"', "\\", "--", "--auto", "=", "$x", "{y}", "?", "\n"], k=12)
        )
        prompt = f"Do {prompt}".strip()
        assert parse_line(f"run --mode ask {prompt}", Front.NOTEBOOK).argument == prompt


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sesions", "Did you mean 'sessions'"),
        ("run --imag x Hi", "Did you mean '--image'"),
        ("run --root x Hi", "Unknown flag '--root'"),
        ("run --model --auto Hi", "--model needs a value"),
        ("run --auto=no Hi", "takes no value"),
        ("run --auto", "The prompt is empty"),
        ("use", "Write it as: use MODEL"),
        ("undo everything", "Write it as: undo"),
    ],
)
def test_a_bad_line_names_the_cure(line, message):
    with pytest.raises(CodeGemError, match=message):
        parse_line(line, Front.NOTEBOOK)
