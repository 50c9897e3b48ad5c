"""One run of the magic, on the kernel's main thread."""

import keyword
from collections import Counter
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.commands.parsing import parse_line
from codegem_jupyter.commands.results import Diff, Result, Table
from codegem_jupyter.commands.table import Front
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Notice
from codegem_jupyter.jupyter.commands import execute
from codegem_jupyter.jupyter.output.console import CellConsole
from codegem_jupyter.jupyter.shell import identity
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.terminal import TerminalConsole

_magics_in_request: Counter[str] = Counter()


def run_magic(state: KernelState, line: str, body: str | None) -> Any:
    typed = parse_line(
        line if body is None else f"run {line}", Front.NOTEBOOK, (body or "").removesuffix("\n")
    )
    shell, editor, out = state.shell, state.editor, typed.options.pop("out", None)
    if out and (not out.isidentifier() or keyword.iskeyword(out)):
        raise CodeGemError(f"--out takes a variable's name, and {out!r} is none.")
    state.locate(cell := identity.running_cell(shell))
    if typed.command.name == "chat":
        return _show_chat(state)
    console = CellConsole(shell) if hasattr(shell, "kernel") else TerminalConsole()
    is_free = not editor.in_magic and not state.pool.busy  # a panel's turn keeps its own place
    try:
        if is_free:
            editor.prompt_cell, editor.in_magic = cell, True
        key = cell and _magic_key(shell, cell)
        result = run_blocking(lambda user: execute(state, typed, user, key), console)
        if out and isinstance(result, Turn):
            shell.user_ns[out] = result
        return _shown(result, console)
    finally:
        if is_free:
            editor.prompt_cell, editor.in_magic = None, False
            _offer_cell(state, console)
        console.close()


def _show_chat(state: KernelState) -> None:
    if not hasattr(state.shell, "kernel"):
        raise CodeGemError("The chat panel needs a notebook. In a terminal, use %%codegem.")
    from codegem_jupyter.jupyter.panel.inline import InlinePanel

    state.follow_notebook()
    display(state.part(InlinePanel))


def _magic_key(shell: InteractiveShell, cell: str) -> str:
    """The cell's id; a cell that runs several magics, as in a loop, numbers the later ones."""
    request = identity.request(shell)["header"]["msg_id"]
    if request not in _magics_in_request:
        _magics_in_request.clear()
    _magics_in_request[request] += 1
    return cell if _magics_in_request[request] == 1 else f"{cell}#{_magics_in_request[request]}"


def _shown(result: Result, console: CellConsole | TerminalConsole) -> Any:
    """Only a table is the magic's value."""
    if isinstance(result, Table):
        if result.note:
            console.show_result(result.note)
        return result.frame()
    if isinstance(result, Diff | str):
        console.show_result(result)
    return None


def _offer_cell(state: KernelState, console: CellConsole | TerminalConsole) -> None:
    source, restates = state.editor.take_offer()
    if source:
        state.shell.set_next_input(source)
    if restates:
        console.show(
            Notice("The changed cell is offered below. Only the JupyterLab extension can edit in place.")
        )
