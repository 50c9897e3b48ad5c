"""One run of the magic, on the kernel's main thread."""

import keyword
import os
from collections import Counter
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.commands.parsing import CommandLine, parse_line
from codegem_jupyter.commands.results import Diff, Result, Table
from codegem_jupyter.commands.table import Front
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Notice
from codegem_jupyter.jupyter.commands import execute
from codegem_jupyter.jupyter.output.console import CellConsole
from codegem_jupyter.jupyter.output.tables import frame_of
from codegem_jupyter.jupyter.shell import colab, identity, vscode
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.processes.commands import INSIDE
from codegem_jupyter.sessions.bookmark import source_digest
from codegem_jupyter.terminal import TerminalConsole

_ASKS_A_MODEL = ("run", "fix", "compact", "use", "demo", "bench")
_OFFERS_MODELS = ("chat", "models", "doctor")
_magics_in_request: Counter[str] = Counter()


def run_magic(state: KernelState, line: str, body: str | None) -> Any:
    typed = parse_line(
        line if body is None else f"run {line}", Front.NOTEBOOK, (body or "").removesuffix("\n")
    )
    if os.environ.get(INSIDE):
        return print("CodeGem skips this, since it is running the notebook itself.")
    shell, editor, out = state.shell, state.editor, typed.options.pop("out", None)
    if out and (not out.isidentifier() or keyword.iskeyword(out)):
        raise CodeGemError(f"--out takes a variable's name, and {out!r} is none.")
    state.locate(cell := identity.running_cell(shell))
    if typed.command.name == "chat":
        return _show_chat(state, typed)
    console = (
        CellConsole(shell, has_extension=bool(editor.link)) if hasattr(shell, "kernel") else TerminalConsole()
    )
    is_free = not editor.in_magic and not state.pool.busy  # a panel's turn keeps its own place
    try:
        saved = vscode.saved_ids(editor.notebook, _code(shell)) if vscode.is_cell(cell) else []
        if is_free:
            editor.prompt_cell, editor.in_magic = saved[0] if len(saved) == 1 else cell, True
        if cell and vscode.is_cell(cell):
            cell = _lasting_name(state, cell, saved)
        _load_keys(state, typed)
        key = cell and _magic_key(shell, cell)
        result = run_blocking(lambda user: execute(state, typed, user, key), console)
        if out and isinstance(result, Turn):
            shell.user_ns[out] = result
        return _shown(state, result, console)
    finally:
        if is_free:
            editor.prompt_cell, editor.in_magic = None, False
            _offer_cell(state, console)
        console.close()


def _show_chat(state: KernelState, typed: CommandLine) -> None:
    if not hasattr(state.shell, "kernel"):
        raise CodeGemError("The chat panel needs a notebook. In a terminal, use %%codegem.")
    from codegem_jupyter.jupyter.panel.inline import InlinePanel

    state.follow_notebook()
    _load_keys(state, typed)
    display(state.part(InlinePanel))


def _load_keys(state: KernelState, typed: CommandLine) -> None:
    """On Colab. Asking for a secret may open a dialog, so only a command that could use it does."""
    name = typed.command.name
    if not identity.is_colab() or name not in (*_ASKS_A_MODEL, *_OFFERS_MODELS):
        return
    named = typed.argument if name == "use" else typed.options.get("model") or state.pool.model
    providers = {model.partition("/")[0] for model in ([named] if isinstance(named, str) else named)}
    if (name in _OFFERS_MODELS or not named) and not state.pool.settings().local_only:
        providers.add("gemini")
    for secret in state.part(colab.ColabSecrets).load(providers):
        print(f"Colab has the secret {secret}, but not for this notebook. Turn on its notebook access.")


def _code(shell: InteractiveShell) -> str:
    return str(identity.request(shell)["content"]["code"])


def _lasting_name(state: KernelState, cell: str, saved: list[str]) -> str:
    state.follow_notebook()
    session, digest = identity.request(state.shell)["header"]["session"], source_digest(_code(state.shell))
    return state.part(vscode.CellNames).lasting(cell, session, digest, saved, state.pool.bookmark.sources)


def _magic_key(shell: InteractiveShell, cell: str) -> str:
    """The cell's id; a cell that runs several magics, as in a loop, numbers the later ones."""
    request = identity.request(shell)["header"]["msg_id"]
    if request not in _magics_in_request:
        _magics_in_request.clear()
    _magics_in_request[request] += 1
    return cell if _magics_in_request[request] == 1 else f"{cell}#{_magics_in_request[request]}"


def _shown(state: KernelState, result: Result, console: CellConsole | TerminalConsole) -> Any:
    """Only a table is the magic's value."""
    if isinstance(result, Table):
        if result.note:
            console.show_result(result.note)
        return frame_of(result, state.pool.root, state.editor.running)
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
