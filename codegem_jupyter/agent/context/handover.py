"""What the model would otherwise have to fetch before it could begin. Each fetch is a round trip."""

import asyncio
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath

from codegem_jupyter.agent.intent import DATA_FILES, TEXT_FILES, is_test_file
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.files import printable
from codegem_jupyter.notebook.file import is_notebook
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.text import clipped, code_block, one_line
from codegem_jupyter.tools.read import Read
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.walk import walk

MOST_FILES = 5_000  # to look through for a name
MOST_LISTED, MOST_HITS, TABLE_LINES = 30, 4, 8
LEAST_SCORE = 0.3  # of the best hit's
SECONDS_TO_SEARCH = 2
SMALL_ROOM = 7_000  # characters; a CPU reads about a hundred a second


async def project_files(context: TurnContext) -> list[str]:
    """As the model should spell them. Hidden and ignored files are never handed over."""
    entries = await asyncio.to_thread(lambda: list(islice(walk(context.root), MOST_FILES)))
    if context.cwd == context.root:  # as usual; working out thousands of names would delay each prompt
        return [printable(name) for name, _ in entries]
    return [context.name(Path(entry.path)) for _, entry in entries]


def find_named(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Each as a path from here, or else as the end of just one."""
    found = []
    for word in (word.removeprefix("./") for word in wanted):
        endings = [word] if word in names else [name for name in names if name.endswith(f"/{word}")]
        found += endings if len(endings) == 1 else []
    return list(dict.fromkeys(found))


class Handover:
    def __init__(self, context: TurnContext, names: Sequence[str], *, small: bool) -> None:
        self._context, self._names = context, names
        self._room = min(context.output_limit, SMALL_ROOM) if small else context.output_limit
        self.texts: list[str] = []
        self.files: list[Path] = []

    async def gather(
        self, wanted: Sequence[str], query: str, attached: Sequence[Path], *, searches: bool
    ) -> None:
        """The files `wanted`, or else, if it `searches`, those that fit `query` best."""
        named = find_named(wanted, self._names)
        for name in named:
            if self._context.resolve(name) not in attached:
                await self._add(name)
        if searches and not attached and all(map(is_test_file, map(PurePath, named))):
            for name, excerpt in await self._search(query):
                if name not in named and not await self._add(name):
                    self._take(f"Part of {name}:\n```\n{clipped(excerpt, 1_500)}\n```")
        for name in self._tested():
            await self._add(name)
        # The tables that this code opens.
        tables = [name for name in self._names if PurePath(name).suffix in DATA_FILES and name not in named]
        opened = [name for name in tables if any(PurePath(name).name in text for text in self.texts)]
        for name in opened[:MOST_HITS]:
            await self._add(name)

    def _tested(self) -> list[str]:
        """The project's modules that the tests among the files import."""
        tests = "\n".join(path.read_text("utf-8", "replace") for path in self.files if is_test_file(path))
        modules = re.findall(r"^(?:from|import) (\w[\w.]*)", tests, re.MULTILINE)
        found = find_named((f"{module.replace('.', '/')}.py" for module in modules), self._names)
        return [name for name in found if self._context.resolve(name) not in self.files][:MOST_HITS]

    def in_traceback(self, text: str) -> tuple[str, ...]:
        """The project's files among the frames in `text`, the innermost first."""
        frames = reversed(re.findall(r"^  (.+\.py), line \d+", text, re.MULTILINE))
        names = (self._context.name(self._context.resolve(path)) for path in frames)
        return tuple(name for name in names if name in self._names)

    def listing(self) -> str:
        """Files near the top first."""
        names = sorted(self._names, key=lambda name: name.count("/"))
        more = f", and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
        return f"Files in the project: {', '.join(names[:MOST_LISTED])}{more}" if names else ""

    async def _add(self, name: str) -> bool:
        """False if the file is too long."""
        context, suffix = self._context, PurePath(name).suffix.lower()
        path, is_table = context.resolve(name), suffix in DATA_FILES
        if is_table and (suffix not in (".csv", ".tsv", ".jsonl") or not context.settings.share_values):
            return True
        if not (is_table or suffix in TEXT_FILES) or not context.may_read(path):
            return True
        seen = context.reads.pop(path, None)
        with suppress(CodeGemError, OSError):  # the model can ask, and will then be told why not
            if is_table or is_notebook(path) or path.stat().st_size < self._room:
                text = (await Read(context).run(name, limit=TABLE_LINES * is_table)).text
                now = context.reads.get(path)
                is_known = seen and now and seen.is_whole and seen.digest == now.digest
                if is_known or self._take(_table(name, text) if is_table else fenced(name, text)):
                    self.files.append(path)
                    return True
        context.reads.pop(path, None)
        context.reads.update({path: seen} if seen else {})
        return False

    def _take(self, text: str) -> bool:
        if fits := len(text) <= self._room:
            self.texts.append(text)
            self._room -= len(text)
        return fits

    async def _search(self, query: str) -> list[tuple[str, str]]:
        context = self._context

        def find(stop: threading.Event) -> list[tuple[str, str]]:
            from codegem_jupyter.retrieval import CodeIndex

            # By words alone: an encoder would take longer to load than the round trip that this saves.
            scope, servers = context.settings.scope, context.settings.mcp_servers
            with CodeIndex(context.root, scope, embedding_model="none", mcp_servers=servers) as index:
                hits = index.find(query, MOST_HITS, fill=False, cancel=stop).hits
            good = (hit for hit in hits if hit.score >= LEAST_SCORE * hits[0].score)
            return [(context.name(context.root / hit.path), hit.excerpt) for hit in good]

        with suppress(CodeGemError, TimeoutError):
            if self._names and not context.holds_home:
                return await asyncio.wait_for(in_thread(find), SECONDS_TO_SEARCH)
        return []


def fenced(name: str, text: str) -> str:
    """In the form in which the tool mode `code` takes a file back."""
    language = "python" if name.endswith((".py", ".ipynb")) else ""
    return f"File: {name}\n" + code_block(text.strip("\n"), language)


def _table(name: str, text: str) -> str:
    lines = (line if len(line) <= 300 else one_line(line, 300) for line in text.splitlines())
    return f"{name} begins:\n" + "\n".join(lines)
