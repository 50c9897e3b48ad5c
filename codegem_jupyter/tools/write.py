"""The `write` tool: a new file or notebook, or the whole of a file that the model has seen."""

from collections.abc import Mapping

from codegem_jupyter import diffs, files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject, ToolSpec
from codegem_jupyter.notebook import view
from codegem_jupyter.text import counted
from codegem_jupyter.tools.base import Access, Outcome, object_schema
from codegem_jupyter.tools.file_tool import FileTool, aliases
from codegem_jupyter.workspace import matching, merging, syntax
from codegem_jupyter.workspace.documents import Document, NotebookDocument, Saved, TextDocument, open_document

FEW_LINES = 10


class Write(FileTool):
    spec = ToolSpec(
        "write",
        "Create a file or notebook, or replace a file you have read in full.",
        object_schema(
            "path",
            "content",
            path=("string", "File"),
            content=("string", "The whole text"),
            merge=("boolean", "Content is only the Python definitions or cells to replace or add"),
        ),
    )
    effect = "edits"
    example: Mapping[str, object] = {"path": "hello.py", "content": "print('hello')\n"}
    aliases = aliases(content="contents text file_text file_content data code source")

    def access(self, arguments: JSONObject) -> Access:
        return self._writing(arguments["path"], "Write", f"with this content:\n{arguments['content']}")

    async def run(self, path: str, content: str, merge: bool = False) -> Outcome:
        if path.endswith("/"):
            raise ToolError("`path` must name a file. Its folders are made along with it.")
        document = await open_document(self.context, self.context.resolve(path))
        name, text = self.context.name(document.path), self._real_text(content, document)
        if merge and document.text and (saved := await self._merge(document, text)):
            return self._report(f"Edited {name}.", document, saved, echo=False)
        if isinstance(document, NotebookDocument):
            text = _new_notebook(document, name, text)
        elif document.text:
            text = _with_endings_of(document.text, text.removeprefix("\ufeff"))
            if text == document.text:
                return Outcome(f"{name} already has this content.")
            self._refuse_unless_seen(document, name)
            syntax.refuse_omissions(document.text, text)
            if merge and (lost := _lost(document.text, text)):
                raise ToolError(f"Nothing was written: {lost} would be lost. Give just what changes.")
        saved = await document.save(text)
        size = counted(len(files.split_lines(saved.text)), "line")
        summary = f"{'Replaced' if document.exists else 'Created'} {name} ({size})."
        return self._report(summary, document, saved, echo=False)

    async def _merge(self, document: Document, text: str) -> Saved | None:
        """None if `text` can only be the whole file."""
        text = matching.with_line_feeds(text)
        if isinstance(document, NotebookDocument):
            given = view.parse(view.without_digests(text), document.cells)
            if not {cell.id for cell in given} & {cell.id for cell in document.cells}:
                return await document.append(view.without_digests(text))
            return await document.save_cells(merging.merge_cells(document.cells, given))
        before = matching.with_line_feeds(document.text)
        if document.path.suffix != ".py" or not files.is_valid(before):
            return None
        if (merged := merging.merge_python(before, text)) is None:
            return None
        if merged.strip() == before.strip():
            raise ToolError("Nothing was changed: that is the code as it is. Write what must differ.")
        syntax.refuse_omissions(before, merged)
        if not (seen := self.context.reads.get(document.path)) or not seen.is_of(document.text):
            self._refuse_unless_seen(document, self.context.name(document.path))
        return await document.save(_with_endings_of(document.text, merged))

    def _refuse_unless_seen(self, document: TextDocument, name: str) -> None:
        seen, mask = self.context.reads.get(document.path), self.context.secrets.mask
        if not files.is_valid(document.text):
            problem = "is not UTF-8, and replacing it would lose characters. Use `edit`."
        elif seen is None:
            problem = "exists, and you have not read it. Read it first, or use `edit`."
        elif not seen.is_of(document.text):
            changes = "" if seen.text is None else diffs.hunks(mask(seen.text), mask(document.text))
            problem = f"has changed since you read it. Read it again, or use `edit`.\n{changes}"
        elif not seen.is_whole:
            problem = "has parts that you have not read. Use `edit`, or read the rest first."
        else:
            return
        raise ToolError(self._bounded(f"Nothing was written: {name} {problem}".rstrip()))


def _lost(before: str, after: str) -> str:
    """What shows that `after` is meant as a part of the file, and not as all of it."""
    if 2 * after.count("\n") < before.count("\n") - FEW_LINES:
        return "most of the file"
    return ", ".join(sorted(syntax.defined_in(before) - syntax.defined_in(after)))


def _new_notebook(document: NotebookDocument, name: str, text: str) -> str:
    if document.exists:
        raise ToolError(
            f"{name} exists. Change its cells with `edit`, which keeps the outputs of the others."
        )
    if text.lstrip().startswith("{") and '"cells"' in text:
        raise ToolError(
            "Write a notebook as text, not JSON: begin each cell with `# %%` or `# %% [markdown]`."
        )
    return view.without_digests(matching.with_line_feeds(text))


def _with_endings_of(before: str, text: str) -> str:
    if "\r\n" not in before or "\r\n" in text:
        return text
    return matching.rewritten(before, matching.with_line_feeds(before), text, matching.ending_at(before, -1))
