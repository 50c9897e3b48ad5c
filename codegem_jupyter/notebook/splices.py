"""The ranges in which two texts differ, for an editor to replace without moving anyone's cursor."""

from itertools import accumulate, takewhile
from operator import eq

from codegem_jupyter.diffs import differences
from codegem_jupyter.files import split_lines


def splices(old: str, new: str) -> list[tuple[int, int, str]]:
    """Each start, end and new text, last first. Offsets count UTF-16 units, as JavaScript does."""
    before, after = split_lines(old), split_lines(new)
    starts = [0, *accumulate(map(_length, before))]
    found = []
    for removed, added in differences(before, after):
        if len(removed) == len(added):
            parts = [(starts[i], before[i], after[j]) for i, j in zip(removed, added, strict=True)]
        else:
            gone, come = "".join(before[i] for i in removed), "".join(after[j] for j in added)
            parts = [(starts[removed.start], gone, come)]
        for start, gone, come in parts:
            head = _common(gone, come)
            tail = _common(gone[head:][::-1], come[head:][::-1])
            end = start + _length(gone[: len(gone) - tail])
            found.append((start + _length(gone[:head]), end, come[head : len(come) - tail]))
    return found[::-1]


def _common(left: str, right: str) -> int:
    return sum(takewhile(bool, map(eq, left, right)))


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
