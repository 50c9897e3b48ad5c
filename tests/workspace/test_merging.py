import random

import pytest

from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.workspace.merging import merge_cells, merge_python

MODULE = '''\
"""A shop."""

import os

RATE = 1  # per cent


def price(cents):
    """In cents."""
    return cents


class Cart:
    # Nothing yet.
    def total(self):
        return 0

    def clear(self):
        pass
'''


@pytest.mark.parametrize(
    ("given", "old", "new"),
    [
        ("def price(cents):\n    return 2\n\nprint(price(1))\n", "return cents", "return 2"),
        (
            "import os\nimport re\nRATE = 2\n",
            "import os\n\nRATE = 1  # per cent",
            "import os\nimport re\n\nRATE = 2",
        ),
        ("def total(self):\n    return 1\n", "return 0", "return 1"),
        ("    def total(self):\n        return 1\n", "return 0", "return 1"),
        (
            "class Cart:\n    def add(self):\n        return 1\n",
            "pass\n",
            "pass\n\n    def add(self):\n        return 1\n",
        ),
        ("def tax():\n    return 1\n", "pass\n", "pass\n\n\ndef tax():\n    return 1\n"),
    ],
)
def test_what_is_given_takes_its_place_and_all_else_stays(given, old, new):
    assert merge_python(MODULE, given) == MODULE.replace(old, new)


def test_code_that_does_not_parse_changes_nothing():
    with pytest.raises(ToolError, match="SyntaxError"):
        merge_python(MODULE, "def price(:\n")


def test_a_property_keeps_its_getter_apart_from_its_setter():
    def box(getter, setter):
        parts = (
            f"@property\n    def size(self):\n        {getter}",
            f"@size.setter\n    def size(self, n):\n        {setter}",
        )
        return "class Box:\n" + "".join(f"    {part}\n" for part in parts)

    rest = "    def other(self):\n        pass\n"
    assert (
        merge_python(box("return 1", "pass") + rest, box("return 2", "self.n = n"))
        == box("return 2", "self.n = n") + rest
    )


@pytest.mark.parametrize(
    ("given", "after"),
    [
        ("from a import z\n", "from a import x, y, z\ndef f(n):\n    return x(n)\n"),
        ("from a import z\ndef f(n):\n    return z(n)\n", "from a import z\ndef f(n):\n    return z(n)\n"),
        ("def g(n):\n    return x(n)\n", "from a import x, y\ndef g(n):\n    return x(n)\n"),
    ],
    ids=["only an import", "another import", "another name"],
)
def test_imports_and_names_can_change(given, after):
    assert merge_python("from a import x, y\ndef f(n):\n    return x(n)\n", given) == after


def test_a_script_is_no_set_of_definitions():
    assert merge_python("x = 1\nprint(x)\n", "x = 2\nprint(x)\n") is None


@pytest.mark.parametrize("seed", range(3))
def test_no_definition_or_comment_is_lost(seed):
    chance = random.Random(seed)
    for _ in range(100):
        old, new = (draw("abcdefg", k=chance.randint(1, 5)) for draw in (chance.sample, chance.choices))
        before = "".join(f"# on {name}\ndef {name}():\n    return 'old'\n" for name in old)
        merged = merge_python(before, "".join(f"def {name}():\n    return 'new'\n" for name in new))
        exec(merged, names := {})
        assert {name: names[name]() for name in {*old, *new}} == dict.fromkeys(old, "old") | dict.fromkeys(
            new, "new"
        )
        assert all(f"# on {name}\ndef {name}(" in merged for name in old)


def test_cells_that_are_named_take_each_others_places():
    a, b, c, d, new = (Cell(name, "code", name) for name in "abcdn")
    assert merge_cells([a, b, c, d], [c, new, a]) == [c, b, new, a, d]


def test_a_cell_that_is_repeated_under_another_name_is_not_added_again():
    a, b = Cell("a", "code", "x = 1"), Cell("b", "code", "y = x")
    assert merge_cells([a, b], [Cell("mine", "code", "x = 1\n"), b]) == [a, b]
