import asyncio
import os
import random
import shutil

import psutil
import pytest
from support.file_tools import code_cell, printed, save_notebook
from support.needs import need_program

from codegem_jupyter.errors import ToolError
from codegem_jupyter.tools.search import grep


@pytest.fixture(params=["ripgrep", "python"])
def search(request, file_tools, monkeypatch):
    if request.param == "ripgrep":
        need_program("rg")
    else:
        monkeypatch.setenv("PATH", "")

    async def text_of(*arguments, **options):
        return (await file_tools.search(*arguments, **options)).text

    return text_of


def create(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


async def test_only_the_projects_own_text_is_searched(search, project):
    found = {"-a.py": "x\nneedle\n", ".github/ci.yml": "needle", "b/crlf.txt": b"\xef\xbb\xbfneedle\r\n"}
    passed_over = dict.fromkeys(["out/a", "b/a.log", ".git/a", ".env", "env/a", "../outside/a"], "needle")
    others = {".gitignore": "out/", "b/.gitignore": "*.log", "env/pyvenv.cfg": "", "bin": b"\0\nneedle"}
    create(project, found | passed_over | others)
    (project / "folder-link").symlink_to(project.parent / "outside")
    (project / "file-link").symlink_to(project.parent / "outside/a")
    os.mkfifo(project / "pipe")
    assert await search("^needle$") == "-a.py:2: needle\n.github/ci.yml:1: needle\nb/crlf.txt:1: needle"
    assert await search("needle", "out") == "out/a:1: needle"
    assert await search("needle", "*.py") == "-a.py:2: needle"


async def test_a_pattern_that_fails_as_an_expression_is_taken_literally(search, project):
    create(project, {"a": "total(x)\ndf['a']\n"})
    assert await search("total(") == await search("total(x)") == "a:1: total(x)"
    assert await search("df['a']") == "a:2: df['a']"
    assert await search(r"(?i)TOTAL(?=\()") == "a:1: total(x)"
    assert (await search("nothing")).startswith("No match")


async def test_a_long_line_is_clipped_round_the_match(search, project):
    create(project, {"min.js": "a" * 2_500_000 + "needle" + "b" * 2_500_000})
    assert await search("needle") == f"min.js:1: …{'a' * 66}needle{'b' * 128}…"


async def test_results_fit_and_one_file_cannot_crowd_out_the_others(search, file_tools, project):
    create(project, {"a.csv": "needle\n" * 5000, "b.py": "needle"})
    assert (await search("needle")).endswith("Name it as `path` to see them.]\nb.py:1: needle")
    file_tools.begin_turn(output_limit=2_000)
    text = await search("needle", "a.csv")
    assert len(text) <= 2_000
    assert "a.csv:50:" in text
    assert text.endswith("Narrow `pattern` or `path`.]")


async def test_notebooks_are_searched_as_cells(search, file_tools, project):
    picture = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "needle" * 999}}
    cells = code_cell("one", "x\ny"), code_cell("two", "needle()", picture, printed("needle 7"))
    save_notebook(project / "n.ipynb", *cells)
    assert await search("needle") == "n.ipynb:5 [two]: needle()\nn.ipynb:7 [two]: #> needle 7"
    file_tools.begin_turn(share_values=False)
    assert await search("needle") == await search("needle", "n.ipynb") == "n.ipynb:5 [two]: needle()"


async def test_files_that_were_not_searched_are_named(search, project):
    create(project, {"bad.ipynb": "{needle", "big.csv": "needle", "ok": "needle"})
    os.truncate(project / "big.csv", 1 << 30)
    assert (
        await search("needle") == "ok:1: needle\n[Too large or damaged, and not searched: bad.ipynb, big.csv]"
    )
    with pytest.raises(ToolError, match="does not exist"):
        await search("needle", "nowhere")


async def test_files_by_name(file_tools, project):
    create(project, dict.fromkeys(["a.py", "README.md", "src/b.py", "src/deep/c.py", "src/test_b.txt"], ""))
    expected = {
        "*.py": "a.py src/b.py src/deep/c.py",
        "**/*.py": "a.py src/b.py src/deep/c.py",
        "./src/*.py": "src/b.py",
        "*.{md,txt}": "README.md src/test_b.txt",
        "readme": "README.md",
        "deep/": "src/deep/c.py",
    }
    for glob, names in expected.items():
        assert (await file_tools.search(glob, files=True)).text.split() == names.split()
    create(project, {f"many/{n}": "" for n in range(400)})
    file_tools.begin_turn(output_limit=2_000)
    assert "of 400 files" in (await file_tools.search("*", "many", files=True)).text


ENDLESS = r"(?=a)(a+)+$"


async def test_an_endless_expression_can_be_cancelled(file_tools, project):
    def matchers():
        return [child for child in psutil.Process().children() if "matcher.py" in " ".join(child.cmdline())]

    create(project, {"f": "a" * 80 + "!"})
    task = asyncio.create_task(file_tools.search(ENDLESS, "f"))
    while not matchers():
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not matchers()


async def test_an_endless_expression_ends_by_itself(file_tools, project, monkeypatch):
    monkeypatch.setattr(grep, "SECONDS", 0.05)
    create(project, {"f": "a" * 80 + "!"})
    with pytest.raises(ToolError, match="Simplify"):
        await file_tools.search(ENDLESS)


async def test_ripgrep_never_changes_the_result(project, monkeypatch):
    program, rng = need_program("rg"), random.Random(1)
    bits = [b"a", b"B", b" ", b"\n", b"\r\n", b"\r", b"\xe9", "é".encode(), "²".encode(), b"&", b"<", b"1"]
    create(project, {f"f{n}": b"".join(rng.choices(bits, k=4)) for n in range(150)})
    sources = [grep.Source(str(path)) for path in sorted(project.iterdir())]
    atoms = ["a", "é", ".", r"\w", r"\s", r"\b", "^", "$", "[^a]", r"\d+", "[a&&B]", r"\<", "(?i:b)", "a{,2}"]
    for pattern in ["".join(rng.choices(atoms, k=rng.randint(1, 3))) for _ in range(20)]:
        results = []
        for found in (program, None):
            monkeypatch.setattr(shutil, "which", lambda name, found=found: found)
            results.append(await grep.grep(pattern, sources, 999, 999))
        assert results[0] == results[1], pattern


async def test_search_by_meaning_gives_passages_and_coverage(file_tools, project):
    create(project, {"net/http.py": "def retry_request():\n    return 3\n", "shop.py": "def total(): ...\n"})
    file_tools.begin_turn(cwd=project / "net", embedding_model="absent/model")
    outcome = await file_tools.search("where are requests retried?", semantic=True)
    assert outcome.text.startswith("http.py:1\ndef retry_request():")
    assert outcome.text.endswith("]")
    assert outcome.files[0] == project / "net/http.py"
    with pytest.raises(ToolError, match="Only the project"):
        await file_tools.search("retries", str(project.parent), semantic=True)
