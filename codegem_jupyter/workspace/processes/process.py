"""One running command, with no terminal, whose whole tree ends when its use does."""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar, cast

from codegem_jupyter.errors import ToolError
from codegem_jupyter.workspace.secrets import child_environment

MARK_VARIABLE = "_CODEGEM_COMMAND"
DRAIN = 0.1  # seconds to wait for output that a background child still holds open
T = TypeVar("T")


@dataclass(frozen=True)
class Ending:
    code: int | None  # None: it ran out of time
    left_children: bool = False


class Process:
    def __init__(
        self, argv: Sequence[str], cwd: Path, environment: Mapping[str, str], stdin: int = subprocess.DEVNULL
    ) -> None:
        self._mark = os.urandom(8).hex()
        self._is_over = False
        try:
            self._child = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env={**environment, MARK_VARIABLE: self._mark},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"Cannot start {Path(argv[0]).name} in {cwd}: {error}.") from None
        self._guard = _start_guard(self._child.pid, self._mark) if os.name == "posix" else None

    @property
    def stdin(self) -> IO[bytes]:
        return cast(IO[bytes], self._child.stdin)

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    async def finish(self, timeout: float, on_output: Callable[[bytes], None]) -> Ending:
        """Wait for the command, then end what is left of it. `on_output` is called on another thread."""
        reading, exiting = in_thread(lambda: self._read(on_output)), in_thread(self._child.wait)
        try:
            await asyncio.wait([exiting], timeout=timeout)
            code = exiting.result() if exiting.done() else None
            if code is not None:
                await asyncio.wait([reading], timeout=DRAIN)
            # Searching for processes takes longer than most commands do, so it needs a reason.
            self._is_over = code is not None and reading.done() and not self._has_group()
        finally:
            left_children = self.end()
        await asyncio.wait([reading], timeout=1)
        return Ending(code, left_children and code is not None)

    def end(self) -> bool:
        """End the whole tree, and say whether any of it still ran. Blocks, so that nothing can cancel it."""
        found = False
        if not self._is_over:
            from codegem_jupyter.workspace.processes.tree import end_tree

            self._is_over = True
            found = end_tree(self._child.pid, MARK_VARIABLE, self._mark)
            self._child.poll()
        if self._guard:
            with self._guard:
                self._guard.kill()
            self._guard = None
        return found

    def _read(self, on_output: Callable[[bytes], None]) -> None:
        with cast(IO[bytes], self._child.stdout) as stdout:
            while chunk := stdout.read(2**16):
                on_output(chunk)

    def _has_group(self) -> bool:
        if os.name != "posix":
            return False
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, 0)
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


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, but work that is stuck holds up neither other work nor Python's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001  # raised again where it is awaited
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
