"""`%codegem` and `%%codegem`. Loading them imports next to nothing: the rest waits for the first use."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from codegem_jupyter.commands.table import Front, commands_in, overview, usage_of
from codegem_jupyter.jupyter.shell.completion import magic_matcher
from codegem_jupyter.jupyter.shell.config import CodeGem
from codegem_jupyter.jupyter.shell.verbatim import keep_prompts_verbatim
from codegem_jupyter.jupyter.standby import warm_soon
from codegem_jupyter.jupyter.state import KernelState, state_of

HELP = f"""Ask the coding agent, or give it a command.

%%codegem [FLAGS]
The prompt, sent as typed. @name attaches a variable or a file.

%codegem {usage_of(commands_in(Front.NOTEBOOK)["run"], Front.NOTEBOOK)}

%codegem COMMAND
{overview(Front.NOTEBOOK)}

`%config CodeGem` lists the settings."""


@magics_class
class CodeGemMagics(Magics):
    @no_var_expand
    @line_cell_magic
    def codegem(self, line: str, cell: str | None = None) -> Any:
        if cell is None and line.strip() in ("", "help", "--help"):
            return print(HELP)
        assert self.shell
        try:
            from codegem_jupyter.jupyter.cell import run_magic

            return run_magic(state_of(self.shell), line, cell)
        except KeyboardInterrupt as stop:
            # It has to go on upwards, or Run All would not stop; but a traceback tells the user nothing.
            stop._render_traceback_ = lambda: ["Stopped."]  # type: ignore[attr-defined]
            raise

    codegem.__doc__ = HELP


def register(shell: InteractiveShell) -> None:
    state = state_of(shell)
    shell.register_magics(CodeGemMagics)
    if keep_prompts_verbatim in shell.input_transformers_cleanup:
        return
    additions: list[tuple[list[Any], object]] = [
        (shell.input_transformers_cleanup, keep_prompts_verbatim),
        (shell.configurables, state.part(_config)),
        magic_matcher(shell),
        (shell.events.callbacks["post_run_cell"], lambda _: warm_soon(state)),
    ]
    for holder, addition in additions:
        holder.insert(0, addition)
        state.on_close.callback(holder.remove, addition)
    for magics in shell.magics_manager.magics.values():
        state.on_close.callback(magics.pop, "codegem", None)


def _config(state: KernelState) -> CodeGem:
    return CodeGem(state.shell, state.config)
