"""A loopback server that plays a fixed script, and times the agent between its requests."""

import json
import threading
import time
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Call = tuple[str, Mapping[str, Any]]
MODEL = "gemma4:12b"
CONTEXT = 1_000_000  # so that no agent compacts


class ScriptedServer(ThreadingHTTPServer):
    """Speaks as llama.cpp does. After the script's calls it answers "Done"."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.play([])
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def play(self, calls: Sequence[Call], delay: float = 0) -> None:
        self.calls, self.delay = calls, delay
        self.arrivals: list[float] = []
        self.departures: list[float] = []
        self.first_request = self.last_request = b""

    def steps(self) -> list[float]:
        """Seconds from each reply to the arrival of the whole next request."""
        assert len(self.arrivals) == len(self.calls) + 1, "the agent did not play the script to its end"
        return [arrived - left for left, arrived in zip(self.departures, self.arrivals[1:], strict=False)]

    def last_result(self) -> str:
        return json.dumps(json.loads(self.last_request)["messages"][-1])

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: Any) -> None:
        """An interrupted agent leaves in mid-reply."""


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # headers and body leave together

    def do_GET(self) -> None:
        caps = {"supports_tools": True, "supports_tool_calls": True}
        props = {"default_generation_settings": {"n_ctx": CONTEXT}, "chat_template_caps": caps}
        self._send(json.dumps(props | {"data": [{"id": MODEL}]}), "application/json")

    def do_POST(self) -> None:
        server = self.server
        server.last_request = self.rfile.read(int(self.headers["content-length"]))
        server.first_request = server.first_request or server.last_request
        step = len(server.arrivals)
        server.arrivals.append(time.perf_counter())
        time.sleep(server.delay)
        delta: dict[str, Any] = {"content": "Done"}
        if step < len(server.calls):
            name, arguments = server.calls[step]
            function = {"name": name, "arguments": json.dumps(arguments)}
            delta = {"tool_calls": [{"index": 0, "id": f"c{step}", "type": "function", "function": function}]}
        streams = json.loads(server.first_request).get("stream")
        choice = {"index": 0, "delta" if streams else "message": delta}
        body = json.dumps(
            {"choices": [choice | {"finish_reason": "stop" if "content" in delta else "tool_calls"}]}
        )
        server.departures.append(time.perf_counter())
        if streams:
            self._send(f"data: {body}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            self._send(body, "application/json")

    def _send(self, text: str, kind: str) -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass
