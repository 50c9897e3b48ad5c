import datetime
import os
import random
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

from codegem_jupyter.variables import fingerprint

CELL = """
import collections, dataclasses, datetime, enum, functools, pathlib, re
import numpy as np, pandas as pd, polars as pl

WORDS = {"north", "south", "east", "west"}

class Size(enum.Enum):
    SMALL = 1

@dataclasses.dataclass
class Order:
    size: Size
    tags: set = dataclasses.field(default_factory=set)

    @property
    def is_small(self):
        return self.size is Size.SMALL

@functools.cache
def rank(word, depth=1):
    return word in {"up", "down", "left"} or word in WORDS or rank(word[1:])

Point = collections.namedtuple("Point", "x y")
words = sorted(WORDS)
cycle = [1]
cycle.append(cycle)
frame = pd.DataFrame({"text": [*words[:3], None], "kind": pd.Categorical(words)})
frame["mixed"] = [1, "a", None, WORDS]
frame["when"] = pd.date_range("2024", periods=4, tz="UTC")
frame["count"] = pd.array([1, None, 2, 3])
pl.Series(list(WORDS), dtype=pl.Categorical)
values = [
    WORDS, Order, Order(Size.SMALL, WORDS), rank, Point(1, 2), cycle, np, np.log, len, re.compile("a"),
    frame, frame.set_index(["text", "kind"]), frame["text"], np.array(words), np.float32(1),
    pl.DataFrame({"text": words, "kind": pl.Series(words, dtype=pl.Categorical), "list": [[1]] * 4}),
    pathlib.Path("a"), datetime.date(2024, 1, 1), collections.Counter(words), np.random.default_rng(1),
]
from codegem_jupyter.variables import fingerprint
print(*map(fingerprint, values))
"""


def defined(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["f"]


def test_equal_contents_are_equal_in_another_process(tmp_path):
    results = []
    for seed in (1, 2):
        (cell := tmp_path / f"{seed}.py").write_text("\n" * seed + CELL)
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        results.append(subprocess.check_output([sys.executable, cell], env=environment, text=True).split())
    assert results[0] == results[1]
    assert "None" not in results[0]
    assert len(set(results[0])) == len(results[0])


def test_values_that_differ_at_all_are_told_apart():
    values = [
        *(1, 1.0, True, "1", b"1", None, [1], (1,), {1}, [[1]], ["ab", "c"], ["a", "bc"], {1: 2}, {2: 1}),
        *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, "i8"), np.zeros(()), np.zeros(0), np.zeros(4, "M8[s]")),
        *([{"day": datetime.date(2024, 1, day), "tags": ["a"]}] for day in (1, 2)),
        *(pd.DataFrame(np.eye(1, 2500, place)) for place in (0, 2499)),
        *(np.ma.array([1, 2], mask=mask) for mask in ([0, 1], [1, 0])),
        *(pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}), pd.DataFrame({"a": [1]}, index=[5])),
        *(pd.Series([item], dtype=object) for item in (1, "1", None, "None")),
        *(pd.Series([2**60 + step, None], dtype="Int64") for step in (0, 1)),
        *(pl.Series(items) for items in ([0, None], [None, 0], [0, 0], [0.0], [-0.0])),
        *map(defined, ["f = lambda: 1", "f = lambda: 2", "f = lambda x=1: x", "f = lambda x=2: x"]),
        *(defined(f"rate = {rate}\ng = lambda: rate\nf = lambda: g()") for rate in (1, 2)),
        *(defined(f"f = (lambda x: lambda: x)({x})") for x in (1, 2)),
        *(defined(f"import functools\nf = functools.cache(lambda: {x})") for x in (1, 2)),
        *(defined(f"class C:\n  def m(self): return {x}\nf = C()") for x in (1, 2)),
    ]
    prints = [fingerprint(value) for value in values]
    assert None not in prints
    assert len(set(prints)) == len(values)


@pytest.mark.parametrize("seed", range(3))
def test_one_changed_element_of_a_large_value_is_noticed(seed):
    rng = random.Random(seed)
    array = np.zeros((1100, 1000), order="F")
    frame = pd.DataFrame({"text": ["a"] * 150_000})
    before = fingerprint(array), fingerprint(frame)
    assert fingerprint(np.ascontiguousarray(array)) == before[0]
    array[rng.randrange(1100), rng.randrange(1000)] = 1e-300
    frame.iloc[rng.randrange(150_000), 0] = "b"
    assert fingerprint(array) != before[0]
    assert fingerprint(frame) != before[1]


def test_a_function_changes_with_its_project_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "fingerprinted.py").write_text("def f(): return 1")
    function = __import__("fingerprinted").f
    before = fingerprint(function)
    (tmp_path / "fingerprinted.py").write_text("def f(): return 2")
    assert fingerprint(function) not in {before, None}
    del sys.modules["fingerprinted"]


@pytest.mark.parametrize(
    "value", [threading.Lock(), (n for n in [1]), [pl.scan_csv("absent.csv")], sys.__stdin__], ids=range(4)
)
def test_what_cannot_be_told_has_none(value):
    assert fingerprint(value) is None
