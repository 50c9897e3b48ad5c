"""Where the code that a small model writes is meant to go: into which module, and in place of which cell."""

import ast
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path, PurePath

from codegem_jupyter.agent.intent import is_test_file
from codegem_jupyter.agent.review.imports import with_imports
from codegem_jupyter.agent.review.renaming import renaming
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.notebook import view
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.documents import Document, NotebookDocument, open_document
from codegem_jupyter.workspace.syntax import defined_in, module_name

ALIKE = 0.6  # two versions of one cell


class Placer:
    def __init__(self, prompt: str, failed_cell: str, context: TurnContext) -> None:
        self._prompt, self._failed_cell, self._context = prompt, failed_cell, context
        self._users_cells: dict[Path, set[str]] = {}  # those that were there before the turn

    async def placed(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """`calls` with the same meaning, such that they can work."""
        context, written = self._context, dict(filter(None, map(_written, calls)))
        if not written:
            return list(calls)
        seen = {context.name(path): it.text for path, it in context.reads.items() if it.text}
        modules = {name: text for name, text in seen.items() if name.endswith(".py")}
        if edits := await in_thread(lambda _: renaming(self._prompt, modules, written.values(), context)):
            return edits
        result = []
        for call in calls:
            if not (file := _written(call)):
                result.append(call)
                continue
            (_, own), *others = (await self._parts(*file, modules, written)).items()
            result.append(replace(call, arguments=call.arguments | {"content": own}))
            result += [make_call("write", {"path": at, "content": it, "merge": True}) for at, it in others]
        return result

    async def moves_left(self, source: Path) -> list[str]:
        """Unless it is told, it leaves the old definition where it was."""
        context, document = self._context, await self._opened(source)
        return [
            f"Replace the definition of {name} with `from {module_name(context.name(path))} import {name}`."
            for path, before, text in context.undo.texts(".py")
            for name in sorted(defined_in(text) & defined_in(document.text if document else ""))
            if before is None and re.search(rf"(?i)\bmove\b.*\b{name}\b", self._prompt)
        ]

    async def _parts(
        self, name: str, text: str, modules: dict[str, str], written: dict[str, str]
    ) -> dict[str, str]:
        """What to write to `name`, and then to other files."""
        document = await self._opened(self._context.resolve(name)) if name.isprintable() else None
        if isinstance(document, NotebookDocument):
            return {name: self._as_cells(document, text, modules)}
        if not document or document.path.suffix != ".py":
            return {name: text}
        others = {file: source for file, source in modules.items() if file not in written}
        parts = {name: text} if document.exists else _by_home(name, text, others)
        known = modules | {at: f"{modules.get(at, '')}\n{it}" for at, it in (written | parts).items()}
        return {at: with_imports(it, modules.get(at, document.text), known) for at, it in parts.items()}

    async def _opened(self, path: Path) -> Document | None:
        with suppress(CodeGemError, OSError):  # the tool will say what is wrong
            return await open_document(self._context, path) if self._context.may_read(path) else None
        return None

    def _as_cells(self, document: NotebookDocument, text: str, modules: Mapping[str, str]) -> str:
        if document.path == self._context.notebook and self._failed_cell and "# %%" not in text:
            text = f"# %% [{self._failed_cell}]\n{text}"
        if not document.exists or "[secret:" in text or ";base64,…" in text:  # only the tool can unfold these
            return text
        old, given = document.cells, view.parse(view.without_digests(text), document.cells)
        users = self._users_cells.setdefault(document.path, {cell.id for cell in old})
        cells = _as_revisions(_as_a_rewrite(given, old), old, users)
        code = {cell.id: cell.source for cell in (*old, *cells) if cell.kind == "code"}
        for at, cell in enumerate(cells):
            if cell.kind == "code" and cell not in old:
                code[cell.id] = with_imports(cell.source, "\n".join(code.values()), modules)
                cells[at] = replace(cell, source=code[cell.id])
        return text if cells == given else view.sources(cells)


def _written(call: ToolCall) -> tuple[str, str] | None:
    match call.name, call.arguments:
        case "write", {"path": str(name), "content": str(text), "merge": True}:
            return name, text
    return None


def _as_a_rewrite(given: list[Cell], old: Sequence[Cell]) -> list[Cell]:
    """A notebook that is written out again without its ids is not to be doubled."""
    before, after = ([cell.source.strip() for cell in cells] for cells in (old, given))
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    repeated = sum(block.size for block in matcher.get_matching_blocks())
    if repeated < max(2, len(old) / 2) or {cell.id for cell in given} & {cell.id for cell in old}:
        return given
    cells = given.copy()
    for kind, start, end, at, until in matcher.get_opcodes():
        if kind == "equal":
            cells[at:until] = old[start:end]
        elif end - start == until - at:
            cells[at:until] = [
                replace(was, source=it.source)
                for was, it in zip(old[start:end], given[at:until], strict=True)
            ]
    return cells


def _as_revisions(given: list[Cell], old: Sequence[Cell], users: set[str]) -> list[Cell]:
    """A cell much like one that the model has added is that one mended, and must not stand beside it."""
    known, cells = {cell.id for cell in old}, []
    own = [cell for cell in old if cell.id not in users and cell.id not in {it.id for it in given}]
    for cell in given:
        likeness = [SequenceMatcher(None, it.source.split(), cell.source.split()).ratio() for it in own]
        is_revision = cell.id not in known and max(likeness, default=0) >= ALIKE
        cells.append(
            replace(own.pop(likeness.index(max(likeness))), source=cell.source) if is_revision else cell
        )
    return cells


def _by_home(name: str, text: str, modules: Mapping[str, str]) -> dict[str, str]:
    """A class in a new file belongs in the module that has it, if the tests import it from there."""
    tests = "\n".join(source for file, source in modules.items() if is_test_file(PurePath(file)))
    parts, lines = dict[str, str](), text.splitlines(keepends=True)
    for node in reversed(_classes(text)):
        homes = (home for home, source in modules.items() if node.name in defined_in(source))
        for home in homes if defined_in("".join(lines)) - {node.name} else ():
            if re.search(rf"(?m)^from {re.escape(module_name(home))} import .*\b{node.name}\b", tests):
                span = slice(node.lineno - 1, node.end_lineno)
                parts[home], lines[span] = "".join(lines[span]) + parts.get(home, ""), []
                break
    return {name: "".join(lines).rstrip() + "\n"} | parts


def _classes(source: str) -> list[ast.ClassDef]:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return [it for it in ast.parse(source).body if type(it) is ast.ClassDef and not it.decorator_list]
    return []
