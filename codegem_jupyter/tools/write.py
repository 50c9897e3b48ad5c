"""The `write` tool: a new file or notebook, or the whole of a file that the model has seen."""

from collections.abc import Mapping

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject, ToolSpec
from codegem_jupyter.text import counted
from codegem_jupyter.tools.base import Access, Outcome, object_schema
from codegem_jupyter.tools.file_tool import FileTool, aliases
from codegem_jupyter.workspace import checks, diffs, files, matching, notebook_view
from codegem_jupyter.workspace.documents import NotebookDocument, TextDocument, open_document


class Write(FileTool):
    spec = ToolSpec(
        "write",
        "Create a file or notebook, or replace a file you have read in full.",
        object_schema("path", "content", path=("string", "File"), content=("string", "The whole text")),
    )
    example: Mapping[str, object] = {"path": "hello.py", "content": "print('hello')\n"}
    aliases = aliases(content="contents text file_text file_content data code source")

    def access(self, arguments: JSONObject) -> Access:
        return self._writing(arguments["path"], "Write", f"with this content:\n{arguments['content']}")

    async def run(self, path: str, content: str) -> Outcome:
        if path.endswith("/"):
            raise ToolError("`path` must name a file. Its folders are made along with it.")
        document = await open_document(self.workspace, self.workspace.resolve(path))
        name, text = self.workspace.name(document.path), self._real_text(content, document)
        if isinstance(document, NotebookDocument):
            text = _new_notebook(document, name, text)
        elif document.text:
            text = _with_endings_of(document.text, text.removeprefix("\ufeff"))
            if text == document.text:
                return Outcome(f"{name} already has this content.", files=(document.path,))
            self._refuse_unless_seen(document, name)
            checks.refuse_omissions(document.text, text)
        saved = await document.save(text)
        size = counted(len(files.split_lines(saved.text)), "line")
        summary = f"{'Replaced' if document.exists else 'Created'} {name} ({size})."
        return self._report(summary, document, saved, echo=False)

    def _refuse_unless_seen(self, document: TextDocument, name: str) -> None:
        seen, mask = self.workspace.reads.get(document.path), self.workspace.secrets.mask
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


def _new_notebook(document: NotebookDocument, name: str, text: str) -> str:
    if document.exists:
        raise ToolError(
            f"{name} exists. Change its cells with `edit`, which keeps the outputs of the others."
        )
    if text.lstrip().startswith("{") and '"cells"' in text:
        raise ToolError(
            "Write a notebook as text, not JSON: begin each cell with `# %%` or `# %% [markdown]`."
        )
    return notebook_view.without_digests(matching.with_line_feeds(text))


def _with_endings_of(before: str, text: str) -> str:
    if "\r\n" not in before or "\r\n" in text:
        return text
    return matching.rewritten(before, matching.with_line_feeds(before), text, matching.ending_at(before, -1))
