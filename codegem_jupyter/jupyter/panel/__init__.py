"""The chat panel. `view/` draws it; the extension docks it, and `show` puts it in a cell."""

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.assistant import assistant_for


def show(shell: InteractiveShell) -> None:
    if not hasattr(shell, "kernel"):
        raise CodeGemError("The chat panel needs a notebook. In a terminal, use %%codegem.")
    from codegem_jupyter.jupyter.panel.inline import inline_panel

    display(inline_panel(assistant_for(shell)))
