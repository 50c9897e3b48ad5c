"""A notebook's JSON. Changes are spliced into its text, so that every other byte stays as it was."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from codegem_jupyter.errors import ToolError
from codegem_jupyter.files import read_existing, split_lines
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import Cell, CellChange

EMPTY = """{
 "cells": [],
 "metadata": {
  "kernelspec": {
   "display_name": "Python 3",
   "language": "python",
   "name": "python3"
  }
 },
 "nbformat": 4,
 "nbformat_minor": 5
}
"""

_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def notebook_cells(path: Path) -> list[Cell]:
    """The cells of a notebook on disk, unmasked. Raises `ToolError` if it cannot be read as one."""
    return NotebookFile(read_existing(path), path).cells


class NotebookFile:
    def __init__(self, data: bytes, path: Path) -> None:
        self._path = path
        try:
            self._text = data.decode("utf-8-sig") if data.strip() else EMPTY
            self._json = json.loads(self._text)
            self.cells = _cells(self._json)
        except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
            cause = error if isinstance(error, ValueError) else "its structure is not a notebook's"
            raise ToolError(
                f"{path} is damaged ({cause}), and was left alone. Restore it from Git or .ipynb_checkpoints."
            ) from None

    @property
    def is_python(self) -> bool:
        match self._json.get("metadata"):
            case {"kernelspec": {"language": str(language)}} | {"language_info": {"name": str(language)}}:
                return language.lower().startswith("python")
        return True

    def extras(self, ids: Sequence[str]) -> dict[str, JSONObject]:
        stored = zip(self.cells, self._json.get("cells", ()), strict=False)  # format 3 has none to give
        return {cell.id: _extras(fields) for cell, fields in stored if cell.id in ids}

    def changed(self, changes: Sequence[CellChange]) -> str:
        """The file's text after `changes`."""
        if self._json["nbformat"] == 3:
            raise ToolError(
                f"{self._path} is in notebook format 3, which can only be read. Convert it first: "
                f"jupyter nbconvert --to notebook --inplace {self._path.name}"
            )
        text, style = self._text, _Style(self._text)
        array = {member.key: member for member in _members(text)}["cells"]
        stored = {
            cell.id: text[member.start : member.end]
            for cell, member in zip(self.cells, _members(text, array.start), strict=True)
        }
        originals = {(cell.id, cell.kind): cell.source for cell in self.cells}
        order = list(stored)
        for change in changes:
            if change.new is None:
                order.remove(change.id)
                continue
            if change.old is None:
                order.insert(order.index(change.after) + 1 if change.after else 0, change.id)
            # A moved cell comes as a deletion and an insertion, and keeps its JSON like any other.
            if change.old is None and (change.new_extras or (change.id, change.kind) not in originals):
                extras = change.new_extras or _converted(stored.get(change.id, "{}"), change.kind)
                stored[change.id] = style.dump(self._new_cell(change.id, change.kind, change.new, extras), 2)
            elif originals.get((change.id, change.kind)) != change.new:
                stored[change.id] = _with_source(stored[change.id], change.new, change.new_extras, style)
        return text[: array.start] + style.cell_list([stored[name] for name in order]) + text[array.end :]

    def _new_cell(self, cell_id: str, kind: str, source: str, extras: JSONObject) -> JSONObject:
        cell: JSONObject = {"execution_count": None, "outputs": []} if kind == "code" else {}
        cell |= _extras(extras) | {"cell_type": kind, "source": split_lines(source)}
        if isinstance(minor := self._json.get("nbformat_minor"), int) and minor >= 5:
            cell["id"] = cell_id
        return dict(sorted(cell.items()))


def _extras(cell: JSONObject) -> JSONObject:
    """Without the editor's mark of trust, which a file can neither keep nor claim."""
    metadata = {key: value for key, value in (cell.get("metadata") or {}).items() if key != "trusted"}
    others = {key: value for key, value in cell.items() if key not in ("id", "cell_type", "source")}
    return others | {"metadata": metadata}


def _converted(cell: str, kind: str) -> JSONObject:
    """What a cell keeps when it becomes one of another type."""
    kept = ("metadata",) if kind == "code" else ("metadata", "attachments")
    return {key: value for key, value in json.loads(cell).items() if key in kept}


def _cells(notebook: JSONObject) -> list[Cell]:
    if notebook["nbformat"] == 3:
        stored = [_from_format_3(cell) for sheet in notebook["worksheets"] for cell in sheet["cells"]]
    elif notebook["nbformat"] != 4:
        raise ValueError(f"format {notebook['nbformat']!r} is unknown")
    elif not isinstance(stored := notebook["cells"], list):
        raise TypeError
    cells, uses = [], Counter[str]()
    for cell in stored:
        source = "".join(cell["source"])
        # Before format 4.5 a cell is named after its source: a position would soon mean another cell.
        name = cell.get("id") or cell.get("metadata", {}).get("id")
        if not (isinstance(name, str) and _ID.fullmatch(name)):
            name = f"{zlib.crc32(source.encode(errors='replace')):08x}"
        uses[name] += 1
        if cell["cell_type"] not in ("code", "markdown", "raw"):
            raise ValueError(f"the cell type {cell['cell_type']!r} is unknown")
        outputs = tuple(output for output in cell.get("outputs") or () if isinstance(output, dict))
        count = cell.get("execution_count")
        unique = name if uses[name] == 1 else f"{name}-{uses[name]}"
        cells.append(Cell(unique, cell["cell_type"], source, outputs, count if type(count) is int else None))
    return cells


def _from_format_3(cell: JSONObject) -> JSONObject:
    source = "".join(cell.get("input") or cell.get("source") or "")
    if cell["cell_type"] == "heading":
        return {"cell_type": "markdown", "source": f"{'#' * min(cell.get('level', 1), 6)} {source}"}
    media = {"text": "text/plain", "html": "text/html", "png": "image/png", "jpeg": "image/jpeg"}
    outputs = [
        output | {"data": {media[key]: value for key, value in output.items() if key in media}}
        for output in cell.get("outputs", ())
    ]
    return cell | {"source": source, "outputs": outputs, "execution_count": cell.get("prompt_number")}


class _Member(NamedTuple):
    key: str  # empty in an array
    value: Any
    start: int
    end: int


def _members(text: str, start: int = 0) -> Iterator[_Member]:
    """The values in the valid JSON object or array that begins at `start`, with their places."""

    def skip(position: int) -> int:
        return match.end() if (match := _PUNCTUATION.match(text, position)) else position

    start = skip(start)
    position, key = skip(start + 1), ""
    while text[position] not in "]}":
        if text[start] == "{":
            key, position = _DECODER.raw_decode(text, position)
            position = skip(position)
        value, end = _DECODER.raw_decode(text, position)
        yield _Member(key, value, position, end)
        position = skip(end)


class _Style:
    """How a file lays out its JSON."""

    def __init__(self, text: str) -> None:
        opening = re.match(r"\s*\{(\r?\n)([ \t]*)", text)
        self._newline, self._indent = opening.groups() if opening else ("", "")
        space = " " if re.match(r'\s*\{\s*"[^"]*": ', text) else ""
        self._separators = ("," if opening else f",{space}", f":{space}")
        self._escapes = text.isascii() and bool(re.search(r"\\u(?!00[0-7])", text))

    def _margin(self, depth: int) -> str:
        return self._newline + self._indent * depth

    def dump(self, value: object, depth: int) -> str:
        indent = self._indent if self._newline else None
        text = json.dumps(value, indent=indent, separators=self._separators, ensure_ascii=self._escapes)
        return text.replace("\n", self._margin(depth))

    def cell_list(self, cells: Sequence[str]) -> str:
        inner = self._separators[0].join(self._margin(2) + cell for cell in cells)
        return f"[{inner}{self._margin(1)}]" if cells else "[]"


def _with_source(cell: str, source: str, extras: JSONObject | None, style: _Style) -> str:
    """The JSON of `cell` with another source, and with no outputs but those in `extras`."""
    cleared: Mapping[str, object] = {"outputs": [], "execution_count": None}
    for key, value, start, end in reversed(list(_members(cell))):
        if key == "source":
            new = style.dump(source if value and isinstance(value, str) else split_lines(source), 3)
        elif key in cleared:
            new = style.dump((extras or {}).get(key, cleared[key]), 3)
        else:
            continue
        cell = cell[:start] + new + cell[end:]
    return cell
