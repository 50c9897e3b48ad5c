"""Comparing lines, in time that grows with the length of the text and not with its square."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

from codegem_jupyter.files import printable, split_lines

CONTEXT = 3
_FEW_PAIRS = 40_000  # of lines, for difflib to weigh against each other


class Difference(NamedTuple):
    """The lines `old` gave way to the lines `new`."""

    old: range
    new: range


def differences(old: Sequence[str], new: Sequence[str]) -> list[Difference]:
    rows, columns = _without_common_ends(old, new, range(len(old)), range(len(new)))
    anchors = [
        (rows.start - 1, columns.start - 1),
        *_anchors(old, new, rows, columns),
        (rows.stop, columns.stop),
    ]
    found = []
    for (old_from, new_from), (old_to, new_to) in pairwise(anchors):
        if old[old_from + 1 : old_to] != new[new_from + 1 : new_to]:
            found += _between(old, new, range(old_from + 1, old_to), range(new_from + 1, new_to))
    return found


def _without_common_ends(old: Sequence[str], new: Sequence[str], rows: range, columns: range) -> Difference:
    left, right = old[rows.start : rows.stop], new[columns.start : columns.stop]
    head = sum(takewhile(bool, map(eq, left, right)))
    tail = sum(takewhile(bool, map(eq, reversed(left[head:]), reversed(right[head:]))))
    return Difference(rows[head : len(rows) - tail], columns[head : len(columns) - tail])


def _anchors(old: Sequence[str], new: Sequence[str], rows: range, columns: range) -> list[tuple[int, int]]:
    """The longest ordered chain of lines that occur once on each side, as in patience diff."""
    in_old, in_new = Counter(old[i] for i in rows), Counter(new[j] for j in columns)
    places = {new[j]: j for j in columns if in_new[new[j]] == 1 == in_old[new[j]]}
    pairs = [(i, places[old[i]]) for i in rows if old[i] in places]
    ends: list[int] = []  # the least place in `new` at which a chain of each length ends
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _between(old: Sequence[str], new: Sequence[str], rows: range, columns: range) -> list[Difference]:
    rows, columns = _without_common_ends(old, new, rows, columns)
    if len(rows) * len(columns) <= _FEW_PAIRS:
        matcher = SequenceMatcher(None, [old[i] for i in rows], [new[j] for j in columns], autojunk=False)
        opcodes = matcher.get_opcodes()
        return [Difference(rows[a:b], columns[c:d]) for tag, a, b, c, d in opcodes if tag != "equal"]
    if len(rows) == len(columns):
        pairs = zip(rows, columns, strict=True)
        return [Difference(range(i, i + 1), range(j, j + 1)) for i, j in pairs if old[i] != new[j]]
    return [Difference(rows, columns)]


def unified(name: str, before: str | None, after: str) -> str:
    """A unified diff; empty if nothing differs. `before` is None for a new file."""
    if before == after:
        return ""
    origin = "/dev/null" if before is None else f"a/{name}"
    return printable(f"--- {origin}\n+++ b/{name}\n{hunks(before or '', after, name.endswith('.ipynb'))}")


def hunks(before: str, after: str, has_cells: bool = False) -> str:
    old, new = split_lines(before), split_lines(after)
    groups: list[list[Difference]] = []
    for difference in differences(old, new):
        if not groups or difference.old.start - groups[-1][-1].old.stop > 2 * CONTEXT:
            groups.append([])
        groups[-1].append(difference)
    return "".join(_hunk(old, new, group, has_cells) for group in groups)


def _hunk(old: Sequence[str], new: Sequence[str], group: Sequence[Difference], has_cells: bool) -> str:
    first, last = group[0], group[-1]
    lead, trail = min(CONTEXT, first.old.start), min(CONTEXT, len(old) - last.old.stop)
    lines, position = [], first.old.start - lead
    for removed, added in group:
        lines += [f" {line}" for line in old[position : removed.start]]
        lines += [f"-{old[i]}" for i in removed] + [f"+{new[j]}" for j in added]
        position = removed.stop
    lines += [f" {line}" for line in old[position : position + trail]]
    old_place = _place(first.old.start - lead, last.old.stop + trail)
    new_place = _place(first.new.start - lead, last.new.stop + trail)
    body = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    # Where git would name the function that the hunk starts in, this names the cell.
    start = first.old.start - lead
    above = reversed(old[:start]) if has_cells and not lines[0].startswith("# %% ", 1) else ()
    cell = next((f" {line.rstrip()}" for line in above if line.startswith("# %% ")), "")
    return f"@@ -{old_place} +{new_place} @@{cell}\n{''.join(body)}"


def _place(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"
