"""All that is in a project, ignored files included, as one pass of `stat` gives it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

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

    @property
    def is_whole(self) -> bool:
        return len(self.entries) <= MOST_ENTRIES


def survey(root: Path, own_folders: list[Path], *, skip_hidden: bool) -> Survey:
    found, pending, own = Survey(), [str(root)], set(map(str, own_folders))
    while pending and found.is_whole:
        with suppress(OSError):
            entries = list(os.scandir(folder := pending.pop()))
            if folder != str(root) and not ENVIRONMENT_SIGNS.isdisjoint(entry.name for entry in entries):
                found.managed.append(Path(folder))
                continue
            for entry in entries:
                if (name := entry.name) in CACHES:
                    continue
                if (skip_hidden and name[0] == ".") or entry.path in own:
                    found.skipped.append(Path(entry))
                elif name in MANAGED:
                    found.managed.append(Path(entry))
                else:
                    try:
                        found.entries[entry.path] = entry.stat(follow_symlinks=False)
                    except OSError:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    return found


def stamp(status: os.stat_result) -> str:
    """A program can set the time of modification back, but not `ctime`."""
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
