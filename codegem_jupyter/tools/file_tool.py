"""What `read`, `write`, `edit` and `search` have in common."""

from collections.abc import Mapping
from pathlib import Path

from codegem_jupyter import diffs, files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.text import clipped
from codegem_jupyter.tools.base import Access, Outcome, Risk, Tool
from codegem_jupyter.workspace.documents import Document, Saved

LONGEST_DIFF = 40_000
LONGEST_ECHO = 1_200

PATH_ALIASES = dict.fromkeys(
    ("file_path", "filepath", "filePath", "filename", "file_name", "file", "absolute_path", "notebook_path"),
    "path",
)


def aliases(**others: str) -> Mapping[str, str]:
    """The usual names for `path`, and for each other argument those given, with spaces between them."""
    return PATH_ALIASES | {alias: name for name, listing in others.items() for alias in listing.split()}


class FileTool(Tool):
    subject = "path"

    def _reading(self, target: Path, action: str) -> Access:
        return Access(Risk.READ if self.context.may_read(target) else Risk.OTHER, f"{action} {target}")

    def _writing(self, path: str, action: str, particulars: str) -> Access:
        target = self.context.resolve(path)
        risk = Risk.WRITE if self.context.may_write(target) else Risk.OTHER
        return Access(risk, f"{action} {target}\n{particulars}")

    def _real_text(self, text: str, document: Document) -> str:
        """What the model wrote, checked, and with the document's own secrets in place of their masks."""
        if "\0" in text or not files.is_valid(text):
            raise ToolError("Nothing was changed: the text holds a NUL or half of a Unicode character.")
        return self.context.secrets.unmask(text, document.text)

    def _bounded(self, text: str) -> str:
        """`text` as a result: masked, and then cut to size."""
        masked = files.printable(self.context.secrets.mask(text))
        return clipped(masked, self.context.output_limit - 50)

    def _report(self, summary: str, document: Document, saved: Saved, *, echo: bool) -> Outcome:
        mask, name = self.context.secrets.mask, self.context.name(document.path)
        diff = diffs.unified(name, mask(document.text) if document.exists else None, mask(saved.text))
        lines = [summary, *saved.remarks]
        if echo:
            lines.append(clipped("".join(diff.split("\n", 2)[2:]).replace("\r\n", "\n"), LONGEST_ECHO))
        text = self._bounded("\n".join(lines).rstrip())
        return Outcome(text, diff=clipped(diff, LONGEST_DIFF))
