"""The `read` tool: text by pages, notebooks as cells, images, tables, PDFs, and a folder's names."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import Image, JSONObject, ToolSpec
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.file import NotebookFile, is_notebook
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.text import counted
from codegem_jupyter.tools import formats
from codegem_jupyter.tools.base import Access, Outcome, object_schema
from codegem_jupyter.tools.file_tool import FileTool, aliases
from codegem_jupyter.workspace.documents import NotebookDocument, TextDocument, open_document
from codegem_jupyter.workspace.images import has_plot, is_image, plots_in, read_image

FOOTER_ROOM = 250
MOST_PLOTS = 3


@dataclass(frozen=True)
class Page:
    text: str
    rows: range  # the lines that it shows whole, counted from 0


class Read(FileTool):
    spec = ToolSpec(
        "read",
        "Read a text file, notebook, PDF or image, or list a folder.",
        object_schema(
            "path",
            path=("string", "File or folder"),
            offset=("integer", "First line, from 1"),
            limit=("integer", "Most lines"),
        ),
    )
    effect = "reads"
    example: Mapping[str, object] = {"path": "src/app.py"}
    aliases = aliases(offset="start_line line_start start from_line", limit="max_lines num_lines n_lines")

    def access(self, arguments: JSONObject) -> Access:
        return self._reading(self.context.resolve(arguments["path"]), "Read")

    async def run(self, path: str, offset: int = 1, limit: int = 0) -> Outcome:
        target = self.context.resolve(path)
        if offset < 0 or limit < 0:
            raise ToolError("`offset` and `limit` cannot be negative. The first line is 1.")
        if is_image(target):
            summary = f"The image {self.context.name(target)}"
            return Outcome(summary, images=(read_image(target),), files=(target,))
        with files.reporting("read", target):
            if target.is_dir():
                return Outcome(self._page(_listing(target), offset, limit).text)
            if formats.is_convertible(target):
                text = await in_thread(partial(formats.as_text, target, self.context.secrets.mask))
                return Outcome(self._page(files.split_lines(text), offset, limit).text, files=(target,))
            try:
                return await self._read(target, offset, limit)
            except files.TooLargeError as error:
                if is_notebook(target):
                    raise
                return Outcome(self._beginning(target, limit, str(error)), files=(target,))

    async def _read(self, path: Path, offset: int, limit: int) -> Outcome:
        document = await open_document(self.context, path)
        if not document.exists:
            raise files.missing(path)
        if isinstance(document, NotebookDocument):
            return self._read_notebook(document, offset, limit)
        return Outcome(self._read_text(document, offset, limit), files=(path,))

    def _read_notebook(self, notebook: NotebookDocument, offset: int, limit: int) -> Outcome:
        """With the last few plots of the cells that end on the page."""
        texts = notebook.render()
        page = self._page(files.split_lines("".join(texts)), offset, limit)
        ends = accumulate(text.count("\n") for text in texts)
        cells = [cell for cell, end in zip(notebook.cells, ends, strict=True) if end - 1 in page.rows]
        plots, remark = _plots(cells, notebook.path) if self.context.settings.share_values else ([], "")
        if not (shown := plots[-MOST_PLOTS:]):
            return Outcome(page.text, files=(notebook.path,))
        names = ", ".join(f"[{name}]" for name, _ in shown)
        others = " For earlier ones, use `offset` and `limit`." * (len(plots) > len(shown))
        text = f"{page.text.rstrip()}\n[The images are from the cells {names}{remark}.{others}]"
        return Outcome(text, images=tuple(image for _, image in shown), files=(notebook.path,))

    def _read_text(self, document: TextDocument, offset: int, limit: int) -> str:
        page = self._page(files.split_lines(document.text), offset, limit)
        self.context.reads.note(document.path, document.text, page.rows)
        if not files.is_valid(document.text):
            return f"{page.text}\n[This file is not UTF-8: \ufffd marks bytes that cannot be shown.]"
        return page.text

    def _beginning(self, path: Path, limit: int, reason: str) -> str:
        """The first lines of a huge file, which is often all that is wanted of a table."""
        text = files.decode(files.read_start(path, files.MB), path)
        room = (self.context.output_limit - FOOTER_ROOM - len(reason)) // 2
        lines = files.split_lines(self._shown(text)[:room])[: limit or 20]
        return f"{''.join(lines).rstrip()}\n[Only the beginning is shown. {reason}]"

    def _shown(self, text: str) -> str:
        return files.printable(self.context.secrets.mask(text)).replace("\r\n", "\n")

    def _page(self, lines: Sequence[str], offset: int, limit: int) -> Page:
        if not lines:
            return Page("[Empty.]", range(0))
        first, room = max(offset - 1, 0), self.context.output_limit - FOOTER_ROOM
        if first >= len(lines):
            raise ToolError(f"`offset` is {offset}, but there are only {counted(len(lines), 'line')}.")
        wanted = lines[first : first + min(limit or room, room)]
        text = self._shown("".join(wanted[: _fitting(wanted, room) + 1]))
        shown = files.split_lines(text)
        rows = range(first, first + _fitting(shown, room))
        if len(rows) == len(lines):
            return Page(text, rows)
        last = max(rows.stop, first + 1)
        onward = f" Continue with offset={last + 1}." if last < len(lines) else ""
        if not rows:
            note = f"Line {last} of {len(lines)} is cut at {room:,} characters; `search` shows other parts."
            return Page(f"{text[:room]}\n[{note}{onward}]", rows)
        body = "".join(shown[: len(rows)]).removesuffix("\n")
        return Page(f"{body}\n[Lines {first + 1}-{last} of {len(lines)}.{onward}]", rows)


def _plots(cells: Sequence[Cell], path: Path) -> tuple[list[tuple[str, Image]], str]:
    """By cell. An editor names its images but sends none, so they come from the same run in the file."""
    plots = [(cell.id, image) for cell in cells for image in plots_in(cell.outputs)]
    if plots or not any(has_plot(output) for cell in cells for output in cell.outputs):
        return plots, ""
    runs = {(cell.id, cell.source, cell.execution_count) for cell in cells if cell.outputs}
    with suppress(ToolError):
        saved = NotebookFile(files.read_existing(path), path).cells
        same = [cell for cell in saved if (cell.id, cell.source, cell.execution_count) in runs]
        plots = [(cell.id, image) for cell in same for image in plots_in(cell.outputs)]
    return plots, ", as last saved"


def _fitting(lines: Sequence[str], room: int) -> int:
    for count, line in enumerate(lines):
        if (room := room - len(line)) < 0:
            return count
    return len(lines)


def _listing(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(f"{entry.name}{'/' * entry.is_dir(follow_symlinks=False)}\n" for entry in entries)
