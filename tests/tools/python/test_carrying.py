"""The calls of a turn behave as cells that run in order."""

import sys
import zlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from codegem_jupyter.settings import Settings
from codegem_jupyter.tools.python.copying import cache
from codegem_jupyter.tools.python.tool import Python
from codegem_jupyter.workspace.context import TurnContext


@pytest.fixture
async def python(project):
    kernel = {"rows": [1, 2, 30], "big": np.zeros(3_000_000)}
    namespace = SimpleNamespace(variables=lambda: kernel, history=list)
    tool = Python(TurnContext(project, project, Settings(), namespace, id="first"))
    yield tool
    await tool.aclose()


async def last(python, *codes):
    return [(await python.run(code)).text for code in codes][-1]


@pytest.mark.parametrize(
    "cells",
    [
        ["rows = [n for n in rows if n > 1]", "rows.append(4)", "sum(rows)"],
        ["import math as m\na = b = []", "a.append(m.pi)", "b"],
        ["rate = 2\ndef taxed(n): return n * rate", "rate = 3", "taxed(1)"],
        ["class Shop:\n    size = 1\nshop = Shop()", "shop.size += 1", "isinstance(shop, Shop), shop.size"],
        ["big[0] = 1", "view = big[1:]\nview += 2", "float(big[:2].sum())"],
        ["file, kept = open('a', 'w'), 5", "del rows", "kept, 'rows' in globals()"],
    ],
)
async def test_calls_give_what_cells_would(python, cells):
    kernel = {name: value.copy() for name, value in python.context.variables.items()}
    for cell in cells[:-1]:
        exec(cell, kernel)
    assert await last(python, *cells) == repr(eval(cells[-1], kernel))


async def test_a_failed_call_leaves_nothing_and_a_later_turn_gets_the_kernels_own(python):
    assert await last(python, "rows, more = [], 1", "more = 2; 1 / 0", "rows, more") == "([], 1)"
    python.begin_turn(replace(python.context, id="second"))
    assert await last(python, "rows, more") == "([1, 2, 30], 1)"


async def test_a_large_value_that_was_only_read_is_not_saved(python):
    await python.run("total = big.sum()")
    assert [each.names for each in python.context.bindings] == [("total",)]


MAPPED = "print(min(it.split()[4] for it in open('/proc/self/maps') if 'memfd:codegem' in it))"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares copies")
async def test_a_large_value_is_copied_again_only_once_it_has_changed(python):
    first = await last(python, f"big.sum(); {MAPPED}")
    assert first.isdigit()
    assert (await python.run("big[:] = 7; 1 / 0")).failed
    assert await last(python, f"assert not big.any(); {MAPPED}") == first
    python.context.variables["big"][-1] = 5  # as a thread of the user's might
    assert await last(python, f"assert big.sum() == 5; {MAPPED}") not in ("", first)
    carried = await last(python, "twice = big * 2", f"assert twice.sum() == 10; {MAPPED}")
    assert carried.isdigit()
    assert await last(python, f"assert twice.flags.writeable; {MAPPED}") == carried


async def test_arrays_of_odd_sizes_arrive_whole_across_the_files(python):
    random = np.random.default_rng(0)
    parts = [random.integers(255, size=size, dtype="u1") for size in (5_000_001, 3, 0, 17_000_013)]
    python.context.variables["parts"] = parts
    digest = "import zlib; zlib.crc32(b''.join({}))"
    expected = str(zlib.crc32(b"".join(parts)))
    assert await last(python, f"again = parts; {digest.format('parts')}") == expected
    assert await last(python, digest.format("again")) == expected


async def test_short_of_memory_a_large_value_is_streamed(python, monkeypatch):
    monkeypatch.setattr(cache, "spare_memory", lambda: 0)
    assert await last(python, "more = big + 1", "float(more.sum() + big.sum())") == "3000000.0"
