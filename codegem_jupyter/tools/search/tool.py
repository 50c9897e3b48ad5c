"""The `search` tool: lines by regular expression, files by name, or code by meaning."""

import re
import threading
import warnings
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import TYPE_CHECKING

from codegem_jupyter import files as disk
from codegem_jupyter.errors import CodeGemError, ToolError
from codegem_jupyter.messages import JSONObject, ToolSpec
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.text import clipped, counted, one_line
from codegem_jupyter.tools.base import Access, Outcome, object_schema
from codegem_jupyter.tools.file_tool import FileTool, aliases
from codegem_jupyter.tools.search.corpus import Corpus
from codegem_jupyter.tools.search.grep import LineMatch, grep
from codegem_jupyter.tools.search.selection import select

if TYPE_CHECKING:
    from codegem_jupyter.retrieval import Results

LINE_WIDTH = 200
MOST_IN_A_FILE = 20  # so that one data file cannot crowd out the code
MOST_PASSAGES = 8
NOTE_ROOM = 500
LONGEST_PATTERN = 4_000
IGNORED = "Ignored files are left out: name one as `path`, or `read` its folder."


class Search(FileTool):
    spec = ToolSpec(
        "search",
        "Find lines in the project's files and notebooks.",
        object_schema(
            "pattern",
            pattern=("string", "Regular expression"),
            path=("string", "Only this folder or file"),
            files=("boolean", "Find file names; pattern is a glob"),
            semantic=("boolean", "Find code by meaning; pattern is a question"),
        ),
    )
    effect, subject = "reads", "pattern"
    example: Mapping[str, object] = {"pattern": "def total", "path": "src"}
    aliases = aliases(pattern="query regex text search term", path="dir directory folder dir_path")

    def access(self, arguments: JSONObject) -> Access:
        return self._reading(
            self._target(arguments.get("path", "")), f"Search for {arguments['pattern']!r} in"
        )

    def _target(self, path: str) -> Path:
        """A notebook often lives in a folder of its own, and the code that it asks about does not."""
        return self.context.resolve(path) if path else self.context.root

    async def run(self, pattern: str, path: str = "", files: bool = False, semantic: bool = False) -> Outcome:
        target = self._target(path)
        if len(pattern) > LONGEST_PATTERN or not disk.is_valid(pattern) or not (pattern or files):
            raise ToolError(f"`pattern` must be text of 1 to {LONGEST_PATTERN:,} characters.")
        with disk.reporting("search", target):
            if files:
                return await self._by_name(pattern, target)
            return await (self._by_meaning if semantic else self._by_text)(pattern, target)

    async def _by_name(self, glob: str, target: Path) -> Outcome:
        paths = await select(self.context, target, glob)
        if not paths:
            return Outcome(f"No file matches. {IGNORED}")
        names = self._fitting([self.context.name(Path(path)) for path in paths[: self._most()]])
        if len(names) < len(paths):
            names.append(f"[{len(names)} of {counted(len(paths), 'file')}. Narrow `pattern` or `path`.]")
        return Outcome(self._bounded("\n".join(names)))

    async def _by_text(self, pattern: str, target: Path) -> Outcome:
        corpus = await Corpus.at(self.context, target)
        per_file = MOST_IN_A_FILE if len(corpus.sources) > 1 else self._most()
        hits: list[LineMatch] = []
        for reading in _readings(pattern):
            if hits := await grep(reading, corpus.sources, self._most(), per_file + 1):
                break
        await in_thread(lambda stop: corpus.learn_secrets(hits, stop))
        lines = self._listing(hits, corpus, per_file)
        shown = self._fitting(lines) or [f"No match. Start `pattern` with (?i) for any case. {IGNORED}"]
        if len(shown) < len(lines) or len(hits) == self._most():
            shown.append("[There are more matches. Narrow `pattern` or `path`.]")
        if skipped := ", ".join(map(self.context.name, corpus.skipped)):
            shown.append(f"[Too large or damaged, and not searched: {one_line(skipped, 200)}]")
        paths = dict.fromkeys(hit.source.path for hit in hits)
        return Outcome(self._bounded("\n".join(shown)), files=tuple(map(Path, paths)))

    def _listing(self, hits: Sequence[LineMatch], corpus: Corpus, per_file: int) -> list[str]:
        lines = []
        for path, group in groupby(hits, key=lambda hit: hit.source.path):
            name, found = self.context.name(Path(path)), list(group)
            lines += [f"{name}:{corpus.place(hit)}: {self._excerpt(hit)}" for hit in found[:per_file]]
            if len(found) > per_file:
                lines.append(f"[{name} has more matches. Name it as `path` to see them.]")
        return lines

    def _excerpt(self, hit: LineMatch) -> str:
        mask = self.context.secrets.mask
        line = mask(hit.line)
        if len(line) <= LINE_WIDTH:
            return line
        start = max(len(mask(hit.line[: hit.column])) - LINE_WIDTH // 3, 0)
        return (
            f"{'…' * (start > 0)}{line[start : start + LINE_WIDTH]}{'…' * (start + LINE_WIDTH < len(line))}"
        )

    async def _by_meaning(self, question: str, target: Path) -> Outcome:
        context = self.context
        if not context.may_read(target):
            raise ToolError("Only the project is indexed. Search elsewhere without `semantic`.")
        if not target.exists():
            raise disk.missing(target)

        def find(stop: threading.Event) -> "Results":
            from codegem_jupyter.retrieval import CodeIndex

            index = CodeIndex.shared(context.root, context.settings)
            return index.find(question, MOST_PASSAGES, under=target, cancel=stop)

        try:
            results = await in_thread(find)
        except CodeGemError as error:
            raise ToolError(str(error)) from None
        passages, room = [], (context.output_limit - NOTE_ROOM) // 5
        for hit in results.hits:
            place = context.name(context.root / hit.path) + hit.reference.removeprefix(hit.path)
            passages.append(f"{place}\n{clipped(context.secrets.mask(hit.excerpt), room).rstrip()}\n")
        text = "\n".join([*(self._fitting(passages) or ["No match."]), f"[{results.coverage}]"])
        paths = dict.fromkeys(context.root / hit.path for hit in results.hits)
        return Outcome(self._bounded(text), files=tuple(paths))

    def _most(self) -> int:
        return self.context.output_limit // 20

    def _fitting(self, lines: Sequence[str]) -> list[str]:
        ends = list(accumulate(len(line) + 1 for line in lines))
        return list(lines[: bisect_left(ends, self.context.output_limit - NOTE_ROOM)])


def _readings(pattern: str) -> list[str]:
    """The pattern as an expression and then as plain text, for models often mean `f(x)` literally."""
    literal = re.sub(r"[\\.^$*+?{}\[\]()|]", r"\\\g<0>", pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError):
        return [literal]
    return list(dict.fromkeys((pattern, literal)))
