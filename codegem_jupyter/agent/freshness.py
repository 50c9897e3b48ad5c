"""Fingerprints of what an answer rests on, to tell later whether it still holds.

A key is `file:PATH`, `variable:NAME` (its contents), `summary:NAME` (its type and shape) or `cell:ID`.
A fingerprint of None means that nothing can be told, and never matches.
"""

import asyncio
import hashlib
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from codegem_jupyter.agent.briefing import digest
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.workspace.host import Cell
from codegem_jupyter.workspace.variables import describe, fingerprint
from codegem_jupyter.workspace.workspace import Workspace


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
        if name not in variables:
            return None
        return fingerprint(variables[name]) if kind == "variable" else digest(describe(variables[name]))

    return {key: await asyncio.to_thread(of, *parts) for key, parts in parsed.items()}


async def still_holds(turn: TurnRecord, later: Sequence[TurnRecord], workspace: Workspace) -> bool:
    """A file may be as `turn` left it, or as a `later` turn did: the agent's own edits do not count."""
    for key, now in (await fingerprints(turn.used, workspace)).items():
        editors = [each for each in later if key.startswith("cell:") or _changed(each, key, workspace)]
        if now is None or not any(each.used.get(key) == now for each in (turn, *editors)):
            return False
    return True


def _changed(turn: TurnRecord, key: str, workspace: Workspace) -> bool:
    return key in turn.used and key in {f"file:{path}" for path in workspace.undo.changed(turn.id)}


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
