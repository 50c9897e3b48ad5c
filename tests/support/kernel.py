"""A real IPython kernel, driven as an editor drives it: with cell ids, answers to `input`, and interrupts."""

import json
import os
import queue
import re
import sys
import tempfile
import uuid
from dataclasses import dataclass, field

import pytest

PATIENCE = 120


def private_sockets():
    """Options for a kernel manager. With TCP, two test workers could pick the same port."""
    if sys.platform == "win32":  # it has only TCP
        return {}
    return {"transport": "ipc", "ip": f"{tempfile.gettempdir()}/kernel-{uuid.uuid4().hex[:8]}"}


@dataclass
class Output:
    displays: dict = field(default_factory=dict)  # the last state of each, in order
    result: dict = field(default_factory=dict)
    stream: str = ""
    error: dict | None = None
    next_inputs: list = field(default_factory=list)
    updates: int = 0
    shown_at_questions: list = field(default_factory=list)

    def mime(self, kind):
        return [bundle[kind] for bundle in self.displays.values() if kind in bundle]

    @property
    def text(self):
        shown = [*self.mime("text/plain"), self.stream, self.result.get("text/plain", "")]
        return "\n".join(filter(None, [*shown, *(self.error or {}).get("traceback", ())]))

    @property
    def html(self):
        return "".join(self.mime("text/html"))


class Kernel:
    def __init__(self, folder, env):
        from jupyter_client import KernelManager

        self.manager = KernelManager(**private_sockets())
        self.manager.start_kernel(cwd=str(folder), env=os.environ | env)
        self.client = self.manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def run(self, source, cell=None, *, answers=None, interrupt_when=None, fails=False):
        """`cell` is an id, or an editor's metadata. `interrupt_when` is polled with the output so far."""
        content = {
            "code": source,
            "silent": False,
            "allow_stdin": answers is not None,
            "stop_on_error": False,
        }
        metadata = {"cellId": cell} if isinstance(cell, str) else cell or {}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        output, answers = Output(), iter(answers or ())
        while not self._collect(output, request["header"]["msg_id"]):
            if question := self._question():
                output.stream += question["content"]["prompt"]
                while not re.search(r"Allow .*\?", output.text):
                    self._collect(output, request["header"]["msg_id"])
                output.shown_at_questions.append(output.text)
                if (answer := next(answers, None)) is not None:
                    self.client.input(answer)
            if interrupt_when and interrupt_when(output):
                self.manager.interrupt_kernel()
                interrupt_when = None
        reply = self._reply_to(request["header"]["msg_id"])
        output.next_inputs = [each["text"] for each in reply.get("payload", ()) if "replace" in each]
        assert (reply["status"] == "error") == fails, output.text
        return output

    def value(self, expression):
        return self.run(expression).result["text/plain"]

    def complete(self, source):
        reply = self.client.complete(source, reply=True, timeout=PATIENCE)["content"]
        return [source[: reply["cursor_start"]] + match for match in reply["matches"]]

    def tell_widget(self, widget, action):
        """Send what a widget's view would."""
        content = {"comm_id": widget, "data": {"method": "custom", "content": action}}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", content))

    def hear_widget(self, widget, pattern):
        """Wait for a message to the widget's views whose JSON matches, and return the match."""
        while True:
            content = self.client.get_iopub_msg(timeout=PATIENCE)["content"]
            if content.get("comm_id") == widget and (
                found := re.search(pattern, json.dumps(content["data"]))
            ):
                return found

    def close(self):
        if self.manager.has_kernel:
            self.client.stop_channels()
            self.manager.shutdown_kernel(now=True)

    def _question(self):
        try:
            return self.client.get_stdin_msg(timeout=0)
        except queue.Empty:
            return None

    def _reply_to(self, request_id):
        while (reply := self.client.get_shell_msg(timeout=PATIENCE))["parent_header"]["msg_id"] != request_id:
            pass
        return reply["content"]

    def _collect(self, output, request_id):
        try:
            message = self.client.get_iopub_msg(timeout=0.02)
        except queue.Empty:
            return False
        if message["parent_header"].get("msg_id") != request_id:
            return False
        content = message["content"]
        match message["msg_type"]:
            case "display_data" | "update_display_data":
                output.updates += 1
                key = content["transient"].get("display_id") or len(output.displays)
                output.displays[key] = content["data"]
            case "execute_result":
                output.result = content["data"]
            case "stream":
                output.stream += content["text"]
            case "error":
                output.error = content
        return content.get("execution_state") == "idle"


@pytest.fixture
def start_kernel(project):
    """`start_kernel(model=..., mode=...)` gives a kernel in the project, with the extension loaded."""
    kernels = []

    def start(notebook=None, **settings):
        env = {f"CODEGEM_{name.upper()}": str(value) for name, value in settings.items()}
        kernels.append(
            Kernel(project, env | ({"JPY_SESSION_NAME": str(project / notebook)} if notebook else {}))
        )
        kernels[-1].run("%load_ext codegem_jupyter")
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()
