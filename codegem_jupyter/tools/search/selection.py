"""Which files a search looks at, and their text where it is not the file's own."""

import re
import threading
from collections.abc import Callable
from itertools import islice, takewhile
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.walk import rules_of, walk

MOST_FILES = 200_000


async def select(context: TurnContext, target: Path, glob: str = "") -> list[str]:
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
    root = context.root if start.is_relative_to(context.root) else start
    hidden = not Path.home().resolve().is_relative_to(root)

    def collect(stop: threading.Event) -> list[str]:
        found = takewhile(lambda _: not stop.is_set(), walk(root, start, hidden=hidden))
        entries = list(islice(found, MOST_FILES + 1))
        if len(entries) > MOST_FILES:
            raise ToolError(f"{start} has more than {MOST_FILES:,} files. Give a narrower `path`.")
        return [entry.path for name, entry in entries if all(matches(name) for matches in filters)]

    return await in_thread(collect)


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
    rules = rules_of("\n".join(f"**/{choice.lower()}" for choice in choices))
    return lambda path: any(rule.search(path.lower()) for rule, _ in rules)
