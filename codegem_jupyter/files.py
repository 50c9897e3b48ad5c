"""Reading and replacing one file on disk."""

import codecs
import glob
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from codegem_jupyter.errors import ToolError

MB = 1 << 20
LARGEST_TEXT = 32 * MB
LARGEST_NOTEBOOK = 256 * MB
SNIFFED = 8192  # a NUL among this many first bytes marks a binary file

Identity = tuple[int, int]

_UNDECODED = re.compile("[\ud800-\udfff]")


class TooLargeError(ToolError):
    """The file is over the limit for its kind."""


@contextmanager
def reporting(action: str, path: Path) -> Iterator[None]:
    """Turn a failure of the system into a message for the model."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {action} {path}: {error.strerror or error}.") from None


def read_bytes(path: Path, limit: int = LARGEST_NOTEBOOK) -> bytes | None:
    """The content of a regular file; None if there is nothing at `path`."""
    with reporting("read", path):
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(status.st_mode):
            kind = "folder" if stat.S_ISDIR(status.st_mode) else "device, pipe or socket, which may never end"
            raise ToolError(f"{path} is a {kind}. Name a regular file.")
        if status.st_size > limit:
            raise TooLargeError(
                f"{path} is {status.st_size / MB:,.0f} MB, over the limit of {limit // MB} MB. "
                "Work on it with `python` or `bash`."
            )
        return read_start(path, limit + 1)


def read_start(path: Path, size: int) -> bytes:
    """Closing a file drops this process's locks on it, such as a database's. So a child reads a held one."""
    if identity(path.stat()) not in held_files():
        with path.open("rb") as file:
            return file.read(min(size, os.fstat(file.fileno()).st_size + SNIFFED))
    import subprocess

    if (done := subprocess.run(["head", "-c", str(size), path], capture_output=True)).returncode:
        raise OSError(done.stderr.decode(errors="replace").strip())
    return done.stdout


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def held_files() -> set[Identity]:
    """Those that this process has open. Windows has no such folder, and no such locks."""
    held = set()
    for descriptor in os.listdir("/dev/fd") if os.name == "posix" else ():  # noqa: PTH208
        with suppress(OSError):
            held.add(identity(os.fstat(int(descriptor))))
    return held


def read_existing(path: Path, limit: int = LARGEST_NOTEBOOK) -> bytes:
    if (data := read_bytes(path, limit)) is None:
        raise missing(path)
    return data


def missing(path: Path) -> ToolError:
    names = []
    with suppress(OSError):
        names = [entry.name for entry in islice(path.parent.iterdir(), 2000)]
    similar = get_close_matches(path.name, names, n=1, cutoff=0.7)
    cure = f"Did you mean {printable(similar[0])}?" if similar else "Look for it with `search` and `files`."
    return ToolError(f"{path} does not exist. {cure}")


def decode(data: bytes, path: Path) -> str:
    """The text without its BOM. Bytes that are not UTF-8 become surrogates, which `encode` turns back."""
    if b"\0" in data[:SNIFFED]:
        raise ToolError(
            f"{path} is binary (or UTF-16), not UTF-8 text. Load it with `python`, or save it as UTF-8."
        )
    return data.decode("utf-8-sig", "surrogateescape")


def encode(text: str, replacing: bytes | None) -> bytes:
    """The bytes for `text`, with the BOM of the content that it replaces."""
    has_bom = replacing is not None and replacing.startswith(codecs.BOM_UTF8)
    return text.encode("utf-8-sig" if has_bom else "utf-8", "surrogateescape")


def is_valid(text: str) -> bool:
    """Whether `text` is free of undecoded bytes and halves of characters."""
    return text.isascii() or not _UNDECODED.search(text)


def printable(text: str) -> str:
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)


def split_lines(text: str) -> list[str]:
    """The lines with their endings. Unlike `str.splitlines`, only a line feed ends one, as in Git."""
    *lines, last = text.split("\n")
    return [f"{line}\n" for line in lines] + ([last] if last else [])


def replace_file(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Give the resolved `path` this content, wholly or not at all, keeping its mode, owner and links."""
    status = path.stat() if path.exists() else None
    if status and not os.access(path, os.W_OK):
        raise PermissionError("The file is read-only")
    if status and identity(status) in held_files():
        raise PermissionError("The kernel has it open. Close it there first")
    if status and status.st_nlink > 1:
        _overwrite(path, data)
    else:
        _swap_in(path, data, status, sync)
    drop_bytecode(path)


def remove_file(path: Path) -> None:
    path.unlink()
    drop_bytecode(path)


def _swap_in(path: Path, data: bytes, status: os.stat_result | None, sync: bool) -> None:
    sibling = path.with_name(f".codegem-{os.urandom(6).hex()}.tmp")
    try:
        with sibling.open("xb") as file:
            if status:
                with suppress(OSError):  # only root may give a file away
                    if sys.platform != "win32":
                        os.chown(sibling, status.st_uid, status.st_gid)
                shutil.copystat(path, sibling)
                os.utime(sibling)
            file.write(data)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        sibling.replace(path)
    finally:
        sibling.unlink(missing_ok=True)


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place, because a rename would part the file from its other hard links."""
    before = path.read_bytes()
    try:
        _write_in_place(path, data)
    except OSError:
        _write_in_place(path, before)  # needs no space that the file did not have
        raise


def _write_in_place(path: Path, data: bytes) -> None:
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def drop_bytecode(source: Path) -> None:
    """Python trusts bytecode whose source has the same size and second, as after a quick one-letter fix."""
    if source.suffix == ".py":
        with suppress(OSError):
            for cached in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
                cached.unlink()
