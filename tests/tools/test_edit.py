import os
import random
import subprocess
import sys

import pytest

from codegem_jupyter.errors import ToolError
from codegem_jupyter.workspace import matching

TABBED = b"def f():\n\tx = 1\n\treturn x\n"
EDITS = {
    "mixed endings": (b"a=1\r\nb=2\r\nc=3\n", "a=1\nb=2", "a=1\nb=5", b"a=1\r\nb=5\r\nc=3\n"),
    "new lines take the local ending": (b"a\nb\r\nc\n", "b", "b\nx", b"a\nb\r\nx\r\nc\n"),
    "last line without an ending": (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
    "CRLF from the model": (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
    "BOM and no final newline": (b"\xef\xbb\xbfx=1\ny=2", "x=1", "x=7", b"\xef\xbb\xbfx=7\ny=2"),
    "Latin-1": (b"# caf\xe9\nn=1\n", "n=1", "n=2", b"# caf\xe9\nn=2\n"),
    "spaces for tabs": (
        TABBED,
        "    x = 1\n    return x",
        "    x = 2\n    return x",
        TABBED.replace(b"1", b"2"),
    ),
    "a deeper level in tabs": (
        TABBED,
        "    x = 1\n    return x",
        "    if y:\n        x = 1\n    return x",
        b"def f():\n\tif y:\n\t\tx = 1\n\treturn x\n",
    ),
    "dedented": (
        b"if a:\n    if b:\n        c\n",
        "if b:\n    c",
        "if b:\n    c\n    d",
        b"if a:\n    if b:\n        c\n        d\n",
    ),
    "two spaces for four": (
        b"if a:\n    b\n",
        "if a:\n  b",
        "if a:\n  if c:\n    b",
        b"if a:\n    if c:\n        b\n",
    ),
    "one line with too little indentation": (
        b"        a\n",
        "    a",
        "    a\n    b",
        b"        a\n        b\n",
    ),
    "trailing spaces stay": (b"a  \nb \nc\n", "a\nb\nc", "a\nb\nd", b"a  \nb \nd\n"),
    "stray blank lines": (b"a\nb\n", "\na\nb\n\n", "\na\nc\n\n", b"a\nc\n"),
    "loosely deleted lines": (b"a\n\tb\n\tc\nd\n", "    b\n    c\n", "", b"a\nd\n"),
    "a line deleted without its indentation": (
        b"if a:\n    b\n    c\nd\n",
        "  c\n",
        "",
        b"if a:\n    b\nd\n",
    ),
    "curly quotes elsewhere in the line stay": (
        "a = 'it’s'; n = 1  # 3–5\n".encode(),
        "a = 'it's'; n = 1  # 3-5",
        "a = 'it's'; n = 22  # 3-5",
        "a = 'it’s'; n = 22  # 3–5\n".encode(),
    ),
    "and in a loose match": ("\t“a” b\n\tc\n".encode(), '"a" b\nc', '"a" d\nc', "\t“a” d\n\tc\n".encode()),
    "curly quotes": (
        "# 3–5 m²  \nlabel = “old”\n".encode(),
        'label = "old"',
        'label = "new"',
        '# 3–5 m²  \nlabel = "new"\n'.encode(),
    ),
    "curly quotes in context stay": ("“a”\nb\n".encode(), '"a"\nb', '"a"\nc', "“a”\nc\n".encode()),
    "the exact match wins": ('“a”\n"a"\n'.encode(), '"a"', "b", "“a”\nb\n".encode()),
    "backslashes": (b"x\n", "x", r'"a\nb\1"', b'"a\\nb\\1"\n'),
    "append": (b"a\r\nb", "", "c\n", b"a\r\nb\r\nc\r\n"),
}


@pytest.mark.parametrize(("before", "old", "new", "after"), EDITS.values(), ids=EDITS)
async def test_edit_leaves_every_other_byte(file_tools, project, before, old, new, after):
    (project / "f").write_bytes(before)
    await file_tools.edit("f", old, new)
    assert (project / "f").read_bytes() == after


REFUSALS = {
    "invented middle": (
        b"def pay():\n    audit()\n    return ok\n",
        "def pay():\n    charge()\n    return ok",
        "pass",
        r"nearest text, from line 1:\ndef pay\(\):\n    audit\(\)",
    ),
    "a typo": (b"a\n" * 40 + b"total = price * rate\n", "totl = price * rate", "x", "line 40:\na\ntotal = "),
    "other nesting": (b"if a:\n    b\nc\n", "if a:\n    b\n    c", "x", "is not in f"),
    "two matches": (b"x\ny\nx\n", "x", "z", r"2 times \(line 1, line 3\)"),
    "overlapping matches": (b"x\nx\nx\n", "x\nx", "z", "2 times"),
    "two loose matches": (b"\ta\n\tb\n  a\n  b\n", "a\nb", "z", "2 times"),
    "endless matches": (b" " * 3_000_000, " ", "a\nb", "limited to 10,000 matches"),
    "empty": (b"", "a", "b", "is empty"),
    "done already": (b"rate = 2\n", "rate = 1", "rate = 2", "there already, at line 1"),
    "no change": (b"a\n", "a", "a", "the same"),
    "mixing encodings": (b"caf\xe9 a\n", " a", " é", "not UTF-8"),
    "half a character": (b"a\n", "a", "\ud83d", "half of a Unicode"),
    "binary": (b"a\0", "a", "b", "binary"),
    "omission": (b"x = 1\n" * 9, "x = 1\n" * 9, "x = 2\n# ... existing code ...\n", "replace real code"),
}


@pytest.mark.parametrize(("before", "old", "new", "message"), REFUSALS.values(), ids=REFUSALS)
async def test_refusal_says_why_and_changes_nothing(file_tools, project, before, old, new, message):
    (project / "f").write_bytes(before)
    with pytest.raises(ToolError, match=message):
        await file_tools.edit("f", old, new)
    assert (project / "f").read_bytes() == before


async def test_result_shows_the_change_and_what_was_forgiven(file_tools, project):
    (project / "f.py").write_bytes(TABBED)
    outcome = await file_tools.edit("f.py", "    x = 1", "    x = 2")
    assert (
        outcome.diff
        == "--- a/f.py\n+++ b/f.py\n@@ -1,3 +1,3 @@\n def f():\n-\tx = 1\n+\tx = 2\n \treturn x\n"
    )
    assert "despite indentation" in outcome.text
    assert "+\tx = 2" in outcome.text


async def test_all_replaces_matches_that_do_not_overlap(file_tools, project):
    (project / "f").write_text("aaa b aa")
    assert "in 2 places" in (await file_tools.edit("f", "aa", "c", all=True)).text
    assert (project / "f").read_text() == "ca b c"


@pytest.mark.parametrize(
    ("name", "text", "new"), [("f.py", "x = 1\n", "(1"), ("f.json", "[1]", "1,"), ("f.toml", "x = 1\n", "")]
)
async def test_only_a_new_syntax_error_is_reported(file_tools, project, name, text, new):
    (project / name).write_text(text)
    assert "New syntax error" in (await file_tools.edit(name, "1", new)).text
    assert "syntax error" not in (await file_tools.edit(name, text[0], f"\n{text[0]}")).text


async def test_missing_file_suggests_a_name(file_tools, project):
    (project / "prices.py").touch()
    with pytest.raises(ToolError, match=r"Did you mean prices\.py"):
        await file_tools.edit("price.py", "a", "b")


async def test_links_and_mode_survive(file_tools, project):
    script = project / "run.sh"
    script.write_text("echo 1\n")
    script.chmod(0o755)
    (project / "go").symlink_to("run.sh")
    await file_tools.edit("go", "1", "22")
    (project / "twin").hardlink_to(script)
    await file_tools.edit("go", "22", "3")
    assert [(project / name).read_text() for name in ("run.sh", "go", "twin")] == ["echo 3\n"] * 3
    assert (project / "go").is_symlink()
    assert script.stat().st_mode & 0o777 == 0o755


async def test_python_sees_an_edit_of_the_same_size_and_second(file_tools, project):
    module = project / "m.py"
    module.write_text("print(1)")
    stamp = module.stat().st_mtime
    subprocess.run([sys.executable, "-ISm", "py_compile", module], check=True)
    await file_tools.edit("m.py", "1", "2")
    os.utime(module, (stamp, stamp))
    assert subprocess.check_output([sys.executable, "-Sc", "import m"]) == b"2\n"


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_keep_the_bytes_around_them(seed):
    rng = random.Random(seed)
    for _ in range(300):
        words = [rng.choice(["", "  ", "\t"]) + f"“w{n}”" + rng.choice(["", " "]) for n in range(8)]
        lines = [word + rng.choice(["\n", "\r\n"]) for word in words]
        first, changed, last = sorted(rng.choices(range(8), k=3))
        old = "\n".join(word.rstrip() for word in words[first : last + 1]).replace("“", '"')
        [match] = matching.find("".join(lines), old, old.replace(f"w{changed}", "new"))
        result = matching.replace("".join(lines), [match]).splitlines(keepends=True)
        assert "new" in result[changed]
        assert result.pop(changed).endswith("\r\n") == lines.pop(changed).endswith("\r\n")
        assert result == lines
