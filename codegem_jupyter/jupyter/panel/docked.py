"""The panel in JupyterLab's side bar, where the extension hosts it and the link carries its messages."""

import functools

from codegem_jupyter.jupyter.assistant import Assistant
from codegem_jupyter.jupyter.link import Link
from codegem_jupyter.jupyter.panel.assets import SCRIPT, STYLE
from codegem_jupyter.jupyter.panel.chat import chat_for
from codegem_jupyter.messages import JSONObject


class DockedPanel:
    def __init__(self, assistant: Assistant, link: Link) -> None:
        self._link = link
        self._chat = chat_for(assistant)
        self._chat.views.append(lambda update: link.publish("panel", update=update))

    def receive(self, message: JSONObject) -> None:
        if message["kind"] == "open":
            self._link.publish("module", message["sender"], script=SCRIPT, style=STYLE)
        else:
            self._chat.receive(message["action"])


@functools.cache
def docked_panel(assistant: Assistant, link: Link) -> DockedPanel:
    return DockedPanel(assistant, link)
