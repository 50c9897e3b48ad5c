"""A text file or a notebook, opened as text for one tool call."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook import markdown, outline, view
from codegem_jupyter.notebook.cells import Cell, CellChange
from codegem_jupyter.notebook.dependencies import outdated
from codegem_jupyter.notebook.file import NotebookFile, is_notebook
from codegem_jupyter.notebook.inserted_cells import InsertionTracker
from codegem_jupyter.workspace import matching, storage, syntax
from codegem_jupyter.workspace.context import TurnContext


@dataclass(frozen=True)
class Saved:
    text: str
    remarks: Sequence[str]  # for the model


class TextDocument:
    def __init__(self, context: TurnContext, path: Path, data: bytes | None) -> None:
        self._context = context
        self.path = path
        self._data = data
        self.exists = self._data is not None
        self.text = files.decode(self._data or b"", path)
        context.secrets.learn_file(path, self.text)

    def fixed_spans(self) -> list[tuple[int, int]]:
        return []

    def place(self, offset: int) -> str:
        number = self.text.count("\n", 0, offset) + 1
        return f"line {number}"

    async def append(self, addition: str) -> Saved:
        separator = "\n" if self.text and not self.text.endswith("\n") and addition[:1] not in "\r\n" else ""
        if self.text:
            ending = matching.ending_at(self.text, len(self.text))
            addition = matching.with_line_feeds(separator + addition).replace("\n", ending)
        return await self.save(self.text + addition)

    async def save(self, text: str) -> Saved:
        context, path = self._context, self.path
        was_known = context.reads.knows(path, self.text)
        context.secrets.learn_file(path, text)
        context.secrets.refuse_exposure(self.text, text)
        await _save(context, path, self._data, text)
        if was_known:
            context.reads.note(path, text)
        else:
            context.reads.pop(path, None)
        error = syntax.new_syntax_error(path.suffix, self.text, text)
        return Saved(text, [f"New syntax error: {error}"] if error else [])


class NotebookDocument:
    """Its `text` is the view without outputs."""

    def __init__(
        self, context: TurnContext, path: Path, live_cells: list[Cell] | None, data: bytes | None = None
    ) -> None:
        self._context = context
        self.path = path
        self._is_running = context.notebook == path
        self._editor = context.editor if live_cells is not None else None
        self._data = None if self._editor else data or files.read_bytes(path)
        self._file = NotebookFile(self._data or b"", path)
        self.exists = live_cells is not None or self._data is not None
        self.cells = self._file.cells if live_cells is None else live_cells
        self.text = view.sources(self.cells)
        context.secrets.learn_text(self.text)

    def render(self) -> list[str]:
        context = self._context
        return view.render(self.cells, context.secrets, outputs=context.settings.share_values)

    def fixed_spans(self) -> list[tuple[int, int]]:
        spans = view.fixed_spans(self.text)
        # A prompt often quotes the code that it is about, and that is not the place to edit.
        for cell in self.cells:
            if cell.id == self._prompt_cell() and cell.source.lstrip().startswith(("%%codegem", "%codegem")):
                text = view.cell_text(cell)
                start = self.text.index(text)
                spans.append((start, start + len(text) - 1))
        return spans

    def place(self, offset: int) -> str:
        for cell in self.cells:
            if (offset := offset - len(view.cell_text(cell))) < 0:
                return f"cell [{cell.id}]"
        return "the end"

    def _prompt_cell(self) -> str | None:
        return self._editor.prompt_cell if self._editor and self._is_running else None

    async def append(self, addition: str) -> Saved:
        added, ids = view.parse(addition), [cell.id for cell in self.cells]
        prompt = self._prompt_cell()
        anchors = [name for name in (*self._context.appended[-1:], prompt) if prompt and name in ids]
        position = ids.index(anchors[0]) + 1 if anchors else len(ids)
        saved = await self.save_cells([*self.cells[:position], *added, *self.cells[position:]])
        if prompt and added:
            self._context.appended.append(added[-1].id)
        return saved

    async def save(self, text: str) -> Saved:
        return await self.save_cells(view.parse(text, self.cells))

    async def save_cells(self, cells: list[Cell]) -> Saved:
        if self._is_running and isinstance(self._editor, InsertionTracker):
            cells = self._editor.without_outdated(self.cells, cells)
        changes = view.changes(self.cells, cells)
        if self.exists and not changes:
            raise ToolError("Nothing was changed: every cell would stay as it is.")
        self._context.secrets.refuse_exposure(self.text, view.sources(cells))
        markdown.refuse_remote_resources(
            (cell.source for cell in self.cells if cell.kind == "markdown"),
            (change.new for change in changes if change.new and change.kind == "markdown"),
        )
        stored = await self._store(changes) or cells
        # A file without ids names its cells anew, and the model must learn the names that will last.
        names = {cell.id: kept.id for cell, kept in zip(cells, stored, strict=True)}
        remarks = [remark for change in changes for remark in self._remarks(change, names)]
        if ids := outdated(self.cells, cells):
            remarks.append(f"Out of date now, and to be run again in this order: {' '.join(ids)}")
        if self._editor and self._editor.only_offers and any(change.old for change in changes):
            remarks.append("The user gets the changed cell as a new one below the prompt; the old one stays.")
        return Saved(view.sources(stored), remarks)

    async def _store(self, changes: Sequence[CellChange]) -> list[Cell] | None:
        """Make the changes. Returns the cells as the file now has them, or None in an editor."""
        context, path = self._context, self.path
        if self._editor:
            copy = next((copy for copy in await self._editor.open_notebooks() if copy.path == path), None)
            extras = await copy.extras([change.id for change in changes]) if copy else {}
            with context.undo.recording_cells(path, outline.undoable(changes, self.cells, extras)):
                await self._editor.apply(path, changes)
            return None
        if self._is_running:
            raise ToolError(
                f"{context.name(path)} is the running notebook, and its editor does not answer. "
                "Give the code in your answer instead."
            )
        text = self._file.changed(changes)
        cells = NotebookFile(files.encode(text, None), path).cells  # so nothing unreadable is ever saved
        await _save(context, path, self._data, text)
        return cells

    def _remarks(self, change: CellChange, names: dict[str, str]) -> list[str]:
        name = names.get(change.id, change.id)
        if change.new is None:
            return [] if change.id in names else [f"Deleted cell [{name}]."]
        remarks = [f"{'Added' if change.old is None else 'Changed'} cell [{name}]."]
        is_python = self._is_running if self._editor else self._file.is_python
        is_checked = change.kind == "code" and is_python
        if is_checked and (error := syntax.new_syntax_error(".ipynb", change.old or "", change.new)):
            remarks.append(f"New syntax error in it: {error}")
        return remarks


Document = TextDocument | NotebookDocument


async def open_document(context: TurnContext, path: Path) -> Document:
    if not is_notebook(path):
        return TextDocument(context, path, await storage.read(path, context.editor, files.LARGEST_TEXT))
    if (cells := await context.live_cells(path)) is not None:
        return NotebookDocument(context, path, cells)
    return NotebookDocument(context, path, None, await storage.read(path, context.editor))


async def _save(context: TurnContext, path: Path, before: bytes | None, text: str) -> None:
    after = files.encode(text, before)
    with files.reporting("write", path), context.undo.recording_write(path, before, after):
        await storage.write(path, before, after, context.editor)
