"""All that reaches into ipykernel's internals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


@contextmanager
def outputs_diverted(shell: Any, recorder: Any) -> Iterator[None]:
    """Displays, the cell's value and its error go to `recorder`, and not to the kernel's current cell."""
    hook, publisher = shell.displayhook, shell.display_pub
    diversions = [(publisher, "publish", recorder.display), (publisher, "clear_output", recorder.clear)]
    diversions += [(hook, "write_format_data", recorder.result), (shell, "_showtraceback", recorder.error)]
    diversions += [
        (hook, name, lambda: None)
        for name in ("start_displayhook", "write_output_prompt", "finish_displayhook")
    ]
    # The hook fills in the result of the prompt cell once that goes on.
    outer_result, own = hook.exec_result, [dict(vars(owner)) for owner, _, _ in diversions]
    for owner, name, replacement in diversions:
        setattr(owner, name, replacement)
    try:
        yield
    finally:
        hook.exec_result = outer_result
        for (owner, name, _), before in zip(diversions, own, strict=True):
            setattr(owner, name, before[name]) if name in before else delattr(owner, name)


@contextmanager
def only_fresh_answers(kernel: Any) -> Iterator[None]:
    """An interrupted question's box can still be typed in, and the kernel would take that as the answer."""
    session, asked = kernel.session, list[str]()
    send, receive = session.send, session.recv

    def noting(stream: object, kind: object, *rest: Any, **options: Any) -> Any:
        message = send(stream, kind, *rest, **options)
        asked.extend([message["header"]["msg_id"]] if kind == "input_request" else [])
        return message

    def checking(socket: object, *rest: Any, **options: Any) -> Any:
        sender, reply = receive(socket, *rest, **options)
        parent = reply["parent_header"] if reply and socket is kernel.stdin_socket else {}
        is_stale = parent.get("msg_type") == "input_request" and parent["msg_id"] not in asked
        return (None, None) if is_stale else (sender, reply)

    session.send, session.recv = noting, checking
    try:
        yield
    finally:
        del session.send, session.recv
