"""Telling the user's own code from what a cell says to CodeGem."""

import re

_OUR_LINE = re.compile(r"(?m)^(\w+\s*=\s*)?%(codegem|config CodeGem|(re)?load_ext codegem).*\n?")


def own_code(source: str) -> str:
    """A cell without what it says to CodeGem. Its settings go too, since they may hold a server's key."""
    if re.search(r"(?m)^\s*%%codegem\b", source):
        return ""
    return _OUR_LINE.sub("", source).strip("\n")
