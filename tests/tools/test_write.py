import errno
import os

import pytest
from support.file_tools import room_for

from codegem_jupyter.errors import ToolError
from codegem_jupyter.files import replace_file


async def test_new_file_gets_exactly_the_content_and_its_folders(file_tools, project):
    content = r'print("a\nb", r"\theta")'
    outcome = await file_tools.write("a/b/new.py", content)
    assert (project / "a/b/new.py").read_text() == content
    assert outcome.text == "Created a/b/new.py (1 line)."
    assert outcome.diff.startswith("--- /dev/null\n+++ b/a/b/new.py\n@@ -0,0 +1,1 @@\n+print")


async def test_replacing_keeps_the_bom_and_each_ending(file_tools, project):
    (project / "f").write_bytes(b"\xef\xbb\xbfa\r\nb\nc\r\n")
    assert (await file_tools.read("f")).text == "a\nb\nc\n"
    await file_tools.write("f", "a\nb\nc\nd\n")
    assert (project / "f").read_bytes() == b"\xef\xbb\xbfa\r\nb\nc\r\nd\r\n"


async def test_a_file_must_be_seen_in_full(file_tools, project):
    (project / "f").write_text("line\n" * 90)
    with pytest.raises(ToolError, match="have not read it"):
        await file_tools.write("f", "x")
    await file_tools.read("f", 61)
    await file_tools.read("f", 1, 30)
    with pytest.raises(ToolError, match="parts that you have not read"):
        await file_tools.write("f", "x")
    await file_tools.read("f", 31, 30)
    await file_tools.write("f", "x")
    assert (project / "f").read_text() == "x"


async def test_a_clipped_line_has_not_been_seen(file_tools, project):
    (project / "f").write_text("x" * 50_000)
    await file_tools.read("f")
    with pytest.raises(ToolError, match="parts that you have not read"):
        await file_tools.write("f", "x")


async def test_the_users_change_is_shown_and_kept_even_with_the_same_time(file_tools, project):
    path = project / "f"
    path.write_text("rate=1\n")
    before = path.stat()
    await file_tools.read("f")
    path.write_text("rate=2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ToolError, match=r"(?s)changed since.*-rate=1\n\+rate=2"):
        await file_tools.write("f", "rate=1\nmore\n")
    assert path.read_text() == "rate=2\n"


async def test_own_changes_count_as_seen_until_reads_are_forgotten(file_tools):
    await file_tools.write("f", "a")
    await file_tools.edit("f", "a", "b")
    await file_tools.write("f", "c")
    file_tools.context.reads.clear()
    await file_tools.edit("f", "c", "d")
    with pytest.raises(ToolError, match="have not read"):
        await file_tools.write("f", "e")


@pytest.mark.parametrize(
    "comment", ["# remaining functions as before", "// ... existing code ...", "    # rest of the code"]
)
async def test_a_comment_cannot_stand_in_for_code(file_tools, comment):
    await file_tools.write("f", "def f(): pass\n" * 20)
    with pytest.raises(ToolError, match="replace real code"):
        await file_tools.write("f", f"def f(): pass\n{comment}\n")
    await file_tools.write("f", "# Sum the remaining rows\n")


async def test_text_that_was_shown_with_losses_is_never_written_back(file_tools, project):
    (project / "f").write_bytes(b"caf\xe9\n")
    assert "not UTF-8" in (await file_tools.read("f")).text
    with pytest.raises(ToolError, match="not UTF-8"):
        await file_tools.write("f", "caf\ufffd\n")


@pytest.mark.parametrize(
    ("path", "message"), [(".", "folder"), ("new/", "name a file"), ("pyproject.toml/x", "Not a")]
)
async def test_a_path_that_cannot_be_a_file(file_tools, path, message):
    with pytest.raises(ToolError, match=message):
        await file_tools.write(path, "x")


@pytest.mark.parametrize("hard_link", [False, True])
def test_a_write_that_runs_out_of_room_leaves_the_old_bytes(tmp_path, hard_link):
    path = tmp_path / "f"
    path.write_bytes(b"old" * 100)
    if hard_link:
        (tmp_path / "twin").hardlink_to(path)
    with pytest.raises(OSError, match="too large"), room_for(400):
        replace_file(path, b"new" * 1000)
    assert {file.read_bytes() for file in tmp_path.iterdir()} == {b"old" * 100}


async def test_a_failed_write_is_reported_and_not_recorded(file_tools, project, monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("codegem_jupyter.files.replace_file", full)
    with pytest.raises(ToolError, match="No space left"):
        await file_tools.write("f", "x")
    assert file_tools.context.undo.changed() == []


async def test_without_room_for_the_undo_copy_nothing_is_changed(file_tools, project):
    (project / "f").write_text("old " * 100 + "end")
    with pytest.raises(ToolError, match="no undo copy"), room_for(100):
        await file_tools.edit("f", "old " * 100, "")
    assert (project / "f").read_text().startswith("old")
