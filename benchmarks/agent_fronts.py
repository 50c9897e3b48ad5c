"""The ways to send a prompt: CodeGem's four, and the peers'."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager

from benchmarks.agent_server import CONTEXT, MODEL, ScriptedServer

PROMPT = "Follow the script."
PATIENCE = 600

# The panel's own path from the Send button, without a browser to draw in.
OPEN_PANEL = """
import json
from codegem_jupyter.jupyter.state import state_of
from codegem_jupyter.jupyter.panel.chat import Chat
chat = state_of(get_ipython()).part(Chat)
chat.views.append(json.dumps)
"""
PANEL = f"{OPEN_PANEL}chat.receive({{'kind': 'send', 'text': {PROMPT!r}}}).future.result()"


@dataclass
class Kernel:
    manager: KernelManager
    client: BlockingKernelClient

    def run(self, source: str) -> str:
        """What the cell printed."""
        printed: list[str] = []
        reply = self.client.execute_interactive(
            source,
            allow_stdin=False,
            timeout=PATIENCE,
            output_hook=lambda message: printed.append(message["content"].get("text", "")),
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(printed)

    def seconds_to_interrupt(self, source: str, is_under_way: Callable[[], object]) -> float:
        request = self.client.execute(source, allow_stdin=False, stop_on_error=False)
        deadline = time.monotonic() + 60
        while not is_under_way():
            assert time.monotonic() < deadline, f"no request came from: {source}"
            time.sleep(0.01)
        time.sleep(0.3)
        start = time.perf_counter()
        self.manager.interrupt_kernel()
        while self.client.get_shell_msg(timeout=PATIENCE)["parent_header"]["msg_id"] != request:
            pass
        return time.perf_counter() - start


@dataclass
class Stage:
    """A scratch project, and a server for whichever agent is on."""

    project: Path
    server: ScriptedServer
    environment: Mapping[str, str]

    def program(self, *command: str | Path) -> None:
        done = subprocess.run(
            command, cwd=self.project, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()[-2000:]

    def terminal(self) -> None:
        self.program(sys.executable, "-m", "codegem_jupyter", "run", PROMPT)

    def api(self) -> None:
        self.program(sys.executable, "-c", f"import codegem_jupyter; codegem_jupyter.Agent().run({PROMPT!r})")

    def magic(self) -> None:
        with self.kernel() as kernel:
            kernel.run("%load_ext codegem_jupyter")
            kernel.run(f"%%codegem\n{PROMPT}")

    def panel(self) -> None:
        with self.kernel() as kernel:
            kernel.run(PANEL)

    def original(self, python: Path) -> None:
        harness = ("harness", "run", "codegem", PROMPT, "--provider", "llamacpp", "--model", MODEL)
        self.program(python.with_name("superqode"), *harness)

    @contextmanager
    def kernel(self, python: Path = Path(sys.executable)) -> Iterator[Kernel]:
        manager = KernelManager()
        assert manager.kernel_spec
        manager.kernel_spec.argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        manager.start_kernel(cwd=str(self.project), env=dict(self.environment), stderr=subprocess.DEVNULL)
        client = manager.blocking_client()
        try:
            client.start_channels()
            client.wait_for_ready(PATIENCE)
            yield Kernel(manager, client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


@contextmanager
def staged(mode: str = "auto") -> Iterator[Stage]:
    with TemporaryDirectory() as scratch, ScriptedServer() as server:
        (project := Path(scratch, "project")).mkdir()
        (project / "pyproject.toml").touch()
        ours = {
            "MODEL": f"llamacpp/{MODEL}",
            "BASE_URL": server.url,
            "MODE": mode,
            "HOME": f"{scratch}/data",
        }
        ours |= {"MAX_STEPS": "10000", "CONTEXT": str(CONTEXT)}
        peers = {
            "LLAMACPP_HOST": server.url,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "OPENAI_API_KEY": "unused",
        }
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CODEGEM_")}
        environment |= {f"CODEGEM_{name}": value for name, value in ours.items()} | peers | {"HOME": scratch}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        yield Stage(project, server, environment)
