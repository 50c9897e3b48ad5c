"""Which conversation a notebook (or the terminal) is in, and where each of its prompt cells last ran."""

import functools
import json
import re
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from codegem_jupyter.errors import ToolError, refuse_newer
from codegem_jupyter.folders import state_folder, write_state
from codegem_jupyter.notebook.file import notebook_cells
from codegem_jupyter.text import digest

FORMAT = 1


@dataclass
class Bookmark:
    root: Path
    notebook: str = ""  # its path; empty for the terminal
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    current: str = ""
    mode: str = ""  # as picked in the panel
    prompts: dict[str, str] = field(default_factory=dict)  # cell id -> conversation
    commands: dict[str, str] = field(default_factory=dict)  # cell id -> the command that it has carried out
    cell_ids: list[str] = field(default_factory=list)  # to recognise the notebook under another name
    sources: dict[str, str] = field(default_factory=dict)  # cell id -> its text's digest, for VS Code

    @classmethod
    def of_terminal(cls, root: Path) -> "Bookmark":
        return next((mark for mark in _all(root) if not mark.notebook), cls(root))

    @classmethod
    def of_notebook(cls, root: Path, notebook: Path, running_cell: str | None = None) -> "Bookmark":
        """Follows a rename. A copy, or a new notebook under an old name, starts fresh."""
        marks = [mark for mark in _all(root) if mark.notebook]
        ids = _cell_ids(notebook)
        known = {*(ids or ()), running_cell}
        related = [mark for mark in marks if not known.isdisjoint([*mark.cell_ids, *mark.prompts])]
        candidates = (
            [mark for mark in related if mark.notebook == str(notebook)]
            or [mark for mark in related if not Path(mark.notebook).exists()]
            or [
                mark
                for mark in marks
                if mark.notebook == str(notebook)
                and (ids is None or not mark.cell_ids or _has_any(notebook, mark.sources))
            ]
        )
        found = candidates[0] if candidates else cls(root)
        found.notebook, found.cell_ids = str(notebook), ids or found.cell_ids
        return found

    @staticmethod
    def notebooks(root: Path) -> dict[str, str]:
        """The name of the notebook that is in each conversation, or has a prompt cell there."""
        marks = [mark for mark in reversed(_all(root)) if mark.notebook]
        return {name: Path(it.notebook).stem for it in marks for name in (it.current, *it.prompts.values())}

    def save(self) -> None:
        path = _folder(self.root) / f"{self.id}.json"
        self.cell_ids = _cell_ids(Path(self.notebook)) or self.cell_ids
        content = {name: value for name, value in asdict(self).items() if name != "root"}
        if not self.sources:  # an earlier release can then still read it
            del content["sources"]
        write_state(path, json.dumps({"format": FORMAT, **content}).encode())


def source_digest(source: str) -> str:
    return digest(source.replace("\r\n", "\n").strip())


def _has_any(notebook: Path, sources: dict[str, str]) -> bool:
    with suppress(ToolError, OSError):
        cells = notebook_cells(notebook) if sources else []
        return any(source_digest(cell.source) in sources.values() for cell in cells)
    return False


def _all(root: Path) -> list[Bookmark]:
    """Newest first. A damaged one only costs the way to its conversation, which `resume` finds again."""
    marks = []
    for path in sorted(_folder(root).glob("*.json"), key=lambda path: -path.stat().st_mtime_ns):
        with suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads(path.read_bytes())
            refuse_newer(path, content.pop("format"), FORMAT)
            marks.append(Bookmark(root, **content))
    return marks


def _cell_ids(notebook: Path) -> list[str] | None:
    """None where the file cannot tell: it is unsaved, or of a format without ids."""
    status = notebook.stat() if notebook.is_file() else None
    return status and _scan(notebook, (status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=1)
def _scan(notebook: Path, version: object) -> list[str] | None:
    data = notebook.read_bytes()
    # A scan, because parsing a large notebook would delay the first prompt.
    ids = [found.decode() for found in re.findall(rb'"id": ?"([\w-]{1,64})"', data)]
    return ids if ids or b'"cells": []' in data else None


def _folder(root: Path) -> Path:
    return state_folder(root) / "bookmarks"
