import asyncio
import base64
import os
import py_compile
import sys
import threading
import zipfile
import zlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from support.children import is_alive, pids_in, until

from codegem_jupyter.errors import ToolError
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.python import interpreters
from codegem_jupyter.tools.python.copying import cache, copies
from codegem_jupyter.tools.python.tool import Python
from codegem_jupyter.workspace.context import TurnContext

SECRET = "dummy-7431-abcdef"


@pytest.fixture
def kernel():
    return {"__name__": "__main__"}


@pytest.fixture
def context(project, kernel, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", SECRET)
    return TurnContext(
        project, project, Settings(mode="auto"), SimpleNamespace(variables=lambda: kernel, history=list)
    )


@pytest.fixture
async def python(context):
    tool = Python(context)
    yield tool
    await tool.aclose()


def spares():
    children = psutil.Process().children()
    return [child.pid for child in children if is_alive(child.pid) and "python.child" in str(child.cmdline())]


async def warm_spare(python, kernel):
    """The id of a spare that has imported NumPy."""
    kernel["array"] = np.zeros(1)
    python.begin_turn(python.context)
    (pid,) = await until(spares)
    await until(lambda: psutil.Process(pid).memory_info().rss > 25e6)
    return pid


async def test_prints_and_the_last_expression_come_back(python):
    outcome = await python.run("import asyncio\nprint('first')\nawait asyncio.sleep(0, 6 * 7)")
    assert (outcome.text, outcome.displays, outcome.failed) == ("first\n42", ({"text": "42"},), False)
    assert (await python.run("6 * 7;")).text == "(no output)"


async def test_the_process_ends_as_a_script_does(python, project):
    outcome = await python.run(
        "import sys\nfile = open('unclosed.txt', 'w')\nfile.write('kept')\nsys.exit(4)"
    )
    assert (outcome.text, outcome.failed) == ("(no output)\n[Exit code 4.]", True)
    assert (project / "unclosed.txt").read_text() == "kept"
    assert "EOFError" in (await python.run("input()")).text


@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.file = open('out', 'w'); sys.file.write('kept')",
        "import atexit; atexit.register(lambda: open('out', 'w').write('kept'))",
        "import threading; threading.Timer(0.05, lambda: open('out', 'w').write('kept')).start()",
    ],
)
async def test_work_that_is_left_for_the_exit_is_done(python, project, code):
    assert not (await python.run(code)).failed
    assert (project / "out").read_text() == "kept"


async def test_an_archive_that_was_left_open_is_completed(python, project):
    code = "import zipfile\ndef unused(): pass\narchive = zipfile.ZipFile('out', 'w')\n"
    assert (await python.run(code + "archive.writestr('name', 'kept')")).text == "(no output)"
    assert zipfile.Path(project / "out", "name").read_text() == "kept"


async def test_arrays_of_every_layout_arrive_unchanged(python, kernel):
    grid = np.arange(12).reshape(3, 4)
    dates = grid.astype("M8[D]")
    kernel["arrays"] = [
        grid.T,
        grid[::2, 1:],
        dates,
        dates.T[::2],
        grid.astype(object)[::2],
        np.zeros(0),
        np.array(1),
    ]
    assert (await python.run("arrays")).text == repr(kernel["arrays"])


async def test_variables_are_copies_and_nothing_flows_back(python, kernel):
    shared = [1]
    kernel.update(big=np.arange(1e6), first=shared, second=shared, unused=1)
    outcome = await python.run("big *= 2\nfirst.append(2)\nextra = 1\nint(big[-1]), second")
    assert outcome.text == "(1999998, [1, 2])"
    assert (kernel["big"][-1], shared) == (999_999, [1])


async def test_a_cells_function_shares_its_globals_with_the_code(python, kernel):
    exec(
        "import functools, xml.dom.minidom\nrate = 2\n@functools.cache\ndef taxed(x): return x * rate", kernel
    )
    outcome = await python.run("a = taxed(1)\nrate = 3\na, taxed(2), xml.dom.minidom.Node.TEXT_NODE")
    assert outcome.text == "(2, 6, 3)"


async def test_what_cannot_be_copied_is_named_and_the_rest_arrives(python, kernel, monkeypatch):
    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    monkeypatch.setattr(copies, "spare_memory", lambda: 10**7)
    shared = ["kept"]
    kernel.update(
        connection=[shared, threading.Lock()],
        broken=[shared, Unloadable()],
        huge=np.broadcast_to(0.0, (10**6, 10**6)),
        texts=[str(number) * 1000 for number in range(10_000)],
        fine=shared,
    )
    outcome = await python.run(
        "if not fine: connection, broken, huge, texts\nlambda: (connection, broken, huge, texts)\nfine"
    )
    assert outcome.text.startswith("['kept']")
    for expected in (
        "connection (cannot pickle",
        "broken (ValueError",
        "huge (a copy would not fit",
        "texts (a copy",
    ):
        assert expected in outcome.text


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CONTAINER_MEMORY", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 500\nshmem 100\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert cache.spare_memory() == 450
    (tmp_path / "memory.max").write_text("max\n")
    assert cache.spare_memory() > 10**6


async def test_without_share_values_nothing_is_copied(python, context, kernel, project):
    python.begin_turn(replace(context, settings=Settings().updated({"share_values": False})))
    kernel["salary"] = 123456
    outcome = await python.run("salary")
    assert "123456" not in outcome.text
    assert "salary (the user has turned share_values off)" in outcome.text


async def test_copying_does_not_block_cancellation(python, kernel):
    started, release = threading.Event(), threading.Event()

    class Slow:
        def __reduce__(self):
            started.set()
            release.wait()
            return int, ()

    kernel["slow"] = Slow()
    call = asyncio.create_task(python.run("slow"))
    await until(started.is_set)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    release.set()


async def test_cancelling_ends_the_code_and_its_children(python, project):
    code = "import os, subprocess\nchild = subprocess.Popen(['sleep', '300'])\n"
    code += "print(os.getpid(), child.pid, file=open('pids', 'w'), flush=True)\nchild.wait()"
    call = asyncio.create_task(python.run(code))
    pids = await pids_in(project / "pids", 1)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert not any(map(is_alive, pids))


async def test_a_timeout_keeps_what_was_shown(python, kernel):
    await warm_spare(python, kernel)
    outcome = await python.run("import time\ndisplay('begun')\ntime.sleep(300)", timeout=2)
    assert outcome.text.startswith("'begun'\n[Timed out after 2 s")
    assert outcome.displays == ({"text": "'begun'"},)


async def test_a_traceback_points_at_the_code_and_the_project(python, project):
    (project / "loader.py").write_text("import json\ndef load():\n    return json.loads('{')\n")
    outcome = await python.run("import loader\nloader.load()")
    assert outcome.failed
    assert outcome.text.splitlines()[1:5] == [
        '  File "<code>", line 2, in <module>',
        "    loader.load()",
        f'  File "{project / "loader.py"}", line 3, in load',
        "    return json.loads('{')",
    ]
    assert "JSONDecodeError" in outcome.text.splitlines()[5]
    assert len((await python.run("def f(): f()\nf()")).text.splitlines()) < 25


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", "empty"),
        ("x = (", "line 1"),
        ("return", "outside function"),
        ("!ls", "bash tool"),
        ("\0", "null"),
    ],
)
async def test_code_that_cannot_run_gets_a_clear_error(python, code, cause):
    with pytest.raises(ToolError, match=cause):
        await python.run(code)


async def test_tables_are_shown_in_place_and_masked_before_they_are_cut(python, kernel):
    import polars as pl

    kernel.update(
        df=pd.DataFrame({"note": ["x" * 90 + SECRET] * 100}), pf=pl.DataFrame({"n": [0.1 + 0.2]}), limit=0
    )
    outcome = await python.run("display(df.query('index >= @limit'))\nprint('between')\npf")
    first, second = (display["table"] for display in outcome.displays)
    assert (first["shape"], first["index"][-1], len(first["rows"])) == ([100, 1], "99", 21)
    assert second == {"columns": ["n"], "index": ["0"], "rows": [["0.3"]], "shape": [1, 1]}
    assert outcome.text.endswith("[100 rows x 1 columns]\nbetween\n | n\n0 | 0.3\n[1 rows x 1 columns]")
    assert "dummy" not in repr(outcome)


async def test_each_figure_is_shown_once_and_is_no_text(python):
    outcome = await python.run(
        "import matplotlib.pyplot as plt\n"
        "plt.plot([1]); plt.show()\n"
        "figure, axes = plt.subplots(figsize=(200, 2)); display(figure)\n"
        "plt.figure(); plt.plot([3])"
    )
    pictures = [base64.b64decode(image.data) for image in outcome.images]
    assert len(set(pictures)) == len(pictures) == 3
    assert all(png.startswith(b"\x89PNG") and int.from_bytes(png[16:20]) <= 1700 for png in pictures)
    assert outcome.text.splitlines()[-3:] == [f"[Figure {n} is shown to the user]" for n in (1, 2, 3)]


async def test_a_spare_is_used_once_and_has_its_own_seeds(python, kernel, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)  # Dask leaves it set
    results = []
    for _ in range(2):
        pid = await warm_spare(python, kernel)
        outcome = await python.run(
            "import os, random, numpy\nos.getpid(), random.random(), numpy.random.rand(), hash('a')"
        )
        results.append(eval(outcome.text))
        assert results[-1][0] == pid
    assert all(first != second for first, second in zip(*results, strict=True))


async def test_a_spare_sees_the_project_as_it_is_at_the_call(python, kernel, project):
    module = project / "rates.py"
    module.write_text("RATE = 1")
    os.utime(module, (1e9, 1e9))
    py_compile.compile(module)
    pid = await warm_spare(python, kernel)
    module.write_text("RATE = 2")
    os.utime(module, (1e9, 1e9))
    (project / "json.py").write_text("MINE = True")
    outcome = await python.run("import os, rates, json\nos.getpid(), rates.RATE, json.MINE")
    assert outcome.text == f"({pid}, 2, True)"


async def test_a_spare_is_passed_over_once_its_conditions_have_changed(python, kernel, tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(packages)])
    pid = await warm_spare(python, kernel)
    with monkeypatch.context() as patch:
        patch.setenv("REGION", "north")
        outcome = await python.run("import os\nos.getenv('REGION'), os.getenv('GEMINI_API_KEY')")
    assert outcome.text == "('north', None)"
    outcome = await python.run("import os, sys\nos.environ['OMP_NUM_THREADS'] = '1'\n'numpy' in sys.modules")
    assert outcome.text == "False"
    (packages / "newly_installed.py").touch()
    assert (await python.run(f"import os, newly_installed\nos.getpid() == {pid}")).text == "False"


async def test_a_spare_is_kept_only_while_it_is_likely_to_be_used(python, kernel, monkeypatch):
    monkeypatch.setattr(interpreters, "DELAY", 0)
    monkeypatch.setattr(interpreters, "IDLE", 0.3)
    python.begin_turn(python.context)
    await asyncio.sleep(0.05)
    assert not spares()
    kernel["array"] = np.zeros(1)
    python.begin_turn(python.context)
    await until(spares)
    await until(lambda: not spares())
    python.begin_turn(python.context)
    await asyncio.sleep(0.05)
    assert not spares()


CELLS = """
import dataclasses, enum, numpy as np
from IPython.display import display

class Size(enum.Enum):
    SMALL = 1

@dataclasses.dataclass
class Order:
    size: Size
    prices: np.ndarray

    def total(self):
        return round(self.prices.sum() * (1 + tax) / parts)

tax, parts, order = 0.5, 0, Order(Size.SMALL, np.array([4, 6]))
"""
CALL = """
import pathlib
from codegem_jupyter.jupyter.shell.namespace import KernelNamespace
from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.python.tool import Python, TurnContext

tool = Python(TurnContext(pathlib.Path.cwd(), pathlib.Path.cwd(), Settings(), KernelNamespace(get_ipython())))
print((await tool.run("isinstance(order, Order) and order.size is Size.SMALL and order.total()")).text)
print((await tool.run("parts = 1; display(order.total())")).displays)
await tool.aclose()
"""


async def test_what_a_real_kernels_cells_define_is_copied(project):
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    notebook = new_notebook(cells=[new_code_cell(CELLS), new_code_cell(CALL)])
    await NotebookClient(notebook).async_execute()
    printed = "".join(output.text for output in notebook.cells[1].outputs)
    assert "    return round(self.prices.sum() * (1 + tax) / parts)\nOverflowError" in printed
    assert printed.endswith("\n({'text': '15'},)\n")


async def test_large_arrays_arrive_to_the_byte(python, kernel):
    data = np.random.default_rng(0).integers(0, 255, 9_000_001, "u1")
    kernel["arrays"] = [data[1:], data[::2], np.frombuffer(data.tobytes(), "u1")]
    result = await python.run("import zlib; [zlib.crc32(each.tobytes()) for each in arrays]")
    assert result.text == repr([zlib.crc32(each.tobytes()) for each in kernel["arrays"]])
