import random
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from support.file_tools import room_for

from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.splices import splices
from codegem_jupyter.workspace import storage

APPEND = """
import asyncio, sys
from pathlib import Path
from codegem_jupyter.errors import ToolError
from codegem_jupyter.workspace import storage

async def main(path=Path("log.txt").resolve()):
    for number in range(75):
        while True:
            before = await storage.read(path, None)
            try:
                await storage.write(path, before, before + f"{sys.argv[1]}{number}\\n".encode(), None)
                break
            except ToolError:
                pass

print(flush=True)
input()
asyncio.run(main())
"""


@dataclass
class Window:
    text: str
    saved: str

    async def replace(self, old, new):
        assert self.text == old
        self.text = new

    async def mark_saved(self, text):
        self.saved = text


def editor_of(*windows):
    async def open_texts(path, *, only_unsaved):
        return list(windows)

    return SimpleNamespace(open_texts=open_texts)


def test_two_kernels_that_append_lose_nothing(project):
    (project / "log.txt").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    kernels = [subprocess.Popen([sys.executable, "-c", APPEND, name], **pipes) for name in "ab"]
    for kernel in kernels:
        kernel.stdout.readline()
    for kernel in kernels:
        kernel.stdin.write(b"\n")
        kernel.stdin.flush()
    for kernel in kernels:
        kernel.communicate()
    assert len(set((project / "log.txt").read_text().split())) == 150


async def test_typing_joins_a_commands_change_and_keeps_mixed_endings(project):
    (path := project / "a.txt").write_bytes(b"a\r\nb\nc\r\nformatted\n")
    editor = editor_of(Window("a\nb\ntyped\nc\nd\n", "a\nb\nc\nd\n"))
    assert await storage.read(path, editor) == b"a\r\nb\ntyped\r\nc\r\nformatted\n"
    path.unlink()
    with pytest.raises(ToolError, match="changed just now"):
        await storage.write(path, None, b"new", editor)


async def test_a_write_that_the_disk_refuses_leaves_the_editor_as_it_was(project):
    (path := project / "a.txt").write_text("a\n")
    window = Window("typed\n", "a\n")
    with room_for(10), pytest.raises(OSError, match="too large"):
        await storage.write(path, b"typed\n", b"long" * 10, editor_of(window))
    assert (window, path.read_text()) == (Window("typed\n", "a\n"), "a\n")


def test_splices_turn_one_text_into_the_other():
    rng = random.Random(0)
    for _ in range(500):
        old, new = ("".join(rng.choices("ab😀😁\n", k=rng.randrange(12))) for _ in range(2))
        units = bytearray(old.encode("utf-16-le"))
        for start, end, text in splices(old, new):
            units[2 * start : 2 * end] = text.encode("utf-16-le")
        assert units.decode("utf-16-le") == new
