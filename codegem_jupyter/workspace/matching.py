"""Locating the text that an edit names, and replacing it.

Forgiveness serves only to find the place: whatever the edit does not change keeps its real bytes.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from operator import eq

from codegem_jupyter.diffs import differences

TAB = 4
WIDEST_MARGIN = 200
MOST_MATCHES = 10_000  # `find` stops one beyond this
# One character for one, so that a place in the plain text is the same place in the real one.
_PLAIN = str.maketrans("‘’‚‛“”„‟‐‑‒–—―−\u00a0\u2009\u202f\u3000", "''''\"\"\"\"-------    ")
_CRLF = re.compile(r"\r\n")


@dataclass(frozen=True)
class Match:
    """`text[start:end]` is what the model called `old`, line for line, and becomes `new`."""

    start: int
    end: int
    old: str
    new: str
    forgiven: str = ""


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n")


def find(text: str, old: str, new: str, atoms: Sequence[tuple[int, int]] = ()) -> list[Match]:
    """The matches of the strictest kind that has any. None may cut into one of the spans `atoms`."""
    flat, old, new = with_line_feeds(text), with_line_feeds(old), with_line_feeds(new)
    dropped = [match.start() - count for count, match in enumerate(_CRLF.finditer(text))]
    cuts = _cutter(atoms)
    for locate in (_exactly, _but_for_punctuation, _but_for_spacing):
        matches = []
        for match in locate(flat, old, new):
            start, end = (place + bisect_left(dropped, place) for place in (match.start, match.end))
            if not (cuts(start) or cuts(end)):
                matches.append(Match(start, end, match.old, match.new, match.forgiven))
            if len(matches) > MOST_MATCHES:
                break
        if matches:
            return matches
    return []


def _cutter(atoms: Sequence[tuple[int, int]]) -> Callable[[int], bool]:
    """Tells whether a place is strictly inside a span: more of them have begun there than ended."""
    starts, ends = sorted(start for start, _ in atoms), sorted(end for _, end in atoms)
    return lambda place: bisect_left(starts, place) > bisect_left(ends, place + 1)


def _places(text: str, part: str) -> Iterator[int]:
    place = -1
    while (place := text.find(part, place + 1)) >= 0:
        yield place


def _exactly(text: str, old: str, new: str) -> Iterator[Match]:
    # A line that is quoted with too little indentation does match. But lines added to it would not fit,
    # and deleting it would leave the rest of its indentation to the next line.
    adds_lines = old[0] in " \t" and "\n" not in old.rstrip() and "\n" in new.rstrip()
    deletes_lines = old.endswith("\n") and bool(old.partition("\n")[0].strip()) and not new
    for start in _places(text, old):
        margin = text[max(start - WIDEST_MARGIN, 0) : start].rpartition("\n")[2]
        if (adds_lines or deletes_lines) and margin.isspace() and len(margin) < WIDEST_MARGIN:
            yield Match(start - len(margin), start + len(old), old, _shifted(new, margin), "indentation")
        else:
            yield Match(start, start + len(old), old, new)


def _shifted(text: str, margin: str) -> str:
    return "\n".join(margin + line if line.strip() else line for line in text.split("\n"))


def _but_for_punctuation(text: str, old: str, new: str) -> Iterator[Match]:
    for start in _places(text.translate(_PLAIN), old.translate(_PLAIN)):
        yield Match(start, start + len(old), old, new, "quotes and dashes")


def _but_for_spacing(text: str, old: str, new: str) -> Iterator[Match]:
    """Whole lines that differ in trailing spaces, blank lines around them, or consistent indentation."""
    deletes_lines = old.endswith("\n") and not new
    old_lines, new_lines = _without_blank_edges(old.split("\n"), new.split("\n"))
    if not old_lines:
        return
    lines, uses_tabs = text.split("\n"), "\n\t" in text
    bare, row, start, seen = _bare(lines), 0, 0, 0
    for place in _places(bare, _bare(old_lines)):
        skipped = bare.count("\n", seen, place)
        start += sum(map(len, lines[row : row + skipped])) + skipped
        row, seen = row + skipped, place
        real = lines[row : row + len(old_lines)]
        if indent := _indenter(old_lines, real, uses_tabs):
            end = start + len("\n".join(real))
            fitted_old, fitted_new = ("\n".join(map(indent, side)) for side in (old_lines, new_lines))
            if deletes_lines and end < len(text):
                end, fitted_old = end + 1, f"{fitted_old}\n"
            yield Match(start, end, fitted_old, fitted_new, "indentation and trailing spaces")


def _without_blank_edges(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    for edge in (0, -1):
        while old and not old[edge].strip():
            old.pop(edge)
            if new and not new[edge].strip():
                new.pop(edge)
    return old, new


def _bare(lines: Sequence[str]) -> str:
    return "\n".join(["", *map(str.strip, lines), ""]).translate(_PLAIN)


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _width(margin: str) -> int:
    return len(margin.expandtabs(TAB))


def _indenter(old: Sequence[str], real: Sequence[str], file_uses_tabs: bool) -> Callable[[str], str] | None:
    """What turns the model's indentation into the file's, if `old` is nested as `real` is."""
    pairs = {(_margin(seen), _margin(line)) for seen, line in zip(old, real, strict=True) if line.strip()}
    widths = sorted({(_width(seen), _width(margin)) for seen, margin in pairs})
    (low, real_low), (high, real_high) = widths[0], widths[-1]
    scale = (real_high - real_low) / (high - low) if high > low else 1
    if scale <= 0 or any(round(real_low + (seen - low) * scale) != width for seen, width in widths):
        return None
    known: Mapping[str, str] = dict(pairs)
    margins = "".join(known.values())
    uses_tabs = "\t" in margins if margins else file_uses_tabs

    def indent(line: str) -> str:
        margin = _margin(line)
        width = max(0, round(real_low + (_width(margin) - low) * scale))
        fitted = "\t" * (width // TAB) + " " * (width % TAB) if uses_tabs else " " * width
        return known.get(margin, fitted) + line[len(margin) :] if line.strip() else line

    return indent


def replace(text: str, matches: Sequence[Match]) -> str:
    """`text` with each match replaced. The matches must not overlap."""
    parts, position, is_mixed = [], 0, 0 < text.count("\r\n") < text.count("\n")
    ending = ending_at(text, 0)
    for match in matches:
        ending = ending_at(text, match.end) if is_mixed else ending
        real = text[match.start : match.end]
        parts += [text[position : match.start], rewritten(real, match.old, match.new, ending)]
        position = match.end
    return "".join([*parts, text[position:]])


def ending_at(text: str, place: int) -> str:
    """The ending of the line at `place`, or of the last line that has one."""
    if (feed := text.find("\n", place)) < 0:
        feed = text.rfind("\n")
    return "\r\n" if feed > 0 and text[feed - 1] == "\r" else "\n"


def rewritten(real: str, old: str, new: str, ending: str) -> str:
    """`new`, with each line that it shares with `old` taken from `real`, and the endings found there."""
    if "\n" not in old and "\n" not in new:
        return _respelled(real, old, new)
    pieces = re.split(r"(\r?\n)", real)
    lines = list(zip(pieces[::2], [*pieces[1::2], ending], strict=True))
    old_lines, new_lines = old.split("\n"), new.split("\n")
    result, position = [], 0
    for removed, added in differences(old_lines, new_lines):
        result += lines[position : removed.start]
        nearest = removed or [max(removed.start - 1, 0)]
        for count, j in enumerate(added):
            i = nearest[min(count, len(nearest) - 1)]
            line, end = lines[i]
            result.append((_respelled(line, old_lines[i], new_lines[j]), end))
        position = removed.stop
    *whole, (last, _) = result + lines[position:]
    return "".join(line + end for line, end in whole) + last


def _respelled(real: str, old: str, new: str) -> str:
    """The line `new`, with the real punctuation in the words at either end that it shares with `old`."""
    real = real[: len(old)]  # it may have trailing spaces too
    if real == old or real.translate(_PLAIN) != old.translate(_PLAIN):
        return new
    head = _shared_words(old, new)
    tail = _shared_words(old[head:][::-1], new[head:][::-1])
    return real[:head] + new[head : len(new) - tail] + real[len(real) - tail :]


def _shared_words(one: str, other: str) -> int:
    """The length of the whole words with which both begin."""
    return max(one.rfind(" ", 0, sum(takewhile(bool, map(eq, one, other)))), 0)


def nearest(lines: Sequence[str], old: str) -> range:
    """The lines that look most like `old`. Good enough to suggest a place, never to write there."""
    wanted = [line.strip()[:200] for line in old.strip().split("\n")[:30]]
    words = set(re.findall(r"\w+", " ".join(wanted)))
    bare = [line.strip()[:200] for line in lines[:100_000]]
    shared = Counter({line: len(words.intersection(re.findall(r"\w+", line))) for line in set(bare)})
    candidates = [line for line, _ in shared.most_common(60)]
    offsets = {
        close: offset
        for offset, line in enumerate(wanted)
        for close in get_close_matches(line, candidates, n=1, cutoff=0.55)
        if close
    }
    votes = Counter(max(row - offsets[line], 0) for row, line in enumerate(bare) if line in offsets)
    if not votes:
        return range(0)
    start = votes.most_common(1)[0][0]
    return range(max(start - 1, 0), min(start + len(wanted) + 1, len(lines)))
