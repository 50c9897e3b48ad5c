"""Real llama.cpp and real Ollama, serving the small model; and relays that make it follow a script.

Through a relay the template, the parser and the transport are real, but the test makes the decisions.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.fake_server import LoopbackServer, Response, closed_port, whole
from support.needs import need_program
from support.script import as_reply

TEMPLATES = Path(__file__).with_name("templates")
CONTEXT = 8192
CALL_TOKEN, END_TOKEN = "13", "2"  # <jupyter_code> and <|im_end|>

SERVE = """
import sys, xllamacpp
params = xllamacpp.CommonParams()
params.model.path, params.chat_template, params.n_ctx = sys.argv[1], sys.argv[2], int(sys.argv[3])
params.hostnames, params.port, params.ui, params.n_parallel = ["127.0.0.1"], 0, False, 1
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
server = xllamacpp.Server(params)
print(server.listening_address, flush=True)
sys.stdin.read()
"""


@dataclass(frozen=True)
class RealServer:
    provider: str
    root: str
    base_path: str = ""

    @property
    def settings(self):
        return {"model": f"{self.provider}/small", "base_url": self.root + self.base_path}


@contextmanager
def _running(command, log, **options):
    with log.open("wb") as errors:
        process = subprocess.Popen(command, stderr=errors, start_new_session=True, **options)
    with process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def _llamacpp(gguf, template, context, folder):
    command = [sys.executable, "-c", SERVE, gguf, (TEMPLATES / template).read_text(), str(context)]
    with _running(
        command, folder / "log", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        address = process.stdout.readline().strip()
        assert address, (folder / "log").read_text()
        yield RealServer("llamacpp", address, "/v1")


@pytest.fixture(scope="session")
def real_llamacpp(small_gguf, tmp_path_factory):
    """llama.cpp with a template that has tools."""
    with _llamacpp(small_gguf, "tools.jinja", CONTEXT, tmp_path_factory.mktemp("llamacpp")) as server:
        yield server


@pytest.fixture(scope="session")
def real_alternating_llamacpp(small_gguf, tmp_path_factory):
    """llama.cpp with a template that has no tools and refuses two user turns in a row."""
    with _llamacpp(small_gguf, "alternating.jinja", 2048, tmp_path_factory.mktemp("llamacpp")) as server:
        yield server


@pytest.fixture(scope="session")
def real_ollama(small_gguf, tmp_path_factory):
    """Ollama with the models `small`, which has tools, and `plain`, which has none."""
    program, folder = need_program("ollama"), tmp_path_factory.mktemp("ollama")
    with closed_port() as root:
        pass
    environment = os.environ | {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    environment |= {"OLLAMA_HOST": root, "OLLAMA_NO_CLOUD": "1", "OLLAMA_KEEP_ALIVE": "30m"}
    template = f'TEMPLATE """{(TEMPLATES / "tools.gotmpl").read_text()}"""'
    with _running([program, "serve"], folder / "log", env=environment, stdout=subprocess.DEVNULL) as process:
        _await_ollama(root, process, folder / "log")
        for name, lines in {"small": template, "plain": "PARAMETER temperature 0"}.items():
            (folder / name).write_text(f"FROM {small_gguf}\nPARAMETER num_thread 1\n{lines}\n")
            create = [program, "create", name, "-f", folder / name]
            subprocess.run(create, env=environment, check=True, capture_output=True)
        yield RealServer("ollama", root)


def _await_ollama(root, process, log):
    import httpx

    while process.poll() is None:
        try:
            httpx.get(root, trust_env=False, timeout=60)
        except httpx.ConnectError:
            time.sleep(0.05)
        else:
            return
    pytest.fail(log.read_text())


class Relay(LoopbackServer):
    """Passes requests on to a real server, with constraints that make the model say what is queued."""

    def __init__(self, server):
        import httpx

        super().__init__()
        self.server, self.script = server, []
        unpooled = httpx.Limits(max_keepalive_connections=0)  # llama.cpp closes a connection after a stream
        self._client = httpx.Client(base_url=server.root, trust_env=False, timeout=300, limits=unpooled)

    def play(self, *steps):
        """Queue replies: each is text, or one `call(...)`."""
        self.script += steps

    @property
    def settings(self):
        return self.server.settings | {"base_url": self.root + self.server.base_path}

    @property
    def requests(self):
        return [each.body for each in self.received if "/chat" in each.path]

    def respond(self, received):
        body = received.body if received.content else None
        if "/chat" in received.path:
            if not self.script:
                return whole("the script has no more replies", 400)
            force = _force_on_ollama if self.server.provider == "ollama" else _force_on_llamacpp
            body = force(body, as_reply(self.script.pop(0)))
        response = self._client.request("POST" if body else "GET", received.path, json=body)
        return Response(response.content.splitlines(keepends=True), response.status_code)

    def close(self):
        super().close()
        self._client.close()


def _only(values):
    """The schema that nothing but the object `values` follows."""
    properties = {name: _only(it) if isinstance(it, dict) else {"const": it} for name, it in values.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": list(values),
        "additionalProperties": False,
    }


def _force_on_llamacpp(body, reply):
    if not reply.calls:  # a grammar cannot be combined with tools
        return body | {"tools": [], "grammar": f"root ::= {json.dumps(reply.text, ensure_ascii=False)}"}
    (call,) = reply.calls
    tools = [
        {"type": "function", "function": tool["function"] | {"parameters": _only(call.arguments)}}
        for tool in body["tools"]
        if tool["function"]["name"] == call.name
    ]
    bias = {CALL_TOKEN: 50, END_TOKEN: 100}
    return body | {"tools": tools, "tool_choice": "required", "logit_bias": bias, "temperature": 0}


def _force_on_ollama(body, reply):
    body["options"]["temperature"] = 0  # a schema leaves the model free to add white space
    if not reply.calls:
        return body | {"format": {"const": reply.text}}
    (call,) = reply.calls
    return body | {"format": _only({"name": call.name, "arguments": call.arguments})}


@pytest.fixture
def forced_llamacpp(real_llamacpp):
    with Relay(real_llamacpp) as relay:
        yield relay


@pytest.fixture
def forced_ollama(real_ollama):
    with Relay(real_ollama) as relay:
        yield relay
