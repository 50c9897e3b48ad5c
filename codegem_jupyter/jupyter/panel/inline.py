"""The panel as a widget in a cell's output, which needs no extension of ours."""

import anywidget

from codegem_jupyter.jupyter.panel.assets import SCRIPT, STYLE
from codegem_jupyter.jupyter.panel.chat import Chat
from codegem_jupyter.jupyter.shell import patches
from codegem_jupyter.jupyter.state import KernelState


class InlinePanel(anywidget.AnyWidget):
    _esm = SCRIPT
    _css = STYLE

    def __init__(self, state: KernelState) -> None:
        super().__init__()
        chat = state.part(Chat)
        chat.views.append(self.send)
        self.on_msg(lambda _widget, action, _buffers: chat.receive(action))
        patches.hear_at_once(self)

    def __repr__(self) -> str:
        return "CodeGem's chat panel. Run this cell in a notebook to open it."
