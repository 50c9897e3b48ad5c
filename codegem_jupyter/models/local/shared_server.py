"""One embedded server for each model, shared by all of a user's kernels on this machine.

Its folder holds its address and key, and a file for each process that uses it. The last one to leave ends it.
"""

import asyncio
import hashlib
import json
import os
import re
import secrets
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from codegem_jupyter.errors import ModelError
from codegem_jupyter.folders import data_folder, make_private
from codegem_jupyter.models.local import embedded_server
from codegem_jupyter.models.local.embedded_server import has_users, identity, is_alive
from codegem_jupyter.processes.process import Process

POLL_SECONDS = 0.05


class SharedServer:
    def __init__(self, path: Path, context: int, program: str) -> None:
        self.prompts = (data_folder() / "models" / "prompts").resolve()  # where it saves what it has read
        self._order = {"path": str(path.resolve()), "context": context, "program": program}
        sameness = repr((socket.gethostname(), self._order, path.stat().st_mtime_ns))
        self.folder = self.prompts.with_name("servers") / hashlib.sha256(sameness.encode()).hexdigest()[:16]
        self._ticket = self.folder / "users" / f"{identity(os.getpid())}-{secrets.token_hex(4)}"
        self._process = self.address = self.key = ""

    @property
    def is_running(self) -> bool:
        return is_alive(self._process)

    async def join(self) -> None:
        """Use the server that runs, or else start it."""
        try:
            make_private(self._ticket.parent)
            async with self.locked("joining"):
                self._ticket.touch()
                with suppress(OSError, ValueError):
                    self._process, self.key = (self.folder / "server").read_text().split()
                if not self.is_running:
                    self._spawn()
        except OSError as error:
            raise ModelError(
                f"Cannot use {self.folder}: {error.strerror}. Set CODEGEM_HOME elsewhere."
            ) from None
        while not (address := self.folder / "address").exists():
            if not self.is_running:
                raise self.failure("could not load the model")
            await asyncio.sleep(POLL_SECONDS)
        self.address = address.read_text()

    async def leave(self) -> None:
        with suppress(OSError):  # the server sees for itself when its folder is gone
            self._ticket.unlink()
            async with self.locked("joining"):
                if self.is_running and not has_users(self.folder):
                    embedded_server.end(int(self._process.partition("-")[0]))
                    while self.is_running:  # noqa: ASYNC110
                        await asyncio.sleep(POLL_SECONDS / 10)

    @asynccontextmanager
    async def locked(self, purpose: str) -> AsyncIterator[None]:
        lock = FileLock(self.folder / f"{purpose}.lock", timeout=0)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                await asyncio.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            lock.release()

    def failure(self, what: str) -> ModelError:
        lines = []
        with suppress(OSError):
            lines += (self.folder / "log").read_text("utf-8", "replace").splitlines()[-200:]
        cause = next((line for line in lines if "error" in line.lower()), "")
        if not cause and lines and not re.match(r"[\d.]+ I ", lines[-1]):  # which would be routine
            cause = lines[-1]
        return ModelError(
            f"The embedded server {what}{f': {cause.strip()[:300]}' if cause else ''}. "
            "Check the file and the free memory; a smaller `context` needs less."
        )

    def _spawn(self) -> None:
        for stale in (self.folder / "address", *self.folder.glob("*.read")):
            stale.unlink(missing_ok=True)
        self.key = secrets.token_urlsafe(32)
        order = self._order | {"key": self.key, "prompts": f"{make_private(self.prompts)}{os.sep}"}
        command = [sys.executable, "-P", embedded_server.__file__]  # -P: no module of the project is imported
        with (self.folder / "log").open("wb") as log:
            process = Process(command, self.folder, stdin=json.dumps(order).encode(), log=log, shared=True)
        self._process = identity(process.pid)
        (self.folder / "server").write_text(f"{self._process} {self.key}")
