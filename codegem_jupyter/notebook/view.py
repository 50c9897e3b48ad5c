"""A notebook as text: cells under `# %% [id]` lines, each with a digest of its outputs on `#>` lines."""

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from codegem_jupyter.diffs import differences
from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import Cell, CellChange
from codegem_jupyter.notebook.outputs import output_text
from codegem_jupyter.secrets import Secrets

DIGEST_LINES = 8
DIGEST_WIDTH = 160

_MARK = r"# ?%%(?:[ \t\[].*|\r)?$"
_HEADER = re.compile(rf"^({_MARK})\n?", re.MULTILINE)
_PRINTED_HEADER = re.compile(r"# %% (?:\[(?:markdown|raw)\] )?\[[\w-]+\]")
_LABEL = re.compile(r"\[([^\[\]]*)\]")
_DIGEST = re.compile(r"^#>.*\n?", re.MULTILINE)
_TO_ESCAPE = re.compile(rf"^(?=\\*(?:{_MARK}|#>))", re.MULTILINE)
_ESCAPE = re.compile(rf"^\\(?=\\*(?:{_MARK}|#>))", re.MULTILINE)
_PAYLOAD = re.compile(r";base64,([A-Za-z0-9+/=]{100,})")
_FOLDED = re.compile(r";base64,(…[0-9a-f]{8})")
_KINDS = {"code": "code", "markdown": "markdown", "md": "markdown", "raw": "raw"}


def cell_text(cell: Cell) -> str:
    source = _TO_ESCAPE.sub(r"\\", fold_payloads(cell.source))
    return f"{_header(cell)}\n{source}\n"


def _header(cell: Cell) -> str:
    return f"# %% [{cell.id}]" if cell.kind == "code" else f"# %% [{cell.kind}] [{cell.id}]"


def sources(cells: Sequence[Cell]) -> str:
    """The view without outputs, unmasked. This is what an edit changes."""
    return "".join(map(cell_text, cells))


def render(cells: Sequence[Cell], secrets: Secrets, *, outputs: bool) -> list[str]:
    """What a model reads of each cell, masked."""
    texts, latest = [], 0
    for cell in cells:
        notes = list(_remarks(cell, latest))
        if cell.outputs:
            notes += _digest(cell.outputs, secrets) if outputs else ["(output not shared)"]
        texts.append(secrets.mask(cell_text(cell)) + "".join(f"#> {note}\n" for note in notes))
        latest = max(latest, cell.execution_count or 0)
    return texts


def fold_payloads(text: str) -> str:
    """`text` with a short token in place of each embedded file."""
    return _PAYLOAD.sub(lambda match: f";base64,{_token(match[1])}", text)


def _token(payload: str) -> str:
    return f"…{zlib.crc32(payload.encode()):08x}"


def _remarks(cell: Cell, latest_above: int) -> Iterator[str]:
    if cell.edited:
        yield "(edited since it ran)"
    if cell.execution_count and cell.execution_count < latest_above:
        yield f"(out of order: ran as [{cell.execution_count}], before [{latest_above}] above)"


def _digest(outputs: Sequence[JSONObject], secrets: Secrets) -> list[str]:
    text = "\n".join(output_text(output).rstrip() for output in outputs)
    lines = secrets.mask(text).split("\n")
    if (surplus := len(lines) - DIGEST_LINES) > 1:
        lines[DIGEST_LINES - 2 : -2] = [f"… {surplus:,} more lines"]
    last_frames = (fold_payloads(line.rstrip().rpartition("\r")[2]) for line in lines)
    return [line if len(line) <= DIGEST_WIDTH else f"{line[:DIGEST_WIDTH]}…" for line in last_frames if line]


def without_digests(text: str) -> str:
    return _DIGEST.sub("", text)


def fixed_spans(text: str) -> list[tuple[int, int]]:
    """The parts of a view that an edit may take whole, but not cut into."""
    return [match.span(1) for pattern in (_HEADER, _FOLDED) for match in pattern.finditer(text)]


def parse(text: str, known: Sequence[Cell] = ()) -> list[Cell]:
    """The cells of a view. One keeps the id of a `known` cell if it is the first to name it."""
    unclaimed = {cell.id: cell for cell in known}
    payloads = {_token(payload): payload for cell in known for payload in _PAYLOAD.findall(cell.source)}
    preamble, *parts = _HEADER.split(_with_headers_apart(text, known))
    sections = [("", preamble)] * bool(preamble.strip()) + list(zip(parts[::2], parts[1::2], strict=True))
    cells = []
    for header, body in sections:
        labels = _LABEL.findall(header)
        original = next((unclaimed.pop(label) for label in reversed(labels) if label in unclaimed), None)
        if original and cell_text(original) == f"{header}\n{body}":
            cells.append(original)
            continue
        if original:
            labels.remove(original.id)
        kind = next((_KINDS[label] for label in labels if label in _KINDS), "code")
        source = _title(header) + _unfolded(_ESCAPE.sub("", body), payloads)
        cells.append(_revised(original, kind, source) if original else _new_cell(kind, source))
    return cells


def _with_headers_apart(text: str, known: Sequence[Cell]) -> str:
    """An edit that drops a line break beside a header does not mean to join two cells."""
    quoted = {header for cell in known for header in _PRINTED_HEADER.findall(cell.source)}
    headers = {_header(cell) for cell in known} - quoted

    def apart(match: re.Match[str]) -> str:
        before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        if match[0] not in headers:
            return match[0]
        return "\n" * (before not in ("", "\n")) + match[0] + "\n" * (after not in " \r\n")

    return _PRINTED_HEADER.sub(apart, text)


def _title(header: str) -> str:
    """Words on a header line, as in `# %% Load the data`, become the cell's first line."""
    words = _LABEL.sub("", header.partition("%%")[2]).strip()
    return f"# {words}\n" if words else ""


def _new_cell(kind: str, source: str) -> Cell:
    return Cell(os.urandom(4).hex(), kind, source.strip("\r\n"))


def _unfolded(source: str, payloads: dict[str, str]) -> str:
    try:
        return _FOLDED.sub(lambda match: f";base64,{payloads[match[1]]}", source)
    except KeyError as token:
        raise ToolError(
            f"{token} stands for a file embedded in another notebook, and cannot be copied."
        ) from None


def _revised(cell: Cell, kind: str, source: str) -> Cell:
    """Blank lines before the next header are layout, and no reason to clear a cell's outputs."""
    ending = cell.source[len(cell.source.rstrip("\r\n")) :]
    return replace(cell, kind=kind, source=source.rstrip("\r\n") + ending)


def changes(before: Sequence[Cell], after: Sequence[Cell]) -> list[CellChange]:
    """What turns one list into the other. A cell that moves or changes kind is deleted, then inserted."""
    old_keys, new_keys = ([f"{cell.kind} {cell.id}" for cell in cells] for cells in (before, after))
    found = differences(old_keys, new_keys)
    inserted = {j for _, added in found for j in added}
    result = [
        CellChange(before[i].id, before[i].kind, before[i].source, None, before[i - 1].id if i else None)
        for removed, _ in reversed(found)
        for i in reversed(removed)
    ]
    old_sources = {cell.id: cell.source for cell in before}
    for j, cell in enumerate(after):
        old = None if j in inserted else old_sources[cell.id]
        if old != cell.source:
            result.append(CellChange(cell.id, cell.kind, old, cell.source, after[j - 1].id if j else None))
    return result
