import json
import re
import shutil

import nbformat
import pytest
from support.file_tools import MemoryEditor, code_cell, markdown_cell, printed, save_notebook, saved_sources

from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.file import notebook_cells

PICTURE = {"data": {"image/png": "QUJD" * 50_000, "text/plain": "<Figure>"}, "metadata": {}}
PICTURE |= {"output_type": "display_data"}
FAILURE = {"ename": "KeyError", "evalue": "'x'", "output_type": "error", "traceback": ["long"]}


@pytest.fixture
def notebook(project):
    return save_notebook(
        project / "n.ipynb",
        markdown_cell("top", "# Title"),
        code_cell("one", "a = 1\nb = 2", printed("a = 1\n"), count=4),
        code_cell("two", "plot()", PICTURE, FAILURE, count=2),
    )


def stored_cells(path):
    nbformat.validate(notebook := json.loads(path.read_bytes()))
    return notebook["cells"]


async def test_view(file_tools, notebook):
    assert (await file_tools.read("n.ipynb")).text == (
        "# %% [markdown] [top]\n# Title\n"
        "# %% [one]\na = 1\nb = 2\n#> a = 1\n"
        "# %% [two]\nplot()\n#> (out of order: ran as [2], before [4] above)\n"
        "#> [image/png]\n#> KeyError: 'x'\n"
    )
    file_tools.begin_turn(share_values=False)
    text = (await file_tools.read("n.ipynb")).text
    assert text.count("#> (output not shared)") == 2
    assert "KeyError" not in text


async def test_long_outputs_are_digested(file_tools, project):
    log = "".join(f"\x1b[36m{n}%\r" for n in range(100)) + "done\n" + "".join(f"{n}\n" for n in range(999))
    save_notebook(project / "n.ipynb", code_cell("a", "f()", printed(log + "x" * 999)))
    digest = (await file_tools.read("n.ipynb")).text.replace("#> ", "").split("\n")[2:-1]
    assert digest == ["done", "0", "1", "2", "3", "4", "… 993 more lines", "998", "x" * 160 + "…"]


async def test_an_edit_changes_one_cell_and_clears_its_outputs(file_tools, notebook):
    before = stored_cells(notebook)
    outcome = await file_tools.edit("n.ipynb", "a = 1", "a = 5")
    assert stored_cells(notebook) == [before[0], code_cell("one", "a = 5\nb = 2"), before[2]]
    assert " # %% [one]\n-a = 1\n+a = 5\n" in outcome.diff


EDITS = {
    "quoted outputs": (
        "b = 2\n#> a = 1\n# %% [two]",
        "b = 3\n#> a = 1\n# %% [two]",
        ["a = 1\nb = 3", "plot()"],
    ),
    "insert after": ("b = 2", "b = 2\n\n# %%\nnew", ["a = 1\nb = 2", "new", "plot()"]),
    "insert before": ("# %% [two]", "# %% [made-up]\nnew\n\n# %% [two]", ["a = 1\nb = 2", "new", "plot()"]),
    "a titled cell": ("b = 2", "b = 2\n#%% Load\nnew", ["a = 1\nb = 2", "# Load\nnew", "plot()"]),
    "split": ("a = 1\n", "a = 1\n# %%\n", ["a = 1", "b = 2", "plot()"]),
    "delete": ("# %% [one]\na = 1\nb = 2\n", "", ["plot()"]),
    "join": ("# %% [two]\n", "", ["a = 1\nb = 2\nplot()"]),
    "lost line break before a header": ("b = 2\n", "b = 3", ["a = 1\nb = 3", "plot()"]),
    "lost line break after a header": ("\nplot()", "show()", ["a = 1\nb = 2", "show()"]),
    "append without a header": ("", "new\n", ["a = 1\nb = 2", "plot()", "new"]),
    "an escaped header": ("plot()", "plot()\n\\# %% kept", ["a = 1\nb = 2", "plot()\n# %% kept"]),
}


@pytest.mark.parametrize(("old", "new", "expected"), EDITS.values(), ids=EDITS)
async def test_edits_of_the_view(file_tools, notebook, old, new, expected):
    await file_tools.edit("n.ipynb", old, new)
    assert saved_sources(notebook) == ["# Title", *expected]
    assert stored_cells(notebook)[0]["id"] == "top"


async def test_a_moved_cell_keeps_its_outputs_and_a_kind_can_change(file_tools, notebook):
    top, one, two = stored_cells(notebook)
    first, second = "# %% [one]\na = 1\nb = 2\n", "# %% [two]\nplot()\n"
    await file_tools.edit("n.ipynb", first + second, second + first)
    assert stored_cells(notebook) == [top, two, one]
    await file_tools.edit("n.ipynb", "# %% [two]", "# %% [markdown] [two]")
    assert stored_cells(notebook) == [top, markdown_cell("two", "plot()"), one]


async def test_a_cell_that_is_moved_and_changed_keeps_its_attachments(file_tools, project):
    note = markdown_cell("a", "Hi") | {"metadata": {"tags": ["t"]}, "attachments": {"p.png": {}}}
    path = save_notebook(project / "n.ipynb", note, code_cell("b", "b"), code_cell("c", "c"))
    first, rest = "# %% [markdown] [a]\nHi\n", "# %% [b]\nb\n# %% [c]\nc\n"
    await file_tools.edit("n.ipynb", first + rest, rest + first.replace("Hi", "Bye"))
    assert stored_cells(path)[-1] == note | {"source": ["Bye"]}


async def test_headers_and_outputs_are_not_text_to_replace(file_tools, notebook):
    await file_tools.edit("n.ipynb", "o", "0", all=True)
    assert [cell["id"] for cell in stored_cells(notebook)] == ["top", "one", "two"]
    with pytest.raises(ToolError, match="are outputs"):
        await file_tools.edit("n.ipynb", "#> a = 1", "#> a = 2")
    with pytest.raises(ToolError, match=r"cell \[top\], cell \[two\]"):
        await file_tools.edit("n.ipynb", "l", "L")


@pytest.mark.parametrize("minor", [4, 5])
async def test_new_cells_land_in_order_under_the_id_that_is_returned(file_tools, project, minor):
    path = save_notebook(project / "n.ipynb", minor=minor)
    ids = [
        re.findall(r"Added cell (\S+)\.", (await file_tools.edit("n.ipynb", "", name)).text) for name in "ABC"
    ]
    header = f"# %% {ids[1][0]}"
    await file_tools.edit("n.ipynb", header, f"# %% [markdown]\nD\n{header}")
    assert saved_sources(path) == ["A", "D", "B", "C"]
    assert {"id" in cell for cell in stored_cells(path)} == {minor == 5}


async def test_write_creates_a_notebook_and_refuses_an_existing_one(file_tools, project):
    outcome = await file_tools.write("n.ipynb", "# %% [markdown]\n# Hi\n\n# %%\n%time f()\n# %%\ndef f(:\n")
    assert [cell["cell_type"] for cell in stored_cells(project / "n.ipynb")] == ["markdown", "code", "code"]
    assert outcome.text.count("New syntax error") == 1
    with pytest.raises(ToolError, match="exists"):
        await file_tools.write("n.ipynb", "x")
    with pytest.raises(ToolError, match="not JSON"):
        await file_tools.write("m.ipynb", '{"cells": []}')


async def test_an_embedded_file_is_folded_and_survives_an_edit(file_tools, project):
    source = f"Old ![](data:image/png;base64,{'QUJD' * 999})"
    path = save_notebook(project / "n.ipynb", markdown_cell("a", source))
    [_, line] = (await file_tools.read("n.ipynb")).text.splitlines()
    assert len(line) < 60
    await file_tools.edit("n.ipynb", line, line.replace("Old", "New"))
    assert saved_sources(path) == [source.replace("Old", "New")]


LAYOUTS = [{"indent": 1}, {"indent": "\t"}, {"indent": 4, "ensure_ascii": True}, {"indent": None}]


@pytest.mark.parametrize("layout", [*LAYOUTS, {"indent": None, "separators": (",", ":")}])
@pytest.mark.parametrize(("bom", "ending"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
async def test_the_file_keeps_its_layout(file_tools, project, layout, bom, ending):
    def saved(name, *sources):
        path = save_notebook(project / name, *(code_cell("", text) for text in sources), minor=4, **layout)
        path.write_bytes(bom + path.read_bytes().replace(b"\n", ending))
        return path

    path = saved("n.ipynb", "é\nb", "c")
    await file_tools.edit("n.ipynb", "é\nb", "é\nü\n# %%\nnew")
    assert path.read_bytes() == saved("expected.ipynb", "é\nü", "new", "c").read_bytes()


DAMAGED = [b'{"cells": [', b"[]", b"\xff\xfe", b"[" * 100_000, b'{"nbformat": 9, "cells": []}']
DAMAGED += [b'{"nbformat": 4, "cells": %s}' % cells for cells in (b"{}", b"[1]", b'[{"source": 1}]')]


@pytest.mark.parametrize("data", DAMAGED, ids=range(len(DAMAGED)))
async def test_a_damaged_notebook_is_left_alone(file_tools, project, data):
    (project / "n.ipynb").write_bytes(data)
    for call in (
        file_tools.read("n.ipynb"),
        file_tools.edit("n.ipynb", "", "x"),
        file_tools.write("n.ipynb", ""),
    ):
        with pytest.raises(ToolError, match="damaged"):
            await call
    assert (project / "n.ipynb").read_bytes() == data


async def test_format_3_is_read_but_not_changed(file_tools, project):
    output = {"output_type": "pyout", "text": ["2"]}
    cells = [{"cell_type": "heading", "level": 2, "source": ["Hi"]}]
    cells += [{"cell_type": "code", "input": ["1 + 1"], "outputs": [output]}]
    (project / "n.ipynb").write_text(json.dumps({"nbformat": 3, "worksheets": [{"cells": cells}]}))
    assert (await file_tools.read("n.ipynb")).text.splitlines()[1::2] == ["## Hi", "1 + 1"]
    with pytest.raises(ToolError, match="jupyter nbconvert"):
        await file_tools.edit("n.ipynb", "1 + 1", "3")


async def test_fifty_megabytes_read_by_pages(file_tools, project):
    cells = [code_cell(f"c{n}", f"plot({n})  # {'-' * 200}", PICTURE) for n in range(265)]
    assert save_notebook(project / "n.ipynb", *cells).stat().st_size > 50 << 20
    assert len(text := (await file_tools.read("n.ipynb")).text) <= 16_000
    assert "Continue with offset=" in text
    assert "plot(264)" in (await file_tools.read("n.ipynb", offset=700)).text


async def test_a_real_format_3_notebook(file_tools, project, public_data):
    original = public_data / "notebooks/nbformat-v3.ipynb"
    path = shutil.copyfile(original, project / "n.ipynb")
    text = (await file_tools.read("n.ipynb")).text
    assert 'print("hello")\n#> hello\n' in text
    assert text.endswith("#> [image/png]\n")
    with pytest.raises(ToolError, match="jupyter nbconvert"):
        await file_tools.edit("n.ipynb", "print", "display")
    assert path.read_bytes() == original.read_bytes()


async def test_real_notebooks_change_only_where_they_are_edited(file_tools, project, public_data):
    originals = sorted(set(public_data.glob("notebooks/*.ipynb")) - set(public_data.glob("notebooks/*-v3.*")))
    assert originals
    for original in originals:
        path = shutil.copyfile(original, project / original.name)
        assert not re.search(r"[A-Za-z0-9+/]{200}", (await file_tools.read(path.name)).text)
        cells, expected = notebook_cells(path), json.loads(path.read_bytes())
        header = (await file_tools.read(path.name, limit=1)).text.split("\n")[0]

        await file_tools.edit(path.name, header, f"# %%\nnew\n{header}")
        assert saved_sources(path) == ["new", *(cell.source for cell in cells)]
        await file_tools.edit(path.name, f"# %% [{notebook_cells(path)[0].id}]\nnew\n", "")
        assert path.read_bytes() == original.read_bytes()

        await file_tools.edit(path.name, header, f"{header}\nfirst line")
        actual = json.loads(path.read_bytes())
        assert saved_sources(path)[0] == f"first line\n{cells[0].source}"
        assert actual | {"cells": actual["cells"][1:]} == expected | {"cells": expected["cells"][1:]}
        assert len(set(path.read_bytes().split(b"\n")) - set(original.read_bytes().split(b"\n"))) <= 3


@pytest.fixture
def editor(file_tools, notebook):
    cells = [Cell("a", "code", "unsaved = 1", edited=True), Cell("ask", "code", "%%codegem\nFix x = 1")]
    file_tools.use(editor=MemoryEditor(notebook, [*cells, Cell("z", "code", "x = 1")], "ask"))
    return file_tools.context.editor


async def test_an_open_notebook_is_read_and_changed_in_the_editor(file_tools, editor, notebook):
    on_disk = notebook.read_bytes()
    assert "unsaved = 1\n#> (edited since it ran)" in (await file_tools.read("n.ipynb")).text
    assert (await file_tools.search("unsaved")).text == "n.ipynb:2 [a]: unsaved = 1"
    await file_tools.edit("n.ipynb", "x = 1", "x = 2")
    assert editor.sources == ["unsaved = 1", "%%codegem\nFix x = 1", "x = 2"]
    assert notebook.read_bytes() == on_disk


async def test_appended_cells_follow_the_prompt_in_order(file_tools, editor):
    await file_tools.edit("n.ipynb", "", "A\n# %%\nB")
    await file_tools.edit("n.ipynb", "", "C")
    assert editor.sources[2:] == ["A", "B", "C", "x = 1"]
    file_tools.begin_turn("next")
    editor.prompt_cell = None
    await file_tools.edit("n.ipynb", "", "D")
    assert editor.sources[-1] == "D"


async def test_the_running_notebooks_file_is_never_rewritten(file_tools, editor):
    editor.held = None
    assert "# Title" in (await file_tools.read("n.ipynb")).text
    with pytest.raises(ToolError, match="running notebook"):
        await file_tools.edit("n.ipynb", "Title", "Other")


REMOTE = [
    "![](http://example.org/a.png)",
    "![]( //example.org/a.png)",
    "![a][b]\n\n[b]: http://example.org/a.png",
    "![a[b]](<http://example.org/a.png>)",
    "![](h&#116;tp&colon;//example.org)",
    '<img alt=">" SRC = "http://example.org/a.png">',
    "<video poster=//example.org/a.png>",
    '<img src=" //example.org/a.png">',
    '`<a x="` <img alt="q>" src=//example.org/a.png>',
    '<p style="background: u&#114;l(//example.org)">',
    r'<p style="background: \75rl(//example.org)">',
    "<svg><image href='//example.org'/></svg>",
    '```mermaid\nflowchart\nA@{ img: "http://example.org/a.png" }\n```',
]
LOCAL = [
    '[link](http://example.org) ![plot](out/plot.png "Plot") ![](attachment:a.png)',
    '<img src="plot.png" width=80> <b style="color: rgb(1,2,3)">$\\alpha$</b> `run(background=True)`',
    "```mermaid\nflowchart\nA --> B\n```",
]


async def test_markdown_cells_load_nothing_remote(file_tools, notebook):
    for source in REMOTE:
        with pytest.raises(ToolError, match="remote"):
            await file_tools.edit("n.ipynb", "# Title", source)
    await file_tools.edit("n.ipynb", "", "".join(f"# %% [markdown]\n{source}\n" for source in LOCAL))
    assert saved_sources(notebook)[3:] == LOCAL


async def test_the_users_remote_image_may_stay_but_not_change(file_tools, project):
    save_notebook(project / "n.ipynb", markdown_cell("a", f"Old {REMOTE[0]}"), code_cell("b", REMOTE[1]))
    await file_tools.edit("n.ipynb", "Old", "[New](http://example.org)")
    for old, new in [("org/a.png)\n# %% [b]", "org/a.png?data)\n# %% [b]"), ("# %% [b]\n", "")]:
        with pytest.raises(ToolError, match="remote"):
            await file_tools.edit("n.ipynb", old, new)
