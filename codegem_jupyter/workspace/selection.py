"""Which files a search looks at, and their text where it is not the file's own."""

import asyncio
import re
import threading
from collections.abc import Callable
from itertools import islice, takewhile
from pathlib import Path
from typing import TypeVar

from codegem_jupyter.errors import ToolError
from codegem_jupyter.workspace import files, ignore
from codegem_jupyter.workspace.walk import walk
from codegem_jupyter.workspace.workspace import Workspace

MOST_FILES = 200_000

T = TypeVar("T")


async def off_the_loop(work: Callable[[threading.Event], T]) -> T:
    """Run `work` in a thread. The event that it is given is set when nobody waits any longer."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(work, stop)
    finally:
        stop.set()


async def select(workspace: Workspace, target: Path, glob: str = "") -> list[str]:
    """The paths of the files that `target` names, and `glob` if given. It may end in a glob itself."""
    if target.exists() and not target.is_dir():
        return [str(target)]
    start = target
    while not start.exists() and re.search(r"[*?{]", str(start)):
        start = start.parent
    if not start.is_dir():
        raise files.missing(start)
    own_glob = target.relative_to(start).as_posix() if start != target else ""
    filters = [_glob_matcher(pattern) for pattern in (own_glob, glob) if pattern]
    root = workspace.root if start.is_relative_to(workspace.root) else start
    hidden = not Path.home().resolve().is_relative_to(root)

    def collect(stop: threading.Event) -> list[str]:
        found = takewhile(lambda _: not stop.is_set(), walk(root, start, hidden=hidden))
        entries = list(islice(found, MOST_FILES + 1))
        if len(entries) > MOST_FILES:
            raise ToolError(f"{start} has more than {MOST_FILES:,} files. Give a narrower `path`.")
        return [entry.path for name, entry in entries if all(matches(name) for matches in filters)]

    return await off_the_loop(collect)


def _glob_matcher(glob: str) -> Callable[[str], object]:
    """Matches the end of a path, in any case. A word without wildcards may be any part of a name."""
    glob = re.sub(r"^\.?/", "", glob)
    if glob in (".", "") or glob.endswith("/"):
        glob = f"{glob.rstrip('.')}**"
    elif not re.search(r"[*?\[{/]", glob):
        glob = f"*{glob}*"
    choices = [glob]
    if braces := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", glob):
        choices = [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    expression = "|".join(ignore.translate(f"**/{choice}") for choice in choices)
    return re.compile(expression, re.IGNORECASE | re.DOTALL).fullmatch
