"""A file's content as the user has it now. Edits and undo read and change it only through here.

For a file that is open in an editor, that is what is on disk together with what is typed and not saved.
A write puts the result in both places, since commands read the disk.
"""

import asyncio
import os
import time
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.diffs import differences
from codegem_jupyter.errors import ToolError
from codegem_jupyter.folders import data_folder, make_private
from codegem_jupyter.notebook.cells import Editor, OpenText
from codegem_jupyter.three_way import merge

LOCK_SECONDS = 60
SYNC_SECONDS = 1.5  # jupyter-collaboration looks at the disk once a second
SAVE_SECONDS = 5


async def read(path: Path, editor: Editor | None, limit: int = files.LARGEST_NOTEBOOK) -> bytes | None:
    """None if there is no such file."""
    copies = await _open_copies(path, editor, only_unsaved=True)
    return _with_typing(path, files.read_bytes(path, limit), copies)


async def write(path: Path, before: bytes | None, after: bytes | None, editor: Editor | None) -> None:
    """Put `after` in place of `before`, or raise if that is no longer there. None stands for no file."""
    async with _locked(path):
        copies = await _open_copies(path, editor, only_unsaved=False)
        on_disk = files.read_bytes(path)
        if _with_typing(path, on_disk, copies) != before:
            raise ToolError(f"{path.name} changed just now, and was left alone. Read it again.")
        if after is None:
            if on_disk is not None:
                files.remove_file(path)
            for copy in copies:
                await copy.close()
        elif copies and (text := _as_shown(after)) is not None:
            await _write_open(path, on_disk, after, text, copies)
        else:
            _write_disk(path, after)


def _write_disk(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    files.replace_file(path, data)


async def _write_open(
    path: Path, on_disk: bytes | None, after: bytes, text: str, copies: Sequence[OpenText]
) -> None:
    async def take_back(copy: OpenText, old: str) -> None:
        with suppress(ToolError):
            await copy.replace(text, old)

    async with AsyncExitStack() as on_failure:
        for copy in copies:
            await copy.replace(old := copy.text, text)
            on_failure.push_async_callback(take_back, copy, old)
        shared = next((copy for copy in copies if copy.saved is None), None)
        if shared and on_disk is not None and os.access(path, os.W_OK):
            await _save_shared(path, on_disk, after, shared)
        else:
            _write_disk(path, after)
        on_failure.pop_all()
    for copy in copies:
        await copy.mark_saved(text)


async def _save_shared(path: Path, on_disk: bytes, after: bytes, copy: OpenText) -> None:
    """Through the server that shares it, which answers another's write by dropping what is typed next."""
    text, saved = _as_shown(after), on_disk
    if _as_shown(on_disk) != text:
        await copy.save()
        deadline = time.monotonic() + SAVE_SECONDS
        # It writes in place, so for a moment the file is empty.
        while (saved := files.read_bytes(path) or b"") != after and saved in (b"", on_disk):
            if time.monotonic() > deadline:
                _write_disk(path, after)
                return
            await asyncio.sleep(0.05)
    files.drop_bytecode(path)
    if saved != after and _as_shown(saved) == text:
        # The server saves line feeds only. It notices a write by its time alone.
        status = path.stat()
        _write_disk(path, after)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


async def _open_copies(path: Path, editor: Editor | None, *, only_unsaved: bool) -> list[OpenText]:
    deadline = time.monotonic() + SYNC_SECONDS
    while True:
        copies = await editor.open_texts(path, only_unsaved=only_unsaved) if editor else []
        shared = next((copy.text for copy in copies if copy.saved is None), None)
        if shared is None or not path.is_file() or shared == _as_shown(files.read_bytes(path)):
            return copies
        if time.time() - path.stat().st_ctime > SYNC_SECONDS or time.monotonic() > deadline:
            return copies
        await asyncio.sleep(0.1)  # a command may have just written the file, and the server will follow


def _with_typing(path: Path, on_disk: bytes | None, copies: Sequence[OpenText]) -> bytes | None:
    typed = [copy for copy in copies if copy.text != copy.saved]
    if on_disk is None:  # it was deleted under the editor, where only typing is worth keeping
        return next((copy.text.encode(errors="replace") for copy in typed if copy.saved is not None), None)
    text = _as_shown(on_disk)
    for copy in typed:
        if text is not None:
            text = copy.text if copy.saved is None else merge(copy.saved, copy.text, text)
    if typed and text is None:
        raise ToolError(
            f"{path.name} has unsaved typing in JupyterLab, in lines that have also changed on disk or "
            "in another window. The user has to save or reload it first."
        )
    if not typed or text is None:
        return on_disk
    return _with_endings(text, on_disk.decode()).encode(errors="replace")


def _ending(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\r" if "\r" in text else "\n"


def _as_shown(data: bytes | None) -> str | None:
    """As JupyterLab's editor has it: with line feeds, and any BOM. None if it cannot be opened there."""
    try:
        return None if data is None else (text := data.decode()).replace(_ending(text), "\n")
    except UnicodeDecodeError:
        return None


def _with_endings(text: str, original: str) -> str:
    """Lines that `original` has keep their endings, even mixed ones. New lines get its usual one."""
    if (ending := _ending(original)) != "\r\n":
        return text.replace("\n", ending)
    lines, new = files.split_lines(original), files.split_lines(text)
    for removed, added in reversed(differences([line.replace(ending, "\n") for line in lines], new)):
        lines[removed.start : removed.stop] = [new[j].replace("\n", ending) for j in added]
    return "".join(lines)


@asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    """Against other kernels. Files share 256 locks, so that these do not pile up."""
    from filelock import FileLock, Timeout

    lock = FileLock(make_private(data_folder() / "locks") / f"{zlib.crc32(os.fsencode(path)) % 256:02x}")
    deadline = time.monotonic() + LOCK_SECONDS
    while not lock.is_locked:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if time.monotonic() > deadline:
                raise ToolError(f"Another kernel is writing {path.name}. Try again later.") from None
            await asyncio.sleep(0.01)
    try:
        yield
    finally:
        lock.release()
