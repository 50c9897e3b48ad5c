"""Merging two texts that grew from one."""

from codegem_jupyter.diffs import differences
from codegem_jupyter.files import split_lines


def merge(base: str, ours: str, theirs: str) -> str | None:
    """`base` with the changes of both sides, or None if they changed the same lines in different ways.

    Changes to neighbouring lines merge. Two insertions at one place conflict, as their order is unknown.
    """
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    # With every last line ended, adding a line after it does not count as changing it.
    old = split_lines(base + "\n")
    changes = {
        (removed.start, removed.stop, "".join(new[added.start : added.stop]))
        for new in (split_lines(ours + "\n"), split_lines(theirs + "\n"))
        for removed, added in differences(old, new)
    }
    merged: list[str] = []
    position, previous = 0, None
    for start, stop, text in sorted(changes):
        if start < position or (start, stop) == previous:
            return None
        merged += [*old[position:start], text]
        position, previous = stop, (start, stop)
    return "".join(merged + old[position:]).removesuffix("\n")
