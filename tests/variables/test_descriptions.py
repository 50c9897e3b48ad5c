import subprocess
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.needs import need_module

from codegem_jupyter.variables import describe


def connect(host, password="hidden", *more, port: "hidden" = 4711, **options): ...  # noqa: F821


@pytest.mark.parametrize(
    ("value", "line"),
    [
        (4711, "int"),
        ("hidden", "str of length 6"),
        ([1, "a", 2], "list of length 3, holding int, str"),
        (defaultdict(list, hidden=[]), "collections.defaultdict of length 1, holding list"),
        (np, "module numpy"),
        (KeyError, "type KeyError(LookupError)"),
        (connect, "function(host, password=..., *more, port=..., **options)"),
        (np.zeros((2, 3), "f4"), "numpy.ndarray (2, 3) float32"),
        (pd.Series([1.5], name="price"), "pandas.Series (1,) float64"),
        (
            pd.DataFrame({"day": [1], "unit price": [1.5], 7: pd.Categorical(["hidden"])}).set_index("day"),
            "pandas.DataFrame (1, 2) indexed by day: 'unit price' float64, 7 category",
        ),
        (
            pl.DataFrame({"n": [1], "size": pl.Series(["hidden"], dtype=pl.Enum(["hidden"]))}),
            "polars.DataFrame (1, 2): n Int64, size Enum",
        ),
        (pl.Series([["hidden"]]), "polars.Series (1,) List"),
        (pl.scan_csv("absent.csv"), "polars.LazyFrame"),
        (object.__new__(pd.DataFrame), "pandas.DataFrame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_description_gives_the_shape_and_no_value(value, line):
    assert describe(value) == line


def test_a_tensor():
    need_module("torch", "semantic")
    import torch

    tensor = torch.nn.Parameter(torch.ones(2, 3, dtype=torch.bfloat16))
    assert describe(tensor) == "torch.Parameter (2, 3) torch.bfloat16 on cpu"


@pytest.mark.parametrize(
    "make",
    [
        lambda subclass: subclass(object)(),
        lambda subclass: subclass(object),
        lambda subclass: subclass(list)([1]),
        lambda subclass: subclass(dict)(a=1),
        lambda subclass: [subclass(object)()],
        lambda subclass: np.zeros(2).view(subclass(np.ndarray)),
        lambda subclass: subclass(pd.DataFrame)({"a": [1]}),
        lambda subclass: subclass(pl.DataFrame)({"a": [1]}),
        lambda subclass: pd.DataFrame([[1]], columns=[subclass(object)()]),
    ],
)
def test_none_of_the_users_code_runs(make):
    calls = []

    def subclass(base):
        def spy(name):
            return lambda *arguments: calls.append(name) or getattr(base, name)(*arguments)

        methods = {
            name: spy(name) for name in ("__repr__", "__str__", "__len__", "__iter__") if hasattr(base, name)
        }
        shape = property(lambda self: calls.append("shape") or base.shape.__get__(self))
        kind = property(lambda self: calls.append("__class__") or type(self))
        members = methods | {"__class__": kind} | ({"shape": shape} if hasattr(base, "shape") else {})
        return type("Watched", (base,), members)

    value = make(subclass)
    calls.clear()
    line = describe(value)
    assert calls == []
    assert "Watched" in line


def test_a_wide_frame_gets_one_bounded_line():
    line = describe(pd.DataFrame(np.zeros((1, 100_000))).add_prefix("a\nlong column name "))
    assert len(line) <= 600
    assert "\n" not in line
    assert line.endswith(f"and {100_000 - line.count('float64'):,} more")


def test_no_library_is_imported():
    program = (
        "import sys, codegem_jupyter.tools.bash, codegem_jupyter.tools.python.tool\n"
        "from codegem_jupyter.variables import *\n"
        "describe([1]), sample([1], 99, str)\n"
        "print({'numpy', 'pandas', 'polars', 'torch', 'psutil', 'cloudpickle'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
