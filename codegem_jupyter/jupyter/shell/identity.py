"""Which cell and which notebook a request comes from, by each editor's conventions."""

import os
import sys
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.folders import working_directory
from codegem_jupyter.jupyter.shell import vscode
from codegem_jupyter.jupyter.shell.namespace import KernelNamespace
from codegem_jupyter.notebook.prompts import own_code

# Colab's notebook is no file on the kernel's machine, which serves that one notebook alone.
COLAB_NOTEBOOK = "this-colab-notebook.ipynb"


def request(shell: InteractiveShell) -> dict[str, Any]:
    """The front end's message that is being executed; empty in a terminal."""
    return dict(shell.get_parent() or {}) if hasattr(shell, "get_parent") else {}


def running_cell(shell: InteractiveShell) -> str | None:
    return (request(shell).get("metadata") or {}).get("cellId") or _colab_cell(shell) or None


def is_colab() -> bool:
    return "google.colab" in sys.modules


def _colab_cell(shell: InteractiveShell) -> str | None:
    return ((request(shell).get("metadata") or {}).get("colab") or {}).get("cell_id")


def id_for_tools(shell: InteractiveShell, cell: str, source: str) -> str | None:
    """The id under which the model sees the cell that ran `source`. Only Jupyter's own editors send that."""
    if vscode.is_cell(cell):
        return next(iter(vscode.saved_ids(named_notebook(shell, cell), source)), None)
    if _colab_cell(shell) or is_colab():  # the model sees the cells that have run
        runs = [at for at, code in enumerate(KernelNamespace(shell).history(), 1) if code == own_code(source)]
        return f"in-{runs[-1]}" if runs else None
    return cell


def named_notebook(shell: InteractiveShell, cell: str | None) -> Path | None:
    """Without a cell id this is a headless run, which may have inherited another notebook's name."""
    if _colab_cell(shell):
        return working_directory() / COLAB_NOTEBOOK
    name = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
    if not cell or not name.endswith(".ipynb") or not Path(name).is_absolute():
        return None
    return Path(name).resolve()


def after_rename(notebook: Path, cell_ids: list[str]) -> Path:
    """The kernel keeps the name that it started under, so look for the notebook among its neighbours."""
    if notebook.exists() or notebook.name == COLAB_NOTEBOOK:
        return notebook
    marks = [f'"{cell_id}"'.encode() for cell_id in cell_ids]
    for neighbour in sorted(notebook.parent.glob("*.ipynb"), key=lambda path: -path.lstat().st_ctime):
        data = neighbour.read_bytes() if neighbour.is_file() else b""
        if any(mark in data for mark in marks):
            return neighbour
    return notebook
