"""One run of the magic, on the kernel's main thread."""

import keyword
from collections import Counter
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.agent.background import attend
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.commands.parsing import Order, parse_line
from codegem_jupyter.commands.results import Diff, Result, Table
from codegem_jupyter.commands.table import Front
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Notice
from codegem_jupyter.jupyter import identity
from codegem_jupyter.jupyter.assistant import Assistant, assistant_for
from codegem_jupyter.jupyter.cell_console import CellConsole
from codegem_jupyter.terminal import TerminalConsole

_magics_in_request: Counter[str] = Counter()


def run_magic(shell: InteractiveShell, line: str, body: str | None) -> Any:
    try:
        order = parse_line(
            line if body is None else f"run {line}", Front.NOTEBOOK, (body or "").removesuffix("\n")
        )
        return _run(assistant_for(shell), order)
    except KeyboardInterrupt as stop:
        # It has to go on upwards, or Run All would not stop; but a traceback tells the user nothing.
        stop._render_traceback_ = lambda: ["Stopped."]  # type: ignore[attr-defined]
        raise


def _run(assistant: Assistant, order: Order) -> Any:
    shell, editor = assistant.shell, assistant.editor
    out = order.options.pop("out", None)
    if out and (not out.isidentifier() or keyword.iskeyword(out)):
        raise CodeGemError(f"--out takes a variable's name, and {out!r} is none.")
    console = CellConsole(shell) if hasattr(shell, "kernel") else TerminalConsole()
    cell = identity.running_cell(shell)
    assistant.locate(cell)
    if is_free := not editor.in_magic and not assistant.busy:  # a panel's turn keeps its own place
        editor.prompt_cell, editor.in_magic = cell, True
    try:
        key = cell and _magic_key(shell, cell)
        result = attend(lambda user: assistant.carry_out(order, user, key), console)
        if callable(result):
            result = result()
        if out and isinstance(result, Turn):
            shell.user_ns[out] = result
        return _shown(result, console)
    finally:
        if is_free:
            editor.prompt_cell, editor.in_magic = None, False
            _offer_cell(assistant, console)
        console.close()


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


def _offer_cell(assistant: Assistant, console: CellConsole | TerminalConsole) -> None:
    source, restates = assistant.editor.take_offer()
    if source:
        assistant.shell.set_next_input(source)
    if restates:
        console.show(
            Notice("The changed cell is offered below. Only the JupyterLab extension can edit in place.")
        )
