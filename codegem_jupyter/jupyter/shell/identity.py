"""Which cell and which notebook a request comes from, by each editor's conventions."""

import os
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell


def request(shell: InteractiveShell) -> dict[str, Any]:
    """The front end's message that is being executed; empty in a terminal."""
    return dict(shell.get_parent() or {}) if hasattr(shell, "get_parent") else {}


def running_cell(shell: InteractiveShell) -> str | None:
    metadata = request(shell).get("metadata") or {}
    return metadata.get("cellId") or metadata.get("colab", {}).get("cell_id") or None


def named_notebook(shell: InteractiveShell, cell: str | None) -> Path | None:
    """Without a cell id this is a headless run, which may have inherited another notebook's name."""
    name = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
    if not cell or not name.endswith(".ipynb") or not Path(name).is_absolute():
        return None
    return Path(name).resolve()


def after_rename(notebook: Path, cell_ids: list[str]) -> Path:
    """The kernel keeps the name that it started under, so look for the notebook among its neighbours."""
    if notebook.exists():
        return notebook
    marks = [f'"{cell_id}"'.encode() for cell_id in cell_ids]
    for neighbour in sorted(notebook.parent.glob("*.ipynb"), key=lambda path: -path.lstat().st_ctime):
        data = neighbour.read_bytes() if neighbour.is_file() else b""
        if any(mark in data for mark in marks):
            return neighbour
    return notebook
