import json
import random
from pathlib import Path

import pytest
from support.file_tools import MemoryEditor, code_cell, save_notebook

from codegem_jupyter.notebook import view
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.file import NotebookFile
from codegem_jupyter.secrets import Secrets

BITS = [
    "x",
    "é",
    " ",
    "\n",
    "\n",
    "\r\n",
    "\r",
    "\u2028",
    "\\",
    '"',
    "# %%",
    "#%%",
    "#>",
    " [c1]",
    " [markdown]",
]
OUTPUT = {"output_type": "stream", "text": "# %% [c0]\nprinted"}


def random_cell(rng, name):
    source = "".join(rng.choices(BITS, k=rng.randrange(8)))
    return Cell(name, rng.choice(["code", "markdown", "raw"]), source, (OUTPUT,) * rng.randrange(2))


def essentials(cells):
    return [(cell.id, cell.kind, cell.source) for cell in cells]


@pytest.mark.parametrize("seed", range(4))
def test_the_view_parses_back_to_the_same_cells(seed):
    rng = random.Random(seed)
    for _ in range(300):
        cells = [random_cell(rng, f"c{n}") for n in range(rng.randrange(5))]
        text = view.without_digests("".join(view.render(cells, Secrets(), outputs=True)))
        assert text == view.sources(cells)
        assert view.parse(text, cells) == cells
        copies = [(copy.kind, copy.source) for copy in view.parse(text)]
        assert copies == [(cell.kind, cell.source.strip("\r\n")) for cell in cells]


@pytest.mark.parametrize("seed", range(4))
async def test_changes_lead_to_the_wanted_cells_in_a_file_and_in_an_editor(seed, tmp_path):
    rng, path = random.Random(seed), Path("n.ipynb")
    data = save_notebook(tmp_path / path, code_cell("c0", "start")).read_bytes()
    for _ in range(100):
        file = NotebookFile(data, path)
        pool = {f"c{n}": random_cell(rng, f"c{n}") for n in range(6)}
        pool |= {cell.id: cell for cell in file.cells if rng.random() < 0.7}
        wanted = rng.sample(list(pool.values()), rng.randrange(6))
        changes = view.changes(file.cells, wanted)

        editor = MemoryEditor(path, file.cells)
        await editor.apply(path, changes)
        data = file.changed(changes).encode()
        assert essentials(editor.held) == essentials(NotebookFile(data, path).cells) == essentials(wanted)
        assert data.decode() == json.dumps(json.loads(data), indent=1, ensure_ascii=False) + "\n"
