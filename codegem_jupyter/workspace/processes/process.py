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
LAST_OUTPUT = 2  # seconds to wait for the rest, once the tree has ended
T = TypeVar("T")


@dataclass(frozen=True)
class Ending:
    code: int | None  # None: it ran out of time
    left_children: bool = False


class Process:
    """Call `finish` to wait for it, or `end` to be rid of it."""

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
        self._stdout = cast(IO[bytes], self._child.stdout)

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    async def finish(self, timeout: float, on_output: Callable[[bytes], None]) -> Ending:
        """Wait for the command, then end what is left of it. `on_output` is called on another thread."""
        reading, exiting = in_thread(lambda: self._read(on_output)), in_thread(self._child.wait)
        try:
            await asyncio.wait([exiting], timeout=timeout)
            if not exiting.done():
                self._end_tree()
                await asyncio.wait([reading], timeout=LAST_OUTPUT)
                return Ending(None)
            await asyncio.wait([reading], timeout=DRAIN)
            # Searching for processes takes longer than most commands do, so it needs a reason.
            self._is_over = reading.done() and not self._has_group()
            left_children = self._end_tree()
            await asyncio.wait([reading], timeout=LAST_OUTPUT)
            return Ending(exiting.result(), left_children)
        finally:
            self._end_tree()
            reading.cancel()
            exiting.cancel()

    def end(self) -> None:
        self._end_tree()
        self._stdout.close()

    def _end_tree(self) -> bool:
        """Say whether any of the tree still ran. This blocks briefly, so that nothing can cancel it."""
        found = False
        if not self._is_over:
            from codegem_jupyter.workspace.processes.tree import end_tree

            found = end_tree(self._child.pid, MARK_VARIABLE, self._mark)
            self._is_over = True
            self._child.poll()
        if self._guard:
            with self._guard:
                self._guard.kill()
            self._guard = None
        return found

    def _read(self, on_output: Callable[[bytes], None]) -> None:
        with self._stdout:
            while chunk := self._stdout.read(2**16):
                on_output(chunk)

    def _has_group(self) -> bool:
        if os.name == "posix":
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
