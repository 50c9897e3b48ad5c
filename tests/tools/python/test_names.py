import pytest

from codegem_jupyter.tools.python.names import names_needed, parse


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("df = df.dropna()", {"df"}),
        ("df = load()\ndf.head()", {"load"}),
        ("import numpy as np, os.path\nnp, os", set()),
        ("if ready: df = 1\ndf", {"ready", "df"}),
        ("total += 1\ndel old", {"total", "old"}),
        ("def f(df): return df + rate\nf(1)", {"rate"}),
        ("[row for row in rows]", {"rows"}),
        ("for row in rows: row.show()", {"rows"}),
        ("for row in rows: pass\nrow", {"rows", "row"}),
        ("with lock as held:\n    df = held.read()\n    df.show()\ndf", {"lock"}),
        ("try:\n    df = load()\n    df.show()\nexcept Error as e:\n    e, df", {"load", "Error", "df"}),
        ("f'{name}' + 'other'", {"name"}),
        ("df.query('a > @least')", {"df", "least"}),
        ("eval('df')", {"eval", "df"}),
    ],
)
def test_only_names_that_may_come_from_the_kernel_are_needed(code, needed):
    assert set(names_needed(parse(code))) == needed
