"""What the JupyterLab extension calls, and where its messages go."""

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.jupyter.browser import Link
from codegem_jupyter.jupyter.shell import identity, patches
from codegem_jupyter.jupyter.state import KernelState, state_of
from codegem_jupyter.messages import JSONObject


def connect(shell: InteractiveShell) -> bool:
    """Executed when a kernel starts, and before each prompt cell."""
    state_of(shell).part(Receiver)(identity.request(shell)["metadata"]["codegem"])
    return True


class Receiver:
    def __init__(self, state: KernelState) -> None:
        self._state = state
        self._link = state.editor.link = Link(state.shell.kernel, state.renamed)  # type: ignore[attr-defined]
        patches.listen_on_control(state.shell.kernel, self)  # type: ignore[attr-defined]

    def __call__(self, message: JSONObject) -> None:
        """On the kernel's threads, so it never waits."""
        state = self._state
        if not self._link.receive(message, is_busy="pool" in vars(state) and state.pool.busy):
            from codegem_jupyter.jupyter.panel.docked import DockedPanel

            state.part(DockedPanel).receive(message)
