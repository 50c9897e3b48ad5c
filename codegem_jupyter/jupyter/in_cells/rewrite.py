"""A prompt in a cell: one request, whose reply replaces the cell or its selected lines."""

import asyncio
import re
import textwrap
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial

from codegem_jupyter.agent import captions
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Event, Progress, Retrying
from codegem_jupyter.jupyter.browser import Document
from codegem_jupyter.jupyter.in_cells.asking import (
    IMPORT,
    KeptModel,
    ask_once,
    blocks_in,
    surroundings,
)
from codegem_jupyter.jupyter.in_cells.review import Author, Review
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import Request, UserMessage
from codegem_jupyter.notebook import markdown, outline
from codegem_jupyter.notebook.cells import Cell, CellChange
from codegem_jupyter.notebook.prompts import own_code
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import code_block, one_line
from codegem_jupyter.three_way import merge
from codegem_jupyter.workspace import syntax
from codegem_jupyter.workspace.undo.turn import Undo

SYSTEM = "You edit one cell of a Jupyter notebook. You reply with one code block and no explanation."
MOST_GROWTH = 6_000  # characters by which a reply may exceed twice the lines that it replaces
_ABOUT_AN_ERROR = re.compile(r"\b(?:fix|error|fail|bug|wrong|work)", re.IGNORECASE)


class Passage:
    """The lines of a cell that are to be replaced. The model sees them without their indentation."""

    def __init__(
        self, kind: str, source: str, selected: tuple[int, int] | None, earlier: Sequence[str]
    ) -> None:
        lines = source.split("\n")
        start, stop = selected or (0, len(lines))
        self.kind, self.above, self.below = kind, lines[:start], lines[stop:]
        margins = [line[: -len(line.lstrip())] for line in lines[start:stop] if line.strip()]
        self._margin = min(margins, key=len, default="")
        self.text = "\n".join(line.removeprefix(self._margin) for line in lines[start:stop])
        pieces = [*earlier, *IMPORT.findall("\n".join(earlier))]
        self._earlier = [piece for piece in pieces if piece and piece not in self.text and kind == "code"]
        self.has_fences = "```" in source or kind != "code"

    def request(self, prompt: str, context: str) -> Request:
        language = "python" if self.kind == "code" else "markdown"
        sections = [context]
        if above := "\n".join(self.above[-40:]).strip("\n"):
            sections.append(f"The lines just above, which stay as they are:\n{code_block(above, language)}")
        if self.text.strip():
            what = "lines" if self.above or self.below else "cell"
            sections.append(f"The {what} to edit:\n{code_block(self.text, language)}")
            order = f"Reply with the edited {what} in full, in one {language} block, and no earlier code."
        else:
            order = f"Reply with only the new {language} for this, in one block. Do not repeat earlier code."
        message = UserMessage(prompt, "\n\n".join(filter(None, sections)), plain=f"Task: {prompt}\n{order}")
        return Request(SYSTEM, [message])

    def code_in(self, reply: str) -> tuple[str, bool] | None:
        """The first block that is no mere quotation of the old lines, and whether it is closed."""
        blocks = [
            (block.text, block.is_closed)
            for block in blocks_in(reply, may_nest=self.has_fences)
            if self._may_be(block.language)
        ]
        return next((it for it in blocks if it[0].strip() != self.text.strip()), next(iter(blocks), None))

    def _may_be(self, language: str) -> bool:
        """Other blocks say what to install or to expect, or are examples within Markdown."""
        if self.kind != "code":
            return language in ("", "markdown", "md", "text")
        return language not in ("bash", "sh", "shell", "console", "output") or self.text[:1] in ("%", "!")

    def is_answered(self, reply: str) -> bool:
        """Whatever follows the block is an explanation, which is not worth the wait."""
        code, is_closed = self.code_in(reply.rpartition("\n")[0]) or ("", False)
        return is_closed and not self.has_fences and code.strip() != self.text.strip()

    def replaced_by(self, code: str) -> str:
        """The whole cell. A model may repeat earlier cells or neighbouring lines, and indent or not."""
        while echo := next((each for each in self._earlier if _begins_with(code, each)), None):
            code = code.removeprefix(echo).lstrip("\n")
        lines = code.rstrip().lstrip("\n").split("\n")
        above, below = (textwrap.dedent("\n".join(it)).strip().split("\n") for it in (self.above, self.below))
        if any(above) and _stripped(lines[: len(above)]) == _stripped(above):
            lines = lines[len(above) :]
            if any(below) and _stripped(lines[-len(below) :]) == _stripped(below):
                lines = lines[: -len(below)]
        code = "\n".join(lines).strip("\n")
        code = textwrap.indent(textwrap.dedent(code), self._margin) if self._margin else code
        return "\n".join([*self.above, *([code] if code else []), *self.below])

    def preview(self, code: str) -> str:
        """The cell while `code` arrives: the old lines that it has not reached yet are still there."""
        old, (*new, last) = self.text.split("\n"), code.split("\n")
        *matches, _ = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        rest = old[matches[-1].a + matches[-1].size :] if matches else old
        is_news = last.strip("` ") and not (rest and rest[0].startswith(last))
        return self.replaced_by("\n".join([*new, *([last] if is_news else []), *rest]))


class Rewriter:
    def __init__(self, state: KernelState) -> None:
        self._state, self._model = state, KeptModel(state)
        self._starting = asyncio.Lock()  # several cells may ask at once

    async def rewrite(
        self,
        document: Document,
        cell_id: str,
        prompt: str,
        selected: tuple[int, int] | None,
        tell: Callable[..., None],
    ) -> None:
        """`tell` gets a `status` or a `preview`. The cell changes only once the reply is whole."""
        state = self._state
        settings = self._settings()
        model = self._model.get(settings)
        cells = await document.cells(outputs=False)
        cell = _find(cell_id, cells)
        label = f"{model.name} (scripted)" if model.scripted else model.name
        async with self._starting:
            await model.start(partial(_show, tell))
        tell(status=f"Asking {label}…")
        above, about = cells[: cells.index(cell)], f"{prompt}\n{cell.source}"
        # A small model copies the code that it is shown, and the variables say most of what that has done.
        is_brief = model.capabilities.small and bool(state.namespace.variables())
        context, secrets = await asyncio.to_thread(
            surroundings, state, settings, above, about, only_imports=is_brief
        )
        if _ABOUT_AN_ERROR.search(prompt):
            context = "\n\n".join(filter(None, [context, state.last_error(cell.id)]))
        earlier = [own_code(each.source) for each in above if each.kind == "code"]
        passage = Passage(cell.kind, secrets.mask(cell.source), selected, earlier)
        longest, shown = 2 * len(passage.text) + MOST_GROWTH, ""

        def is_enough(reply: str) -> bool:
            nonlocal shown
            if len(reply) > longest:
                raise CodeGemError("The reply went on and on, so the cell is as it was. Ask for less.")
            if (found := passage.code_in(reply)) and shown != (preview := passage.preview(found[0])):
                shown = preview
                tell(status=f"{label} is writing…", preview=secrets.unmask(preview, about))
            return passage.is_answered(reply)

        request = passage.request(secrets.mask(prompt), context)
        code = _code_of(passage, *await ask_once(model, request, is_enough, partial(_show, tell)))
        source = secrets.unmask(passage.replaced_by(code), about)
        if source.strip() == cell.source.strip():
            raise CodeGemError("The model left the cell as it is. Say more exactly what to change.")
        syntax.refuse_omissions(cell.source, source)
        secrets.refuse_exposure(cell.source, source)
        if cell.kind == "markdown":
            markdown.refuse_remote_resources([cell.source], [source])
        await self._apply(document, cell, source, is_scripted=model.scripted)

    def _settings(self) -> Settings:
        pool = self._state.pool
        if (settings := pool.settings()).mode == "read-only":
            raise CodeGemError("The mode is read-only, so no cell can be changed. Pick another mode.")
        if pool.busy:
            raise CodeGemError("CodeGem is still working. Wait for it, or stop it.")
        if not pool.model:
            raise CodeGemError("No model is chosen yet. Pick one in the chat panel.")
        return replace(settings, model=pool.model)

    async def _apply(self, document: Document, asked: Cell, source: str, *, is_scripted: bool) -> None:
        cells = await document.cells(outputs=False)
        cell = _find(asked.id, cells)
        if (merged := merge(asked.source, cell.source, source)) is None:
            raise CodeGemError("The same lines have been edited meanwhile, so they stay. Ask again.")
        changes = [CellChange(cell.id, cell.kind, cell.source, merged)]
        undo = Undo(self._state.pool.root, uuid.uuid4().hex[:12])
        with undo.recording_cells(
            document.path, outline.undoable(changes, cells, await document.extras([cell.id]))
        ):
            await document.apply(changes)
        self._state.part(Review).add(Author(str(undo.folder.path), str(document.path), "", is_scripted))


def _show(tell: Callable[..., None], event: Event) -> None:
    if isinstance(event, Progress):
        tell(status=captions.progress(event))
    elif isinstance(event, Retrying):
        tell(status=captions.retrying(event))


def _code_of(passage: Passage, reply: str, is_broken: bool) -> str:
    """A reply with no block counts only if it is plainly the cell itself."""
    code, is_closed = (found := passage.code_in(reply)) or (reply, False)
    if is_broken and not is_closed:
        raise CodeGemError(
            "The reply was cut off, so the cell is as it was. Try again, or select fewer lines."
        )
    if not found and passage.kind == "code":
        code = reply.strip("\n").strip("`")
        is_prose = syntax.new_syntax_error(".py", "", textwrap.dedent(re.sub(r"(?m)^[%!].*", "", code)))
        if is_prose or re.fullmatch(r"\s*\w*\s*", code):
            raise CodeGemError(f"The model wrote no code. It said: {one_line(reply, 300)}")
    return code if is_closed else code.rstrip().removesuffix("```" * (not passage.has_fences))


def _find(cell_id: str, cells: list[Cell]) -> Cell:
    if found := next((cell for cell in cells if cell.id == cell_id), None):
        return found
    raise CodeGemError("The cell has been deleted.")


def _begins_with(code: str, statements: str) -> bool:
    return code.startswith(f"{statements}\n") and bool(code[len(statements) :].lstrip("\n")[:1].strip())


def _stripped(lines: list[str]) -> list[str]:
    return [line.strip() for line in lines]
