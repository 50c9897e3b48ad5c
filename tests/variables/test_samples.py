from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

from codegem_jupyter.variables import sample

SECRET = "dummy-7431\\abcdef"


def mask(text):
    return text.replace(SECRET, "[secret]").replace(repr(SECRET)[1:-1], "[secret]")


@dataclass
class Config:
    token: str


class Plain:
    def __init__(self):
        self.depth = 3


class Broken:
    def __repr__(self):
        raise KeyError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.DataFrame({"n": [*range(999), None]}), "(1000, 1)\n'n' float64, 1 missing"),
        (pd.DataFrame({"cost ": ["$1,200", "$35"] * 50}), "numbers held as text: '$1,200', '$35'"),
        (pd.Series([5], [("a", 1)], name="n"), "a, 1 | 5"),
        (pd.DataFrame(), "[0 rows x 0 columns]"),
        (pl.DataFrame({"tags": [["a", "b"]]}), "0 | ['a', 'b']"),
        (np.arange(10**6), "999999]"),
        ({"z": list(range(10**5)), "a": None}, "18, 19, ...], 'a': None}"),
        (mask, "def mask(text):\n    return"),
        (Plain(), "Plain({'depth': 3})"),
        (Broken(), "raised KeyError"),
    ],
    ids=range(10),
)
def test_a_sample_shows_the_contents(value, expected):
    assert expected in sample(value, 2000, mask)


@pytest.mark.parametrize(
    "holder",
    [
        str,
        str.encode,
        Config,
        lambda text: text * 2000,
        lambda text: {text: [text]},
        lambda text: np.array([text]),
        lambda text: pd.DataFrame({text: [text]}, index=[text]),
        lambda text: pl.Series([[text]]),
    ],
)
def test_no_cut_leaves_a_part_of_a_secret(holder):
    for padding in range(0, 120, 7):
        for limit in (60, 150, 1000):
            text = sample(holder("x" * padding + SECRET), limit, mask)
            assert len(text) <= limit
            assert "dum" not in text


def test_lazy_frames_give_their_schema_without_computing():
    import polars

    def fail(_):
        raise AssertionError

    lazy = polars.LazyFrame({"units": [1]}).map_batches(fail)
    assert sample(lazy, 200, str) == "polars.LazyFrame (lazy, not computed): 'units' Int64"


def test_a_class_names_its_bases():
    child = type("Child", (KeyError,), {"__module__": "__main__"})
    assert sample(child, 200, str).startswith("type Child(KeyError)\nclass Child(KeyError):")
