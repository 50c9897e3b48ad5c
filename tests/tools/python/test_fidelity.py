"""In a real kernel, `python` gives the kernel's own result, or names what it could not carry."""

import pytest
from support.script import call

CFG = "RATE = 0.2\ndef load():\n    global RATE\n    RATE = 0.7\ndef tax(price):\n    return price * RATE\n"
CASES = {
    "import cfg; cfg.RATE = 0.5": "cfg.tax(100)",
    "cfg.load()": "__import__('cfg').tax(100) + cfg.RATE",
    "from cfg import tax": "tax(100)",
    "cfg.tax = lambda price: -price": "cfg.tax(100)",
    "import numpy as np, random; np.random.seed(3); random.seed(4)": "np.random.rand(), random.random()",
    "import pandas as pd; pd.set_option('display.width', 20)": "pd.get_option('display.width')",
    "pd.options.display.max_rows = 7": "pd.options.display.max_rows",
    "import decimal; decimal.getcontext().prec = 3": "decimal.Decimal(1) / 3",
    "import mimetypes; mimetypes.suffix_map['.q'] = '.txt'": "mimetypes.suffix_map['.q']",
    "part_a, part_b = 2, 3": "sum(value for name, value in list(globals().items()) if name[:5] == 'part_')",
}


@pytest.fixture
def kernel(start_kernel, fake_openai):
    return start_kernel(**fake_openai.settings)


@pytest.fixture
def python(kernel, fake_openai):
    def run(*codes):
        fake_openai.play(*(call("python", code=it) if isinstance(it, str) else it for it in codes), "Done")
        kernel.run("%%codegem --out turn\nGo")
        return fake_openai.requests[-1]["messages"][-1]["content"]

    return run


def test_state_on_modules_and_libraries_is_carried(project, kernel, python):
    (project / "cfg.py").write_text(CFG)
    for cell, expression in CASES.items():
        kernel.run(cell)
        assert python(expression).splitlines()[0] == kernel.value(expression), cell
    assert python(call("edit", path="cfg.py", old="0.2", new="0.9"), "cfg.tax(100)") == "90.0"

    kernel.run("import csv; csv.register_dialect('bars', delimiter='|')")
    assert "Not copied from the kernel: the effect of `csv.register_dialect(" in python("csv.list_dialects()")


def test_a_copy_cleans_up_nothing_that_the_kernel_holds(project, kernel, python):
    (project / "log.txt").write_text("first\nsecond\n")
    kernel.run(
        "import os, tempfile\n"
        "class Lock:\n    def __del__(self, remove=os.remove): remove('held')\n"
        "open('held', 'w').close()\n"
        "locks, t, log = [Lock()], tempfile.NamedTemporaryFile('w+', dir='.'), open('log.txt')"
    )
    said = python("print(len(locks)); lambda: (t, log)")
    assert (said[0], "log (an open file" in said, "t (the kernel's own" in said) == ("1", True, True)
    assert (
        kernel.value("os.path.exists('held'), os.path.exists(t.name), log.readline()")
        == r"(True, True, 'first\n')"
    )
