"""The panel as a widget in a cell's output, which needs no extension of ours."""

import functools
from typing import Any

import anywidget

from codegem_jupyter.jupyter.assistant import Assistant
from codegem_jupyter.jupyter.panel.assets import SCRIPT, STYLE
from codegem_jupyter.jupyter.panel.chat import chat_for


class InlinePanel(anywidget.AnyWidget):
    _esm = SCRIPT
    _css = STYLE

    def __init__(self, assistant: Assistant) -> None:
        super().__init__()
        chat = chat_for(assistant)
        chat.views.append(self.send)
        self.on_msg(lambda _widget, action, _buffers: chat.receive(action))
        comm: Any = self.comm
        # ipykernel 7.4 would queue clicks behind the cell that was running when we last wrote.
        comm._reply_subshell_for = lambda _data, default: default
        # Else each keystroke counts as an execution, and flushes a running cell's half-drawn figures.
        comm.handle_msg = self._handle_msg

    def __repr__(self) -> str:
        return "CodeGem's chat panel. Run this cell in a notebook to open it."


@functools.cache
def inline_panel(assistant: Assistant) -> InlinePanel:
    return InlinePanel(assistant)
