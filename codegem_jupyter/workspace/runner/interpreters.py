"""A spare interpreter, which imports the slow libraries while the model thinks.

Each one runs a single call. It is a new process and not a fork, so its random seeds are its own, and
libraries that do not survive a fork, as on macOS, are safe.
"""

import asyncio
import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from codegem_jupyter.errors import ToolError
from codegem_jupyter.workspace.processes.commands import command_environment
from codegem_jupyter.workspace.processes.process import Process
from codegem_jupyter.workspace.variables.kinds import is_installed, library_of

SLOW_IMPORTS = {"numpy": "numpy", "pandas": "pandas", "polars": "polars", "matplotlib": "matplotlib.pyplot"}
DELAY = 0.03  # seconds, so that the request to the model goes first
IDLE = 120  # seconds until an unused spare gives its memory back

_BOOTSTRAP = """\
import json, sys
sys.path[:] = json.loads(sys.argv.pop(1))
from codegem_jupyter.workspace.runner.child import main
main()
"""


@dataclass(frozen=True)
class _Conditions:
    """What an interpreter takes in as it starts. If any of it has changed since, it is not fresh."""

    cwd: Path
    cwd_identity: int  # a folder may be deleted and made again
    environment: dict[str, str]
    path: list[str]
    installed_at: list[int]

    @classmethod
    def now(cls, cwd: Path) -> "_Conditions":
        environment = {"COLUMNS": "200"} | command_environment()  # or pandas prints few columns
        path = [str(entry) for entry in sys.path if entry]
        packages = [folder for folder in map(Path, path) if is_installed(folder) and folder.exists()]
        identity = cwd.stat().st_ino if cwd.exists() else 0
        return cls(cwd, identity, environment, path, [folder.stat().st_mtime_ns for folder in packages])


class Interpreters:
    def __init__(self) -> None:
        self._libraries: set[str] = set()
        self._spare: tuple[_Conditions, Process] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def expect_use_of(self, values: Iterable[object]) -> None:
        """Note the libraries of the kernel's variables, since code about them will need those too."""
        self.expect(
            value.__name__ if type(value) is ModuleType else library_of(type(value)) for value in values
        )

    def expect(self, modules: Iterable[str]) -> None:
        self._libraries |= SLOW_IMPORTS.keys() & {module.partition(".")[0] for module in modules}

    def prepare(self, cwd: Path) -> None:
        """Have a spare ready soon, unless there is nothing slow for it to import."""
        if self._libraries:
            self._after(DELAY, lambda: self._renew(cwd))

    def take(self, cwd: Path, *, untouched: bool) -> Process:
        """A fresh interpreter; if `untouched`, one that has imported no library."""
        conditions = _Conditions.now(cwd)
        if self._spare and self._is_ready(conditions) and not untouched:
            (_, process), self._spare = self._spare, None
            return process
        return _start(conditions, [])

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._spare:
            self._spare[1].end()
            self._spare = None

    def _is_ready(self, conditions: _Conditions) -> bool:
        return self._spare is not None and self._spare[0] == conditions and self._spare[1].is_running

    def _renew(self, cwd: Path) -> None:
        conditions = _Conditions.now(cwd)
        if not self._is_ready(conditions):
            self.close()
            imports = [module for library, module in SLOW_IMPORTS.items() if library in self._libraries]
            with suppress(ToolError):  # the call that needs it will say why
                self._spare = conditions, _start(conditions, imports)
        self._after(IDLE, self.close)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, action)


def _start(conditions: _Conditions, imports: list[str]) -> Process:
    argv = [sys.executable, "-P", "-c", _BOOTSTRAP, json.dumps(conditions.path), *imports]
    process = Process(argv, conditions.cwd, conditions.environment, stdin=subprocess.PIPE)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # large frames travel faster through a wide pipe
            fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, 2**20)
    return process
