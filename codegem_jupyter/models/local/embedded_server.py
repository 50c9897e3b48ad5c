"""The program that serves an embedded model: llama.cpp on loopback, for as long as any of its users lives.

It starts in its own folder, and reads its order as JSON from its input: the key is in no command line.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

# Code and answers repeat the prompt, so a few matching tokens predict the next. A wrong draft costs time.
DRAFT_AFTER, DRAFT_LENGTH = 3, 7
BATCH = 128  # tokens of a prompt; only between batches does the server report progress, or hear a stop


def main() -> None:
    order, folder = json.load(sys.stdin), Path.cwd()
    threading.Thread(target=_end_when_unused, args=(folder,), daemon=True).start()
    if order["program"]:
        program, port = _start_program(order)
        _publish(f"http://127.0.0.1:{port}", folder)
        os._exit(program.wait())
    library = start_library(order)
    _publish(library.listening_address, folder)
    threading.Event().wait()


def _publish(address: str, folder: Path) -> None:
    (draft := folder / "address.part").write_text(address)
    draft.replace(folder / "address")


def start_library(order: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.slot_save_path = order["path"], order["prompts"]
    params.n_ctx, params.n_parallel = order["context"], 1
    params.n_batch = BATCH
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys, params.ui = [order["key"]], False
    params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = DRAFT_AFTER, DRAFT_LENGTH
    if threads := os.environ.get("LLAMA_ARG_THREADS"):  # as llama-server would
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(threads)
    return xllamacpp.Server(params)


def _start_program(order: dict[str, Any]) -> tuple[subprocess.Popen[bytes], int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"-m": order["path"], "-c": order["context"], "-np": 1, "--host": "127.0.0.1", "--port": port}
    options["--slot-save-path"] = order["prompts"]
    command = [order["program"], "--jinja", *(str(word) for option in options.items() for word in option)]
    environment = os.environ | {"LLAMA_API_KEY": order["key"]}
    program = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment)
    while program.poll() is None:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return program, port
        time.sleep(0.05)
    os._exit(1)


def _end_when_unused(folder: Path) -> None:
    """For users that were killed, and so could not end it."""
    with suppress(OSError):
        while True:
            time.sleep(0.2)
            if not has_users(folder):
                with FileLock(folder / "joining.lock"):
                    if not has_users(folder):
                        (folder / "server").unlink()
                        break
    end(os.getpid())


def identity(pid: int) -> str:
    """A process's id alone may pass to another."""
    # Linux counts from the boot, whose time moves whenever the clock is set.
    started = 100 * (psutil.Process(pid).create_time() - psutil.boot_time() * psutil.LINUX)
    return f"{pid}-{started:.0f}"


def is_alive(process: str) -> bool:
    """`process` begins with an identity."""
    try:
        pid = int(process.partition("-")[0])
        is_same = f"{process}-".startswith(f"{identity(pid)}-")
        return is_same and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (ValueError, psutil.Error):
        return False


def has_users(folder: Path) -> bool:
    for ticket in (folder / "users").iterdir():
        if is_alive(ticket.name):
            return True
        ticket.unlink(missing_ok=True)
    return False


def end(pid: int) -> None:
    """End the process `pid` that runs this module, and the program that it has started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
