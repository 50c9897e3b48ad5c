"""What one text search looks at: files as they are on disk, and notebooks as the model reads them."""

import asyncio
import os
import threading
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.file import is_notebook
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.tools.search import matcher
from codegem_jupyter.tools.search.grep import LineMatch, Source
from codegem_jupyter.tools.search.selection import select
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.documents import NotebookDocument, open_document

LARGEST_SOURCE = 256 * 1024  # a larger file is data, and is not read again for its secrets


class Corpus:
    def __init__(self, context: TurnContext) -> None:
        self.sources: list[Source] = []
        self.skipped: list[Path] = []  # too large, or damaged
        self._context = context
        self._cells: dict[str, tuple[list[int], list[str]]] = {}  # each notebook's last lines and ids

    @classmethod
    async def at(cls, context: TurnContext, target: Path) -> "Corpus":
        corpus = cls(context)
        if target.is_file() and not is_notebook(target) and (text := _transcoded(target)) is not None:
            context.secrets.learn_file(target, text)
            corpus.sources.append(Source(str(target), text))
            return corpus
        if not target.is_dir() and (document := await open_document(context, target)).exists:
            if isinstance(document, NotebookDocument):
                corpus._add_notebook(document)
            else:
                corpus.sources.append(Source(str(target), document.text))
            return corpus
        paths = await select(context, target)
        notebooks = [path for path in paths if path.lower().endswith(".ipynb")]
        cells = await asyncio.gather(*(_cells_if_open(context, Path(path)) for path in notebooks))
        live = dict(zip(notebooks, cells, strict=True))
        await in_thread(lambda stop: corpus._add_all(paths, live, stop))
        return corpus

    def _add_all(
        self, paths: list[str], live: Mapping[str, list[Cell] | None], stop: threading.Event
    ) -> None:
        for path in paths:
            if stop.is_set():
                return
            try:
                if path in live:
                    self._add_notebook(NotebookDocument(self._context, Path(path), live[path]))
                elif os.stat(path).st_size <= files.LARGEST_TEXT:  # noqa: PTH116
                    self.sources.append(Source(path))
                else:
                    self.skipped.append(Path(path))
            except (ToolError, OSError):
                self.skipped.append(Path(path))

    def _add_notebook(self, notebook: NotebookDocument) -> None:
        texts, path = notebook.render(), str(notebook.path)
        self.sources.append(Source(path, "".join(texts)))
        last_lines = list(accumulate(text.count("\n") for text in texts))
        self._cells[path] = last_lines, [cell.id for cell in notebook.cells]

    def learn_secrets(self, hits: Sequence[LineMatch], stop: threading.Event) -> None:
        """A line alone may not show that it holds a secret, as one from the middle of a private key."""
        # The first files come last, since they are the ones shown, and the oldest secrets are forgotten.
        for name in reversed(dict.fromkeys(hit.source.path for hit in hits if hit.source.text is None)):
            if stop.is_set():
                return
            with suppress(ToolError, OSError):
                path = Path(name)
                data = files.read_bytes(path, LARGEST_SOURCE) or b""
                if encoding := matcher.encoding_of(data[: files.SNIFFED]):
                    self._context.secrets.learn_file(path, matcher.decode(data, encoding))

    def place(self, hit: LineMatch) -> str:
        """The line's number, as `read` counts it, and in a notebook its cell."""
        if hit.source.path not in self._cells:
            return str(hit.number)
        last_lines, ids = self._cells[hit.source.path]
        return f"{hit.number} [{ids[bisect_left(last_lines, hit.number)]}]"


def _transcoded(path: Path) -> str | None:
    """The text of a file that has any, unless it is UTF-8."""
    data = files.read_existing(path, files.LARGEST_TEXT)
    encoding = matcher.encoding_of(data[: files.SNIFFED])
    if not encoding or (encoding == "utf-8-sig" and files.is_valid(files.decode(data, path))):
        return None
    return matcher.decode(data, encoding)


async def _cells_if_open(context: TurnContext, path: Path) -> list[Cell] | None:
    try:
        return await context.live_cells(path)
    except ToolError:  # one notebook's trouble must not stop the search of the others
        return None
