"""All that is in a project, ignored files included, as one pass of `stat` gives it."""

import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from codegem_jupyter.secrets import is_credentials_file
from codegem_jupyter.workspace.undo.store import LARGEST_COPY

MOST_ENTRIES = 200_000
# Tools make these again by themselves, so their changes are neither kept nor recorded.
CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".ipynb_checkpoints"}
CACHES |= {".coverage", ".benchmarks"}
MANAGED = {".git", ".hg", ".svn", "node_modules", ".tox"}
ENVIRONMENT_SIGNS = {"pyvenv.cfg", "conda-meta"}


@dataclass
class Survey:
    entries: dict[str, os.stat_result] = field(default_factory=dict)  # files, links and folders, by path
    managed: list[Path] = field(default_factory=list)  # repositories and environments, which are not entered
    skipped: list[Path] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    count: int = 0

    @property
    def is_whole(self) -> bool:
        return self.count <= MOST_ENTRIES


# Gives a folder's listing, given the way to make it afresh.
Lister = Callable[[str, Callable[[], Survey]], Survey]


def survey(root: Path, own_folders: Sequence[Path], *, skip_hidden: bool, lister: Lister | None) -> Survey:
    """With no `lister`, it has just credentials and large files, and reads just the folders that changed."""
    whole, skipped = Survey(folders=[str(root)]), frozenset(map(str, own_folders))
    for folder in whole.folders:
        with suppress(OSError):
            order = folder, skipped, skip_hidden, folder == str(root)
            part = lister(folder, partial(_listing, *order)) if lister else _notable(order, _version(folder))
            whole.entries |= part.entries
            whole.managed += part.managed
            whole.skipped += part.skipped
            whole.folders += part.folders
            whole.count += part.count
        if not whole.is_whole:
            break
    return whole


def _version(folder: str) -> int:
    """A folder's time may not move again within one tick of the clock."""
    changed = os.stat(folder).st_ctime_ns  # noqa: PTH116
    return changed if time.time_ns() - changed > 10**8 else time.time_ns()


@lru_cache(maxsize=50_000)
def _notable(order: tuple[str, frozenset[str], bool, bool], version: int) -> Survey:
    found = _listing(*order)
    plain = ((path, it) for path, it in found.entries.items() if stat.S_ISREG(it.st_mode))
    found.entries = {path: it for path, it in plain if it.st_size > LARGEST_COPY or is_credentials_file(path)}
    return found


def _listing(folder: str, skipped: frozenset[str], skip_hidden: bool, is_root: bool) -> Survey:
    entries = [entry for entry in os.scandir(folder) if entry.name not in CACHES]
    if not is_root and not ENVIRONMENT_SIGNS.isdisjoint(entry.name for entry in entries):
        return Survey(managed=[Path(folder)])
    found = Survey(count=len(entries))
    for entry in entries:
        if (skip_hidden and entry.name[0] == ".") or entry.path in skipped:
            found.skipped.append(Path(entry))
        elif entry.name in MANAGED:
            found.managed.append(Path(entry))
        else:
            with suppress(OSError):
                found.entries[entry.path] = entry.stat(follow_symlinks=False)
                found.folders += [entry.path] * entry.is_dir(follow_symlinks=False)
    return found
