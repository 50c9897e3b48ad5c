"""What the fake model servers share: loopback HTTP, a script to play, and a record of the requests."""

import json
import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from codegem_jupyter.models.providers import PROVIDERS
from codegem_jupyter.secrets import KEY_VARIABLES
from support.script import as_reply


@dataclass
class Response:
    """Exact bytes, for a script that needs more than a well-formed reply."""

    chunks: list
    status: int = 200  # 0: close the connection without a word
    headers: dict = field(default_factory=dict)
    then: str = "end"  # or "drop" the connection, or "hang" until the client leaves


def whole(body, status=200, **headers):
    return Response([(body if isinstance(body, str) else json.dumps(body)).encode()], status, headers)


def sse(*events, then="end"):
    lines = (event if isinstance(event, str) else json.dumps(event, ensure_ascii=False) for event in events)
    return Response([f"data: {line}\r\n\r\n".encode() for line in lines], then=then)


def slowly(*events):
    """Eight a second, as a model on a laptop writes."""
    return Response(time.sleep(1 / 8) or chunk for chunk in sse(*events).chunks)


def json_lines(*values, then="end"):
    return Response([f"{json.dumps(value, ensure_ascii=False)}\n".encode() for value in values], then=then)


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def json_mode_text(reply):
    value = {"tool": reply.calls[0].name, "arguments": reply.calls[0].arguments} if reply.calls else None
    return json.dumps(value or {"answer": reply.text})


class RejectedError(Exception):
    """What the real service would refuse."""

    def __init__(self, message, status=400):
        self.message, self.status = message, status


def require(condition, message, status=400):
    if not condition:
        raise RejectedError(message, status)


@dataclass
class Received:
    path: str
    headers: dict
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)


class LoopbackServer:
    """Subclasses give `respond(received) -> Response`."""

    def __init__(self):
        self.received = []
        self.connections = 0
        self.client_left = threading.Event()
        self._sockets = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._http.shutdown()
        self._http.server_close()
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections += 1
        self.server.owner._sockets.append(self.connection)
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        owner = self.server.owner
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        received = Received(self.path, {name.lower(): value for name, value in self.headers.items()}, content)
        owner.received.append(received)
        response = owner.respond(received)
        if not response.status:
            self.close_connection = True
            return
        self.send_response(response.status)
        for name, value in {"transfer-encoding": "chunked", **response.headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for chunk in filter(None, response.chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if response.then == "end":
            self.wfile.write(b"0\r\n\r\n")
            return
        self.close_connection = True
        if response.then == "hang" and select.select([self.connection], [], [], 60)[0]:
            owner.client_left.set()

    do_POST = do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class FakeModelServer(LoopbackServer):
    """Subclasses give `is_chat`, `describe`, `check`, `render` and `refusal`."""

    provider = model = base_path = ""

    def __init__(self):
        super().__init__()
        self.script = []
        self.routes = {}  # path -> JSON or Response, in place of the usual answer
        self.rejections = []

    def play(self, *steps):
        """Queue replies: text, `call(...)`, `say(...)`, or a `Response`."""
        self.script += steps

    @property
    def settings(self):
        return {"model": f"{self.provider}/{self.model}", "base_url": self.root + self.base_path}

    @property
    def requests(self):
        """The bodies of the chat requests."""
        return [each.body for each in self.received if self.is_chat(each.path)]

    def respond(self, received):
        try:
            if (answer := self.routes.get(received.path.partition("?")[0])) is not None:
                return answer if isinstance(answer, Response) else whole(answer)
            if not self.is_chat(received.path):
                return whole(self.describe(received))
            body = received.body
            self.check(body, received)
            require(self.script, "the script has no more replies")
        except RejectedError as error:
            self.rejections.append(error.message)
            return self.refusal(error.message, error.status)
        step = self.script.pop(0)
        prompt_tokens = len(received.content) // 4
        return step if isinstance(step, Response) else self.render(as_reply(step), body, prompt_tokens)


def check_pairing(messages):
    """In the form that Ollama and OpenAI share: each call's result follows it directly, in order."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            require(waiting and waiting.pop(0) == message["tool_call_id"], "a result answers no call")
        else:
            require(not waiting, "tool calls must be followed by their results")
            waiting = [call["id"] for call in message.get("tool_calls", ())]
    require(not waiting and messages[-1]["role"] != "assistant", "the request ends on the assistant's turn")


@contextmanager
def closed_port():
    """The address of a port that this process holds, and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def nowhere():
    with closed_port() as address:
        yield address


@pytest.fixture(autouse=True)
def no_servers_of_the_user(home, nowhere, monkeypatch):
    """Discovery finds only what a test starts, in child processes too."""
    for service in PROVIDERS.values():
        if service.addresses:
            monkeypatch.setenv(service.address_variables[0], nowhere)
    for name in KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["gemini", "ollama", "openai"])
def fake(request):
    """A fake server of each protocol in turn."""
    return request.getfixturevalue(f"fake_{request.param}")
