"""The one way to start a child: with no terminal or provider keys, and its whole tree ends with its use."""

import asyncio
import io
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from codegem_jupyter.errors import ToolError
from codegem_jupyter.processes.sandbox.base import Sandbox
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.secrets import child_environment

MARK_VARIABLE = "_CODEGEM_COMMAND"
DRAIN = 0.1  # seconds to wait for output that a background child still holds open
LAST_OUTPUT = 2  # seconds to wait for the rest, once the tree has ended


@dataclass(frozen=True)
class Ending:
    code: int | None  # None: it ran out of time
    left_children: bool = False


class Process:
    """Call `finish` to wait for it, or `end` to be rid of it."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        environment: Mapping[str, str] | None = None,
        *,
        stdin: int | bytes = subprocess.DEVNULL,
        log: IO[bytes] | None = None,
        sandbox: Sandbox | None = None,
        shared: bool = False,
    ) -> None:
        """A `log` gets the output. A `shared` process serves others too, and so may outlive this one."""
        self._mark = os.urandom(8).hex()
        self._is_over, self.sandbox = False, sandbox
        environment = {**(environment or child_environment()), **(sandbox.environment if sandbox else {})}
        try:
            self._child = subprocess.Popen(
                sandbox.wrap(argv, cwd) if sandbox else argv,
                bufsize=0,
                stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin,
                stdout=log or subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env={**environment, MARK_VARIABLE: self._mark},
                start_new_session=True,  # out of reach of the kernel's interrupts
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"Cannot start {Path(argv[0]).name} in {cwd}: {error}.") from None
        self.pid = self._child.pid
        self.stdin, self.stdout = cast(IO[bytes], self._child.stdin), cast(IO[bytes], self._child.stdout)
        self._guard = _start_guard(self.pid, self._mark) if os.name == "posix" and not shared else None
        if isinstance(stdin, bytes):
            threading.Thread(target=self._feed, args=(stdin,), daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    async def finish(self, timeout: float, on_output: Callable[[bytes], None]) -> Ending:
        """Wait for the command, then end what is left of it. `on_output` is called on another thread."""
        reading = asyncio.ensure_future(in_thread(lambda _: self._read(on_output)))
        exiting = asyncio.ensure_future(in_thread(lambda _: self._child.wait()))
        try:
            await asyncio.wait([exiting], timeout=timeout)
            if not exiting.done():
                self._end_tree()
                await asyncio.wait([reading], timeout=LAST_OUTPUT)
                return Ending(None)
            await asyncio.wait([reading], timeout=DRAIN)
            # Searching for processes takes longer than most commands do, so it needs a reason.
            is_contained = bool(self.sandbox and self.sandbox.ends_all_it_started)
            self._is_over = reading.done() and (is_contained or not self._has_group())
            left_children = self._end_tree() and not is_contained
            await asyncio.wait([reading], timeout=LAST_OUTPUT)
            return Ending(exiting.result(), left_children)
        finally:
            self._end_tree()
            reading.cancel()
            exiting.cancel()

    def end(self) -> None:
        self._end_tree()
        for pipe in filter(None, [self.stdin, self.stdout]):
            pipe.close()

    def _feed(self, data: bytes) -> None:
        with suppress(OSError), io.BufferedWriter(cast(io.RawIOBase, self.stdin)) as pipe:
            pipe.write(data)
        self._child.wait()  # or nobody would, if it is shared

    def _end_tree(self) -> bool:
        """Say whether any of the tree still ran. This blocks briefly, so that nothing can cancel it."""
        found = False
        if not self._is_over:
            from codegem_jupyter.processes.tree import end_tree

            found = end_tree(self.pid, MARK_VARIABLE, self._mark)
            self._is_over = True
            self._child.poll()
        if self._guard:
            with self._guard:
                self._guard.kill()
            self._guard = None
        return found

    def _read(self, on_output: Callable[[bytes], None]) -> None:
        with self.stdout:
            while chunk := self.stdout.read(2**16):
                on_output(chunk)

    def _has_group(self) -> bool:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, 0)
                return True
        return False


def _start_guard(leader: int, mark: str) -> subprocess.Popen[bytes]:
    """A shell that waits on a pipe from this process, which closes even if it is killed outright."""
    ender = [sys.executable, "-P", str(Path(__file__).with_name("tree.py")), str(leader), MARK_VARIABLE, mark]
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; exec "$@"', "codegem-guard", *ender],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=child_environment(),
        start_new_session=True,
    )
