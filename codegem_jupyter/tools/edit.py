"""The `edit` tool: replace one piece of text in a file or notebook, or append to it."""

from collections.abc import Mapping, Sequence

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject, ToolSpec
from codegem_jupyter.notebook import view
from codegem_jupyter.text import clipped, counted
from codegem_jupyter.tools.base import Access, Outcome, object_schema
from codegem_jupyter.tools.file_tool import FileTool, aliases
from codegem_jupyter.workspace import matching, syntax
from codegem_jupyter.workspace.documents import Document, NotebookDocument, open_document
from codegem_jupyter.workspace.matching import Match

PLACES_NAMED = 8


class Edit(FileTool):
    spec = ToolSpec(
        "edit",
        "Replace text in a file or notebook.",
        object_schema(
            "path",
            "old",
            "new",
            path=("string", "File"),
            old=("string", "Exact text that occurs once; empty to append"),
            new=("string", "Its replacement"),
            all=("boolean", "Replace every match"),
        ),
    )
    effect = "edits"
    example: Mapping[str, object] = {"path": "src/app.py", "old": "rate = 1", "new": "rate = 2"}
    aliases = aliases(
        old="old_string old_str old_text oldString oldText old_content find search",
        new="new_string new_str new_text newString newText new_content replacement replace",
        all="replace_all replaceAll",
    )

    def access(self, arguments: JSONObject) -> Access:
        old, new = arguments["old"], arguments["new"]
        which = "every occurrence of" if arguments.get("all") else "this"
        change = f"replacing {which}:\n{old}\nwith:\n{new}" if old else f"appending:\n{new}"
        return self._writing(arguments["path"], "Edit", change)

    async def run(self, path: str, old: str, new: str, all: bool = False) -> Outcome:  # noqa: A002
        document = await open_document(self.context, self.context.resolve(path))
        if old and not document.exists:
            raise files.missing(document.path)
        old, new = self._real_edit(document, old, new)
        name = self.context.name(document.path)
        if not old:
            summary = f"{'Appended to' if document.exists else 'Created'} {name}."
            return self._report(summary, document, await document.append(new), echo=False)
        matches = self._locate(document, old, new, every=all)
        text = matching.replace(document.text, matches)
        if text == document.text:
            raise ToolError(f"Nothing was changed: {name} already has that text.")
        places = f" in {len(matches):,} places" if len(matches) > 1 else ""
        forgiven = f", matching despite {matches[0].forgiven}" if matches[0].forgiven else ""
        saved = await document.save(text)
        return self._report(f"Edited {name}{places}{forgiven}.", document, saved, echo=True)

    def _real_edit(self, document: Document, old: str, new: str) -> tuple[str, str]:
        if isinstance(document, NotebookDocument):
            quoted, old, new = old, view.without_digests(old), view.without_digests(new)
            if quoted != old and not old.strip():
                raise ToolError("`#>` lines are outputs, which cannot be edited. Quote the cell's source.")
        elif not new.isascii() and not files.is_valid(document.text):
            raise ToolError("Nothing was changed: the file is not UTF-8, so only ASCII can be added to it.")
        if old == new:
            raise ToolError("Nothing was changed: `old` and `new` are the same.")
        syntax.refuse_omissions(old, new)
        return self._real_text(old, document), self._real_text(new, document)

    def _locate(self, document: Document, old: str, new: str, *, every: bool) -> list[Match]:
        secrets = [(span.start, span.end) for span in self.context.secrets.spans(document.text)]
        matches = matching.find(document.text, old, new, secrets + document.fixed_spans())
        if not matches:
            raise ToolError(self._bounded(self._miss(document, old, new)))
        if len(matches) > matching.MOST_MATCHES or len(matches) * len(new) > files.LARGEST_TEXT:
            raise ToolError(
                f"Nothing was changed: an edit is limited to {matching.MOST_MATCHES:,} matches "
                f"and {files.LARGEST_TEXT // files.MB} MB. Make `old` more specific, or use `python`."
            )
        if len(matches) > 1 and not every:
            raise ToolError(_ambiguity(document, matches))
        apart = matches[:1]
        for match in matches:
            if match.start >= apart[-1].end:
                apart.append(match)
        return apart

    def _miss(self, document: Document, old: str, new: str) -> str:
        mask, name = self.context.secrets.mask, self.context.name(document.path)
        if not document.text:
            return f"Nothing was changed: {name} is empty. Leave `old` empty to add to it."
        message = f"Nothing was changed: `old` is not in {name}."
        if len(new.strip()) > 4 and new not in old and (done := matching.find(document.text, new, new)):
            message += f" `new` is there already, at {document.place(done[0].start)}."
        lines = matching.with_line_feeds(mask(document.text)).split("\n")
        if not (rows := matching.nearest(lines, mask(old))):
            return f"{message} Read the file, and copy the text exactly."
        start = sum(len(line) + 1 for line in document.text.split("\n", rows.start)[:-1])
        excerpt = "\n".join(clipped(lines[row], 400) for row in rows)
        return f"{message} The nearest text, from {document.place(start)}:\n{excerpt}"


def _ambiguity(document: Document, matches: Sequence[Match]) -> str:
    places = ", ".join(dict.fromkeys(document.place(match.start) for match in matches[:PLACES_NAMED]))
    return (
        f"Nothing was changed: `old` occurs {counted(len(matches), 'time')} "
        f"({places}{', …' * (len(matches) > PLACES_NAMED)}). "
        "Add the lines around the one you mean, or set `all`."
    )
