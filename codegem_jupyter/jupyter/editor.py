"""The running notebook as the tools see it: live through the extension, else read-only with offered cells."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from codegem_jupyter.errors import ToolError
from codegem_jupyter.folders import working_directory
from codegem_jupyter.jupyter.browser import Link
from codegem_jupyter.jupyter.shell.namespace import KernelNamespace
from codegem_jupyter.notebook.cells import Cell, CellChange, OpenNotebook, OpenText
from codegem_jupyter.notebook.file import notebook_cells
from codegem_jupyter.sessions.bookmark import Bookmark

UNNAMED = "this-notebook.ipynb"  # stands for a notebook or a terminal session that has no known file


class NotebookEditor:
    def __init__(self, namespace: KernelNamespace) -> None:
        self.link: Link | None = None
        self.named: Path | None = None  # the notebook, as far as the kernel can tell without the link
        self.prompt_cell: str | None = None
        self.in_magic = False
        self._namespace = namespace
        self._offers: dict[str, CellChange] = {}
        self._delivered: dict[str, float] = {}

    @property
    def notebook(self) -> Path | None:
        return (self.link and self.link.running) or self.named

    @property
    def running(self) -> Path:
        return self.notebook or working_directory() / UNNAMED

    @property
    def only_offers(self) -> bool:
        return self.link is None

    def bookmark(self, root: Path) -> Bookmark:
        return (
            Bookmark.of_notebook(root, self.notebook, self.prompt_cell) if self.notebook else Bookmark(root)
        )

    async def cells(self, path: Path) -> list[Cell] | None:
        if (live := await self._live_cells(path)) is not None or path != self.running:
            return live
        cells = self._known_cells()
        for offer in self._offers.values():
            ids = [cell.id for cell in cells]
            cell = Cell(offer.id, offer.kind, offer.new or "")
            if offer.id in ids:
                cells[ids.index(offer.id)] = cell
            else:
                cells.insert(ids.index(offer.after) + 1 if offer.after in ids else len(cells), cell)
        return cells

    async def apply(self, path: Path, changes: Sequence[CellChange]) -> None:
        if self.link and await self._live_cells(path) is not None:
            return await self.link.apply(path, changes)
        if not self.in_magic:
            raise ToolError(
                "The notebook cannot be changed: it is not open in JupyterLab with the extension."
            )
        offers = dict(self._offers)
        for change in changes:
            if change.new is not None:
                offers[change.id] = replace(offers.get(change.id, change), new=change.new)
            elif offers.pop(change.id, change).old is not None:
                raise ToolError(
                    "Cells cannot be deleted or moved without the JupyterLab extension. Ask the user."
                )
        self._offers = offers
        return None

    async def open_notebooks(self) -> list[OpenNotebook]:
        return [each for each in await self.link.documents() if each.is_notebook] if self.link else []

    async def open_texts(self, path: Path, *, only_unsaved: bool) -> list[OpenText]:
        return await self.link.texts(path, only_unsaved=only_unsaved) if self.link else []

    def take_offer(self) -> tuple[str, bool]:
        """The one new cell that editors accept from a magic, and whether it restates an old one."""
        offers, self._offers = list(self._offers.values()), {}
        parts = [each.new if each.kind == "code" else indent(each.new, "# ") for each in offers if each.new]
        source = "\n\n".join(map(_joinable, parts) if len(parts) > 1 else parts)
        if not source or self._is_there(source):
            return "", False
        self._delivered[source] = time.time()
        return source, any(offer.old is not None for offer in offers)

    async def _live_cells(self, path: Path) -> list[Cell] | None:
        return await self.link.cells(path) if self.link else None

    def _known_cells(self) -> list[Cell]:
        if self.running.is_file():
            return list(notebook_cells(self.running))
        return [Cell(f"in-{at + 1}", "code", source) for at, source in enumerate(self._namespace.history())]

    def _is_there(self, source: str) -> bool:
        """Whether an earlier run of the prompt cell has left this very cell."""
        if not self.running.is_file():
            return False
        if self._delivered.get(source, 0) > self.running.stat().st_mtime:
            return True
        return any(cell.source == source for cell in self._known_cells())


def _joinable(source: str) -> str:
    """A cell magic works only on a cell's first line, and takes all the rest. As a call it does neither."""
    if not (magic := re.fullmatch(r"\s*%%(\w+) *([^\n]*)\n?(.*)", source, re.DOTALL)):
        return source
    name, line, body = magic.groups()
    quoted = repr(body) if '"""' in body else f'r"""\n{body}\n"""'
    return f"get_ipython().run_cell_magic({name!r}, {line!r}, {quoted})"
