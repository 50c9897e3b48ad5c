"""All that reaches into ipykernel's internals."""

from collections.abc import Callable
from typing import Any

from codegem_jupyter.messages import JSONObject


def listen_on_control(kernel: Any, receive: Callable[[JSONObject], None]) -> None:
    """Take the `debug_request`s that are ours, and leave the others to the debugger."""
    debugger = kernel.control_handlers["debug_request"]

    def handle(stream: object, identities: object, message: JSONObject) -> Any:
        if message["content"].get("command") == "codegem":
            return receive(message["content"]["arguments"])
        return debugger(stream, identities, message)

    kernel.control_handlers["debug_request"] = handle


def hear_at_once(widget: Any) -> None:
    # ipykernel 7.4 would queue clicks behind the cell that was running when we last wrote.
    widget.comm._reply_subshell_for = lambda _data, default: default
    # Else each keystroke counts as an execution, and flushes a running cell's half-drawn figures.
    widget.comm.handle_msg = widget._handle_msg
