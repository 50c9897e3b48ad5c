"""`%codegem` and `%%codegem`. Loading them imports next to nothing: the rest waits for the first use."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from codegem_jupyter.commands.table import Front, commands_in, overview, usage_of
from codegem_jupyter.jupyter.completion import magic_matcher
from codegem_jupyter.jupyter.config import CodeGem
from codegem_jupyter.jupyter.failures import failures_of
from codegem_jupyter.jupyter.verbatim import keep_prompts_verbatim
from codegem_jupyter.jupyter.warming import warm_soon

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
        from codegem_jupyter.jupyter.cell import run_magic

        assert self.shell
        return run_magic(self.shell, line, cell)

    codegem.__doc__ = HELP


def register(shell: InteractiveShell) -> None:
    shell.register_magics(CodeGemMagics)
    if keep_prompts_verbatim in shell.input_transformers_cleanup:  # `%reload_ext`
        return
    shell.input_transformers_cleanup.insert(0, keep_prompts_verbatim)
    shell.configurables.append(CodeGem(shell))
    shell.Completer.custom_matchers.append(magic_matcher(shell))
    failures_of(shell)
    shell.events.register("post_run_cell", lambda _: warm_soon(shell))
