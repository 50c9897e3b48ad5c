"""Fingerprints of what an answer rests on, to tell later whether it still holds.

A key is `file:PATH`, `variable:NAME` (its contents), `summary:NAME` (its type and shape), `cell:ID`,
or `cwd:` (the working directory). A fingerprint of None means that nothing can be told, and never matches.
"""

import asyncio
import hashlib
import heapq
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from codegem_jupyter.agent.briefing import digest
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.workspace.host import Cell
from codegem_jupyter.workspace.variables import describe, fingerprint
from codegem_jupyter.workspace.walk import walk
from codegem_jupyter.workspace.workspace import Workspace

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


async def file_keys(files: Collection[Path], workspace: Workspace, *, read_any: bool) -> list[str]:
    """The running notebook changes with every save, so only the cells above the prompt stand for it."""
    editor = workspace.editor
    keys = [f"file:{path}" for path in files if not editor or path != editor.running]
    if editor and read_any and editor.running in files:
        above = takewhile(lambda cell: cell.id != editor.prompt_cell, await _running_cells(workspace))
        keys += [f"cell:{cell.id}" for cell in above]
    return keys


async def fingerprints(keys: Iterable[str], workspace: Workspace) -> dict[str, str | None]:
    variables = workspace.namespace.variables() if workspace.namespace else {}
    parsed = {key: key.split(":", 1) for key in keys}
    needs_cells = any(kind == "cell" for kind, _ in parsed.values())
    sources = {cell.id: cell.source for cell in await _running_cells(workspace)} if needs_cells else {}

    def of(kind: str, name: str) -> str | None:
        if kind == "file":
            return _of_file(Path(name))
        if kind == "cell":
            return digest(sources[name]) if name in sources else None
        if kind == "cwd":
            return digest(str(workspace.cwd))
        if name not in variables:
            return "missing"
        return fingerprint(variables[name]) if kind == "variable" else digest(describe(variables[name]))

    return await asyncio.to_thread(lambda: {key: of(*parts) for key, parts in parsed.items()})


async def of_changes(changed: Collection[Path], workspace: Workspace) -> dict[str, str | None]:
    keys = await file_keys(changed, workspace, read_any=True)
    return await fingerprints(keys, workspace) if keys else {}


async def still_holds(turn: TurnRecord, since: Sequence[TurnRecord], workspace: Workspace) -> bool:
    """A file may be as `turn` used it, or as the agent has left it `since`: its own edits do not count."""
    now = await fingerprints(turn.used, workspace)
    states = [turn.used, *(state for each in since for state in each.left)]
    return all(value and any(state.get(key) == value for state in states) for key, value in now.items())


async def _running_cells(workspace: Workspace) -> list[Cell]:
    editor = workspace.editor
    return (await editor.cells(editor.running) if editor and editor.running else None) or []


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
