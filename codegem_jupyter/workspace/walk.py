"""The files of a project: what text search and the code index both look at."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from pathlib import Path

from codegem_jupyter.folders import data_folder
from codegem_jupyter.workspace.ignore import Rules, rules_of
from codegem_jupyter.workspace.secrets import is_env_file

SKIPPED = {".git", ".hg", ".svn", ".ipynb_checkpoints", ".tox", ".venv", "__pycache__", "node_modules"}
# A folder that holds one of these is an environment or a cache, whatever it is called.
GENERATED_SIGNS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
LARGEST_IGNORE_FILE = 1 << 20

# The ignore files in force, innermost first, each with the length of its folder's path.
_Scopes = tuple[tuple[int, Rules], ...]


def walk(
    root: Path, start: Path | None = None, *, hidden: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each regular file under `start` (default: `root`) that is not ignored, with its path from `root`.

    Both folders must be resolved. Links are never followed, and `.env` files are left out. `hidden` adds
    the other names that begin with a dot. The order is by name, a folder's files before its folders.
    """
    start = start or root
    state = _resolved(data_folder())
    from_root = len(_slashed(root))
    pending = [(_slashed(start), _inherited_scopes(root, start))]
    while pending:
        folder, scopes = pending.pop()
        entries = _entries(folder)
        names = {entry.name for entry in entries}
        if folder == state or (names & GENERATED_SIGNS and folder != _slashed(start)):
            continue
        if ".gitignore" in names or ".git" in names:
            scopes = _scopes_in(folder) + scopes
        folders = []
        for entry in entries:
            name = entry.name
            if name in SKIPPED or (name[0] == "." and not hidden):
                continue
            if entry.is_dir(follow_symlinks=False):
                if not _is_ignored(scopes, f"{folder}{name}/", f"{name}/"):
                    folders.append((f"{folder}{name}/", scopes))
            elif _is_plain_file(entry) and not _is_ignored(scopes, folder + name, name):
                yield folder[from_root:] + name, entry
        pending += reversed(folders)


def _slashed(folder: Path) -> str:
    return folder.as_posix().rstrip("/") + "/"


@lru_cache(maxsize=1)
def _resolved(folder: Path) -> str:
    return _slashed(folder.resolve())


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))
    except OSError:
        return []


def _is_plain_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and not is_env_file(entry.name)


def _is_ignored(scopes: _Scopes, path: str, name: str) -> bool:
    for length, rules in scopes:
        if (verdict := rules.verdict(path[length:], name)) is not None:
            return verdict
    return False


def _scopes_in(folder: str) -> _Scopes:
    files = (f"{folder}.gitignore", f"{folder}.git/info/exclude")
    return tuple((len(folder), rules_of(text)) for file in files if (text := _ignore_text(file)))


def _ignore_text(file: str) -> str:
    with suppress(OSError):
        if os.path.isfile(file) and os.path.getsize(file) <= LARGEST_IGNORE_FILE:
            with open(file, "rb", buffering=0) as rules:
                return rules.readall().decode("utf-8-sig", "surrogateescape")
    return ""


def _inherited_scopes(root: Path, start: Path) -> _Scopes:
    """The rules that reach `start` from above. They lapse if they ignore it, since it was asked for."""
    home = _slashed(Path.home())
    around = (folder for folder in map(_slashed, chain([root], root.parents)) if not home.startswith(folder))
    folder = next((folder for folder in around if os.path.exists(f"{folder}.git")), _slashed(root))
    scopes: _Scopes = ()
    for name in _slashed(start).removeprefix(folder).split("/")[:-1]:
        scopes = _scopes_in(folder) + scopes
        folder += f"{name}/"
        if _is_ignored(scopes, folder, f"{name}/"):
            scopes = ()
    return scopes
