"""The sandbox where namespaces are forbidden. With no overlay, the project is read-only."""

import ctypes
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from codegem_jupyter.processes.sandbox import seccomp
from codegem_jupyter.processes.sandbox.base import Sandbox, devices, outermost, programs

LEAST_VERSION, SCOPES_VERSION = 3, 6  # the first that can stop a truncation, and a signal
HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


class Landlock(Sandbox):
    name = "Landlock"
    limits = "Here it changes no project file (use `write` or `edit`), and has no sockets or process pools."

    def wrap(self, argv: Sequence[str], cwd: Path) -> list[str]:
        if (version := ctypes.CDLL(None).syscall(444, None, 0, 1)) < LEAST_VERSION:
            raise OSError("it needs Linux 6.2 or later, with Landlock on")
        policy, libraries = self.policy, programs(self.policy.root)
        folders = outermost([policy.root, *policy.granted, *libraries, Path("/proc")])
        readable = [path for folder in folders for path in _around(folder, policy.hidden)]
        order = {
            "version": version,
            "list": [policy.root, *policy.granted],
            "read": readable + [path for path in libraries if any(map(path.is_relative_to, policy.hidden))],
            "write": [self.temp, *HARMLESS_DEVICES, *devices()],
            "filter": seccomp.compiled(has_namespaces=False, may_signal=version >= SCOPES_VERSION).hex(),
        }
        # IPython would copy this file there, and fail to set its permissions.
        (startup := Path(self.environment["IPYTHONDIR"], "profile_default/startup")).mkdir(parents=True)
        (startup / "README").touch()
        (file := self.scratch / "rules.json").write_text(json.dumps(order, default=str))
        return [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")), str(file), *argv]


def _around(path: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """Landlock can only allow, so a folder with something hidden in it is allowed piece by piece."""
    if not (inside := [each for each in hidden if each.is_relative_to(path)]):
        yield path
    elif path not in inside:
        with suppress(OSError):
            yield from (
                it for child in path.iterdir() if not child.is_symlink() for it in _around(child, inside)
            )
