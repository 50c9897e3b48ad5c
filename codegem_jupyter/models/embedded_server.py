"""The child process of an `embedded` model: llama.cpp on loopback, for as long as the parent lives.

It reads its order as JSON from its input, so that the key is in no command line, and prints its address.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import Any


def main() -> None:
    order, parent = json.loads(sys.stdin.readline()), os.getppid()
    report = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever llama.cpp prints goes to the log
    threading.Thread(target=_end_when_input_closes, daemon=True).start()
    threading.Thread(target=_end_when_orphaned, args=(parent,), daemon=True).start()
    if order["program"]:
        program, port = _start_program(order)
        print(f"http://127.0.0.1:{port}", file=report)
        os._exit(program.wait())
    library = _start_library(order)
    print(library.listening_address, file=report)
    threading.Event().wait()


def _start_library(order: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = order["path"]
    params.n_ctx, params.n_parallel = order["context"], 1
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys, params.ui = [order["key"]], False
    if threads := os.environ.get("LLAMA_ARG_THREADS"):  # as llama-server would
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(threads)
    return xllamacpp.Server(params)


def _start_program(order: dict[str, Any]) -> tuple[subprocess.Popen[bytes], int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"-m": order["path"], "-c": order["context"], "-np": 1, "--host": "127.0.0.1", "--port": port}
    command = [order["program"], "--jinja", *(str(word) for option in options.items() for word in option)]
    environment = os.environ | {"LLAMA_API_KEY": order["key"]}
    program = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment)
    while program.poll() is None:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return program, port
        time.sleep(0.05)
    os._exit(1)


def _end_when_input_closes() -> None:
    os.read(0, 1)
    end(os.getpid())


def _end_when_orphaned(parent: int) -> None:
    """A process that the parent forked may outlive it, and hold the input open."""
    while os.getppid() == parent:
        time.sleep(0.2)
    end(os.getpid())


def end(pid: int) -> None:
    """End the process `pid` that runs this module, and the program that it has started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
