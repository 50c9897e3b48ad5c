"""A small web server on loopback, whose pages each test fills in."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest


@dataclass
class Visit:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    as_proxy: bool


@dataclass
class Answer:
    body: object = ""  # text is sent as HTML, anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


class Site(ThreadingHTTPServer):
    """`pages` maps a path to a body, an `Answer`, or a function from a `Visit` to either."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages = {}
        self.visits = []
        self.closing = threading.Event()  # for a page to wait on, to hang
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        visit = Visit(
            self.command, url.path, dict(parse_qsl(url.query)), self.headers, sent, bool(url.scheme)
        )
        self.server.visits.append(visit)
        page = self.server.pages.get(url.path, Answer("No such page", 404))
        answer = page(visit) if callable(page) else page
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        is_html = isinstance(answer.body, str)
        body = (answer.body if is_html else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        kind = "text/html; charset=utf-8" if is_html else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
