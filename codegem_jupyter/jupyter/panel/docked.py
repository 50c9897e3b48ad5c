"""The panel in JupyterLab's side bar, where the extension hosts it and the link carries its messages."""

from codegem_jupyter.jupyter.panel.assets import SCRIPT, STYLE
from codegem_jupyter.jupyter.panel.chat import Chat
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import JSONObject


class DockedPanel:
    def __init__(self, state: KernelState) -> None:
        assert state.editor.link
        self._link = link = state.editor.link
        self._chat = state.part(Chat)
        self._chat.views.append(lambda update: link.publish("panel", update=update))

    def receive(self, message: JSONObject) -> None:
        if message["kind"] == "open":
            self._link.publish("module", message["sender"], script=SCRIPT, style=STYLE)
        else:
            self._chat.receive(message["action"])
