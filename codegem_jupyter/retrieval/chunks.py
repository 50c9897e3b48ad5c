"""Cutting text into chunks. Cuts follow the content, so an edit changes only the chunks that it touches."""

import ast
import hashlib
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MAX_CHARS = 1500
MIN_CHARS = 500
OVERLAP_LINES = 2
OVERLAP_CHARS = 200

_MODIFIERS = (
    r"abstract|async|data|declare|default|export|final|internal|local|mutable|open|private|protected"
    r"|public|pub(?:\(\w+\))?|sealed|static|typedef|unsafe"
)
_KEYWORDS = (
    "class|def|defmodule|defp|enum|fn|fun|func|function|interface|macro|module|object|protocol|record"
    "|struct|trait|type"
)
_DEFINITION = re.compile(
    rf"""^(?:
        [ \t]* (?:(?:{_MODIFIERS})[ ]+)* (?:{_KEYWORDS})\*?[ ]+
            (?:\([^)\n]*\)[ ]*)? (?:\w+\.)* ([^\W\d]\w*)           # after a receiver, as in Go or Ruby
            (?=[ ]*(?:[^\w\s]|$|(?:do|extends|implements|interface|struct)\b))
      | [ \t]* (?:public|private|protected)[ ][\w<>\[\], ?]{{1,80}}?[ ](\w+)\(              # Java, C#
      | [ \t]+ (?:(?:{_MODIFIERS})[ ]+)* (?!if\b|for\b)(\w+)\([^()\n]*\)[^()\n]*\{{$        # JavaScript
      | (?!with\b|assert\b)\w[\w:<>*&, ]{{1,80}}[ *&:](\w+)\([^;\n]*[{{),]$                 # C, C++
      | (?:export[ ]+)? (?:const|let|var|\#define)[ ]+(\w+)
      | ([^\W\d][\w.]*)[ ]*(?:<-|(?::[^=\n]+)?=(?!=))                                       # Python, R
    )""",
    re.MULTILINE | re.VERBOSE,
)
_HEADING = re.compile(r"^#{1,6} +(.{1,80})", re.MULTILINE)

# Python warns of dubious code as it parses. A filter for one file name is safe in any thread.
_PARSED = "<indexed>"
warnings.filterwarnings("ignore", module=_PARSED)


class Passage(NamedTuple):
    """What an encoder reads. It has no path or indentation, so code that moves keeps its vector."""

    title: str
    text: str

    @property
    def key(self) -> int:
        digest = hashlib.sha256(f"{self.title}\n{self.text}".encode()).digest()
        return int.from_bytes(digest[:8], signed=True)


class Chunk(NamedTuple):
    """Whole lines of a file or of a notebook's cell, counted from 1; or one piece of a very long line."""

    start_line: int
    end_line: int
    symbol: str
    text: str
    cell: str | None = None

    @property
    def names(self) -> list[str]:
        """The names that the chunk seems to define, in any of the common languages."""
        return [match[match.lastindex or 0] for match in _DEFINITION.finditer(self.text)]

    @property
    def passage(self) -> Passage:
        lines = filter(None, map(str.strip, self.text.split("\n")))
        return Passage(self.symbol, "\n".join(lines))


def python_chunks(source: str) -> list[Chunk]:
    """A chunk for each function, and for what lies between them. Code that does not parse gets windows."""
    try:
        module = ast.parse(source, _PARSED)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return window_chunks(source)
    lines = source.split("\n")
    return [
        chunk
        for start, stop, symbol in _spans(module.body, lines, 0, len(lines), "")
        for chunk in _windows(lines, start, stop, symbol)
    ]


def window_chunks(source: str, prose: bool = False) -> list[Chunk]:
    """Overlapping windows, each named after its first definition, or in prose its first heading."""
    lines = source.split("\n")
    return [
        window._replace(symbol=next(iter(_HEADING.findall(window.text) if prose else window.names), ""))
        for window in _windows(lines, 0, len(lines), "")
    ]


def _spans(
    body: Sequence[ast.stmt], lines: Sequence[str], start: int, stop: int, owner: str
) -> Iterator[tuple[int, int, str]]:
    """Divide `lines[start:stop]` among the definitions in `body`; the rest belongs to `owner`."""
    for node in body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        first = min(part.lineno for part in (node, *node.decorator_list)) - 1
        while first > start and lines[first - 1].lstrip().startswith("#"):
            first -= 1
        yield start, first, owner
        name = f"{owner}.{node.name}" if owner else node.name
        start = node.end_lineno or node.lineno
        if isinstance(node, ast.ClassDef):
            yield from _spans(node.body, lines, first, start, name)
        else:
            yield first, start, name
    yield start, stop, owner


def _windows(lines: Sequence[str], start: int, stop: int, symbol: str) -> Iterator[Chunk]:
    while stop > start and not lines[stop - 1].strip():
        stop -= 1
    floor = start
    while start < stop:
        line = lines[start]
        if not line.strip():
            start += 1
        elif len(line) > MAX_CHARS:
            start = floor = start + 1
            pieces = (line[at : at + MAX_CHARS] for at in range(0, len(line), MAX_CHARS))
            yield from (Chunk(start, start, symbol, piece) for piece in pieces if piece.strip())
        else:
            first, end = _overlap(lines, floor, start), _cut(lines, start, stop)
            text = "\n".join(lines[first:end]).rstrip()
            yield Chunk(first + 1, first + 1 + text.count("\n"), symbol, text)
            floor, start = start, end


def _overlap(lines: Sequence[str], floor: int, start: int) -> int:
    """Where a window starts once it has taken in a little of the one before."""
    for first in range(max(floor, start - OVERLAP_LINES), start):
        if lines[first].strip() and sum(len(line) + 1 for line in lines[first:start]) <= OVERLAP_CHARS:
            return first
    return start


def _cut(lines: Sequence[str], start: int, stop: int) -> int:
    """Where the window from `start` ends: at `stop` if all fits, else at the best seam within reach."""
    size, seams = 0, []
    for at in range(start, stop):
        if size >= MIN_CHARS and lines[at].strip():
            seams.append(at)
        size += len(lines[at]) + 1
        if size > MAX_CHARS + 1:
            return min(reversed(seams), key=lambda seam: _roughness(lines, seam), default=at)
    return stop


def _roughness(lines: Sequence[str], at: int) -> tuple[bool, int, int]:
    """A good cut follows a blank line and is little indented. A hash settles ties."""
    line = lines[at]
    return (
        bool(lines[at - 1].strip()),
        len(line) - len(line.lstrip()),
        zlib.crc32(line.encode(errors="replace")),
    )
