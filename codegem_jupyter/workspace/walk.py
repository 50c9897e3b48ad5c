"""The files of a project: what text search and the code index both look at."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from pathlib import Path

from codegem_jupyter.folders import data_folder
from codegem_jupyter.secrets import is_credentials_file, is_env_file

SKIPPED = {".git", ".hg", ".svn", ".ipynb_checkpoints", ".tox", ".venv", "__pycache__", "node_modules"}
# A folder that holds one of these is an environment or a cache, whatever it is called.
GENERATED_SIGNS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
LARGEST_IGNORE_FILE = 1 << 20
MOST_WILDCARDS = 5  # in one rule; with more, matching could take hours

Rules = list[tuple[re.Pattern[str], bool]]
# The ignore files in force, innermost first, each with the length of its folder's path.
_Scopes = tuple[tuple[int, Rules], ...]


def walk(
    root: Path, start: Path | None = None, *, hidden: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each regular file under `start` (default: `root`) that is not ignored, with its path from `root`.

    Both folders must be resolved. Links are never followed, and `.env` and credentials files are left out.
    `hidden` adds the other names that begin with a dot. The order is by name, a folder's files first.
    """
    start = start or root
    state = _slashed(data_folder().resolve())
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
                if not _is_ignored(scopes, f"{folder}{name}/"):
                    folders.append((f"{folder}{name}/", scopes))
            elif _is_plain_file(entry) and not _is_ignored(scopes, folder + name):
                yield folder[from_root:] + name, entry
        pending += reversed(folders)


def _slashed(folder: Path) -> str:
    return folder.as_posix().rstrip("/") + "/"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))
    except OSError:
        return []


def _is_plain_file(entry: os.DirEntry[str]) -> bool:
    holds_secrets = is_env_file(entry.name) or is_credentials_file(entry.path)
    return entry.is_file(follow_symlinks=False) and not holds_secrets


def _is_ignored(scopes: _Scopes, path: str) -> bool:
    verdicts = (ignores for length, rules in scopes for rule, ignores in rules if rule.search(path[length:]))
    return next(verdicts, False)


def _scopes_in(folder: str) -> _Scopes:
    scopes = []
    for file in (Path(folder, ".gitignore"), Path(folder, ".git/info/exclude")):
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= LARGEST_IGNORE_FILE:
                scopes.append((len(folder), rules_of(file.read_text("utf-8-sig", "surrogateescape"))))
    return tuple(scopes)


def rules_of(text: str) -> Rules:
    """The last line first. Each matches only a path's own end, since ignored folders are never entered."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    rules = []
    for line in reversed(text.splitlines()):
        if len(re.findall(r"\*+", line)) <= MOST_WILDCARDS:
            with suppress(ValueError, re.error):  # like Git, pass over what is no valid pattern
                regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(re.sub(r"\*\*(?=/? *$)", "**/*", line))
                rules += [(re.compile(f"(?:{regex})$"), bool(ignores))] if regex else []
    return rules


def _inherited_scopes(root: Path, start: Path) -> _Scopes:
    """The rules that reach `start` from above. They lapse if they ignore it, since it was asked for."""
    home = _slashed(Path.home())
    around = (folder for folder in map(_slashed, chain([root], root.parents)) if not home.startswith(folder))
    folder = next((folder for folder in around if Path(folder, ".git").exists()), _slashed(root))
    scopes: _Scopes = ()
    for name in _slashed(start).removeprefix(folder).split("/")[:-1]:
        scopes = _scopes_in(folder) + scopes
        folder += f"{name}/"
        if _is_ignored(scopes, folder):
            scopes = ()
    return scopes
