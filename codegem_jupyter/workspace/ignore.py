"""Globs as Git reads them, and the rules of an ignore file."""

import re
from functools import lru_cache

_TOKEN = re.compile(r"\[[!^]?+\]?+[^\]]*\]|\\?.", re.DOTALL)


class Rules:
    """One ignore file. All its patterns are tried in one match, since every file in a project meets them."""

    def __init__(self, text: str) -> None:
        lines = [re.sub(r"(?<![\\ ]) +$", "", line) for line in text.splitlines()]
        # The last line that matches decides, so it is tried first.
        rules = [line for line in reversed(lines) if line.strip("!/ ") and not line.startswith("#")]
        self._ignores = [not rule.startswith("!") for rule in rules]
        globs = [rule.removeprefix("!") for rule in rules]
        self._names = _Alternatives({n: glob for n, glob in enumerate(globs) if "/" not in glob[:-1]})
        self._paths = _Alternatives({n: glob for n, glob in enumerate(globs) if "/" in glob[:-1]})

    def verdict(self, path: str, name: str) -> bool | None:
        """Whether to ignore it; None if no rule speaks of it. A folder's `path` and `name` end in a slash."""
        first = min(self._names.first(name), self._paths.first(path))
        return self._ignores[first] if first < len(self._ignores) else None


class _Alternatives:
    NONE = 1 << 62

    def __init__(self, globs: dict[int, str]) -> None:
        self._numbers = list(globs)
        # The empty group at the end of each tells which matched, and costs nothing where it does not.
        choices = [
            translate(glob.strip("/")) + ("/()" if glob[-1] == "/" else "/?()") for glob in globs.values()
        ]
        self._match = re.compile("|".join(choices) or "(?!)", re.DOTALL).fullmatch

    def first(self, text: str) -> int:
        match = self._match(text)
        return self._numbers[match.lastindex - 1] if match and match.lastindex else self.NONE


@lru_cache(maxsize=1024)
def rules_of(text: str) -> Rules:
    return Rules(text)


def translate(glob: str) -> str:
    """The regular expression for a glob, in which `*` stays within a name and `**` crosses folders."""
    *folders, name = re.sub(r"(?<![^/])(\*\*/)+", "**/", glob).split("/")
    leading = "".join("(?:[^/]+/)*" if folder == "**" else f"{_name(folder)}/" for folder in folders)
    return leading + (".+" if name == "**" else _name(name))


def _name(glob: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(glob):
        if token == "*":
            runs.append("")
        else:
            runs[-1] += _character(token)
    if len(runs) == 1:
        return runs[0]
    first, *middle, last = runs
    # Atomic groups keep a glob with many stars from backtracking for ever. No name is empty.
    return (first or "(?=[^/])") + "".join(f"(?>[^/]*?{run})" for run in middle) + f"[^/]*{last}"


def _character(token: str) -> str:
    if token == "?":
        return "[^/]"
    if len(token) < 3:
        return re.escape(token[-1])
    negated = token[1] in "!^"
    members = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1], re.DOTALL)
    ranges = "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in members)
    return f"[^/{ranges}]" if negated else f"[{ranges}]"
