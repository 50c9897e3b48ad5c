"""Fingerprints of what an answer rests on, to tell later whether it still holds.

A key is `file:PATH`, `variable:NAME` (its contents), `summary:NAME` (its type and shape), `cell:ID`,
or `cwd:` (the working directory). A fingerprint of None means that nothing can be told, and never matches.
"""

import asyncio
import hashlib
import heapq
import re
from collections.abc import Collection, Iterable
from itertools import takewhile
from pathlib import Path

from codegem_jupyter.agent.context.attachments import Attachments
from codegem_jupyter.agent.context.kernel_context import named_in
from codegem_jupyter.agent.prompt import Prompt
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.text import digest
from codegem_jupyter.tools.toolbox import Toolbox
from codegem_jupyter.variables import describe, fingerprint
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.walk import walk

MOST_SOURCES = 1000
_RUNS_PYTHON = re.compile(r"\b(python[\d.]*|pytest|tox|nox|make|mypy|ruff|uv)\b")


def sources_behind(calls: Iterable[ToolCall], root: Path) -> list[Path]:
    """A test run rests on modules that its command does not name: take the project's newest."""
    if not any(call.name == "bash" and _RUNS_PYTHON.search(str(call.arguments)) for call in calls):
        return []
    modules = (entry for name, entry in walk(root) if name.endswith(".py"))
    return [
        Path(entry) for entry in heapq.nlargest(MOST_SOURCES, modules, lambda entry: entry.stat().st_mtime)
    ]


async def file_keys(files: Collection[Path], context: TurnContext, *, read_any: bool) -> list[str]:
    """The running notebook changes with every save, so only the cells above the prompt stand for it."""
    editor = context.editor
    keys = [f"file:{path}" for path in files if not editor or path != editor.running]
    if editor and read_any and editor.running in files:
        above = takewhile(
            lambda cell: cell.id != editor.prompt_cell, await context.live_cells(context.notebook) or []
        )
        keys += [f"cell:{cell.id}" for cell in above]
    return keys


async def fingerprints(keys: Iterable[str], context: TurnContext) -> dict[str, str | None]:
    variables = context.variables
    parsed = {key: key.split(":", 1) for key in keys}
    needs_cells = any(kind == "cell" for kind, _ in parsed.values())
    sources = (
        {cell.id: cell.source for cell in await context.live_cells(context.notebook) or []}
        if needs_cells
        else {}
    )

    def of(kind: str, name: str) -> str | None:
        if kind == "file":
            return _of_file(Path(name))
        if kind == "cell":
            return digest(sources[name]) if name in sources else None
        if kind == "cwd":
            return digest(str(context.cwd))
        if name not in variables:
            return "missing"
        return fingerprint(variables[name]) if kind == "variable" else digest(describe(variables[name]))

    return await asyncio.to_thread(lambda: {key: of(*parts) for key, parts in parsed.items()})


async def of_changes(changed: Collection[Path], context: TurnContext) -> dict[str, str | None]:
    keys = await file_keys(changed, context, read_any=True)
    return await fingerprints(keys, context) if keys else {}


async def rests_on(
    turn: TurnRecord, tools: Toolbox, attached: Attachments, context: TurnContext
) -> dict[str, str | None]:
    """Fingerprints of all that the answer used, and of what its prompt mentioned in vain."""
    calls = [each.call for each in turn.calls]
    files = {
        *tools.files_used,
        *attached.files,
        *(context.cwd / word for word in attached.unknown),
        *context.undo.changed(),
        *await asyncio.to_thread(sources_behind, calls, context.root),
    }
    read_any = bool(attached.files) or any(call.name == "read" for call in calls)
    named = [
        *named_in(turn.request.prompt, context.variables),
        *(w.partition(".")[0] for w in attached.unknown),
    ]
    keys = [
        *await file_keys(files, context, read_any=read_any),
        *(f"variable:{name}" for name in {*tools.variables_used, *attached.variables}),
        *(f"summary:{name}" for name in named),
        *(["cwd:"] if calls or attached.files else []),
    ]
    return await fingerprints(keys, context)


async def find(prompt: Prompt, conversation: Conversation, context: TurnContext) -> TurnRecord | None:
    """The prompt cell's earlier turn, if nothing that it rests on has changed, but by the agent."""
    branch = conversation.branch()
    turn = next((turn for turn in branch if turn.cell == prompt.cell), None)
    if turn is None or turn.status != "done" or not prompt.is_that_of(turn, context.secrets):
        return None
    now = await fingerprints(turn.used, context)
    states = [turn.used, *(state for each in branch[branch.index(turn) :] for state in each.left)]
    holds = all(value and any(state.get(key) == value for state in states) for key, value in now.items())
    return turn if holds else None


def _of_file(path: Path) -> str | None:
    try:
        if path.is_dir():
            return "folder"
        if not path.is_file():
            return None if path.exists() else "missing"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return None
