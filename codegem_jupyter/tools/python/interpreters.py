"""A spare interpreter, which imports the slow libraries while the model thinks.

Each one runs a single call. It is a new process and not a fork, so its random seeds are its own, and
libraries that do not survive a fork, as on macOS, are safe.
"""

import asyncio
import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from codegem_jupyter.errors import ToolError
from codegem_jupyter.processes.commands import command_environment
from codegem_jupyter.processes.process import Process
from codegem_jupyter.processes.sandbox.base import Policy
from codegem_jupyter.tools.code_tool import open_sandbox, plan
from codegem_jupyter.tools.python.channel import open_channel
from codegem_jupyter.variables.kinds import is_installed, library_of
from codegem_jupyter.workspace.context import TurnContext

SLOW_IMPORTS = {"numpy": "numpy", "pandas": "pandas", "polars": "polars", "matplotlib": "matplotlib.pyplot"}
DELAY = 0.1  # seconds, so that the request to the model goes first
IDLE = 120  # seconds until an unused spare gives its memory back

_BOOTSTRAP = """\
import json, sys
path = json.loads(sys.argv[1])
sys.path += [entry for entry in path if entry]
from codegem_jupyter.tools.python.child import main
main(path, sys.argv[2:])
"""


@dataclass(frozen=True)
class _Conditions:
    """What an interpreter takes in as it starts. If any of it has changed since, it is not fresh."""

    cwd: Path
    cwd_identity: int  # a folder may be deleted and made again
    environment: dict[str, str]
    path: list[str]
    installed_at: list[int]
    policy: Policy | None

    @classmethod
    def now(cls, cwd: Path, policy: Policy | None) -> "_Conditions":
        environment = {"COLUMNS": "200"} | command_environment()  # or pandas prints few columns
        path = [str(entry) for entry in (sys.path if "" in sys.path else ["", *sys.path])]
        packages = [folder for folder in map(Path, path) if is_installed(folder) and folder.exists()]
        identity = cwd.stat().st_ino if cwd.exists() else 0
        return cls(
            cwd, identity, environment, path, [folder.stat().st_mtime_ns for folder in packages], policy
        )


class Interpreter:
    """A process that runs the one job that is sent down `pipe`."""

    def __init__(self, conditions: _Conditions, imports: Iterable[str] = ()) -> None:
        self.conditions = conditions
        argv = [sys.executable, "-P", "-c", _BOOTSTRAP, json.dumps(conditions.path), *imports]
        self.sandbox = open_sandbox(conditions.policy)
        its_end, our_end = open_channel()
        self.pipe = os.fdopen(our_end, "wb", buffering=0)
        try:
            self.process = Process(
                argv, conditions.cwd, conditions.environment, stdin=its_end, sandbox=self.sandbox
            )
        except ToolError:
            self.pipe.close()
            raise
        finally:
            os.close(its_end)

    def is_fresh(self, conditions: _Conditions) -> bool:
        return self.conditions == conditions and self.process.is_running


class Interpreters:
    def __init__(self) -> None:
        self._libraries: set[str] = set()
        self._has_run = self._has_waited_in_vain = False
        self._spare: Interpreter | None = None
        self._timer: asyncio.TimerHandle | None = None

    def expect_use_of(self, values: Iterable[object]) -> None:
        """Note the libraries of the kernel's variables, since code about them will need those too."""
        self.expect(it.__name__ if type(it) is ModuleType else library_of(type(it)) for it in values)

    def expect(self, modules: Iterable[str]) -> None:
        self._libraries |= SLOW_IMPORTS.keys() & {module.partition(".")[0] for module in modules}

    def prepare(self, context: TurnContext) -> None:
        """Have a spare ready soon, if there is something slow to import and a call is likely."""
        if self._libraries and (self._has_run or not self._has_waited_in_vain):
            self._after(DELAY, lambda: self._renew(context))

    def take(self, cwd: Path, policy: Policy | None, *, untouched: bool) -> Interpreter:
        """A fresh interpreter; if `untouched`, one that has imported no library."""
        self._has_run = True
        conditions = _Conditions.now(cwd, policy)
        if self._spare and self._spare.is_fresh(conditions) and not untouched:
            spare, self._spare = self._spare, None
            return spare
        return Interpreter(conditions)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._spare:
            self._spare.pipe.close()
            self._spare.process.end()
            if self._spare.sandbox:
                self._spare.sandbox.close()
            self._spare = None

    def _renew(self, context: TurnContext) -> None:
        with suppress(ToolError, OSError):  # the call that needs it will say why
            conditions = _Conditions.now(context.cwd, plan(context) if context.is_sandboxed else None)
            if not (self._spare and self._spare.is_fresh(conditions)):
                self.close()
                imports = [module for library, module in SLOW_IMPORTS.items() if library in self._libraries]
                self._spare = Interpreter(conditions, imports)
        self._after(IDLE, self._give_up)

    def _give_up(self) -> None:
        self._has_waited_in_vain = True
        self.close()

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, action)
