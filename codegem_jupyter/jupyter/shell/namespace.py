"""The kernel's variables and history, as the agent sees them."""

from dataclasses import dataclass

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.notebook.prompts import own_code

RECENT = 50


@dataclass(frozen=True)
class KernelNamespace:
    shell: InteractiveShell

    def variables(self) -> dict[str, object]:
        hidden = self.shell.user_ns_hidden
        return {
            name: value
            for name, value in self.shell.user_ns.copy().items()  # a cell may be running
            if not name.startswith("__")
            and not (name in hidden and (hidden[name] is value or name[0] == "_"))
        }

    def recent_cells(self) -> list[str]:
        return self.history(RECENT)

    def history(self, last: int = 0) -> list[str]:
        history = self.shell.history_manager
        sources = history.input_hist_raw[-last:] if history else []
        return [code for code in map(own_code, sources) if code.strip()]
