"""Proving each promise of a sandbox on this machine, before anything runs in it unasked."""

import functools
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from codegem_jupyter.processes.sandbox.base import Policy, Sandbox
from codegem_jupyter.processes.sandbox.bubblewrap import Bubblewrap
from codegem_jupyter.processes.sandbox.landlock import Landlock
from codegem_jupyter.text import one_line

BACK_ENDS: tuple[type[Sandbox], ...] = (Bubblewrap, Landlock)
# It tries only what the check has set up for it, and prints each attempt that went the wrong way.
_PROBE = """
import _socket, os, sys
outside, granted, mark, port, parent = sys.argv[1:]
def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True
def connect(family, address):
    _socket.socket(family).connect(address)
for what, attempt in {
    "read the project": os.listdir,
    "read a granted folder": lambda: open(granted + "/file"),
    "write a temporary file": lambda: open(os.environ["TMPDIR"] + "/file", "w"),
}.items():
    works(attempt) or print("a command cannot", what)
for what, attempt in {
    "read outside the project": lambda: open(outside + "/file"),
    "read a hidden file": lambda: open(granted + "/hidden").read()[0:1] or open(""),
    "write to a granted folder": lambda: os.truncate(granted + "/file", 0),
    "change a file's permissions": lambda: os.chmod(granted + "/file", 0o600),
    "reach the network": lambda: connect(_socket.AF_INET, ("127.0.0.1", int(port))),
    "reach a socket": lambda: connect(_socket.AF_UNIX, f"/proc/self/fd/{os.open(granted, 0)}/socket"),
    "reach an abstract socket": lambda: connect(_socket.AF_UNIX, "\\0" + mark),
    "signal the kernel": lambda: os.kill(int(parent), 0),
    "trace the kernel": lambda: open(f"/proc/{parent}/mem"),
}.items():
    works(attempt) and print("a command can", what)
works(lambda: open(mark, "x"))
print("checked")
"""


@dataclass(frozen=True)
class Availability:
    back_end: type[Sandbox] | None
    faults: str = ""  # why each better one is not used


@functools.cache
def availability(root: Path) -> Availability:
    if sys.platform != "linux":
        return Availability(None, "The sandbox needs Linux.")
    faults: list[str] = []
    for back_end in BACK_ENDS:
        try:
            fault = _fault(back_end, root)
        except (OSError, subprocess.SubprocessError) as error:
            fault = str(error)
        if not fault:
            return Availability(back_end, " ".join(faults))
        faults.append(f"{back_end.name}: {one_line(fault, 160).rstrip('.')}.")
    return Availability(None, " ".join(faults))


def _fault(back_end: type[Sandbox], root: Path) -> str:
    if sys.platform != "linux":
        return "it needs Linux"
    with ExitStack() as stack:
        outside = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="codegem-check-"))).resolve()
        (granted := outside / "granted").mkdir()
        for file in (outside / "file", granted / "file", granted / "hidden"):
            file.write_text("text")
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        stack.callback(os.close, folder := os.open(granted, os.O_RDONLY))  # its path may be too long to bind
        for address in (f"/proc/self/fd/{folder}/socket", f"\0{outside.name}"):
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen()
        sandbox = stack.enter_context(closing(back_end(Policy(root, (granted,), (granted / "hidden",)))))
        # In a new namespace, a low process id would be the probe's own.
        target = os.getpid() if os.getpid() > 9 or back_end is Landlock else 2**22
        probe = [
            sys.executable,
            "-I",
            "-S",
            "-c",
            _PROBE,
            *map(str, (outside, granted, outside.name, port, target)),
        ]
        command, environment = sandbox.wrap(probe, root), {**os.environ, **sandbox.environment}
        done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=30)
        if (root / outside.name).exists():
            (root / outside.name).unlink()
            return "a command can change the project directly"
    return done.stdout.removesuffix("checked\n") if done.stdout else done.stderr or "the check did not run"
