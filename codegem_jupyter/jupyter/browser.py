"""The kernel's end of the link to the JupyterLab extension (`labextension/src/link.ts`).

A comm is not heard while a cell runs, which is just when `%%codegem` needs answers. So we publish on
IOPub, and the browser writes on the control channel, which has a thread of its own. It uses a custom
`debug_request`, the one control message that is open to new commands and leaves the busy indicator alone.

Every message has a `kind`. The browser's name their `sender`, one for each open notebook in each window.
Ours may be addressed `to` one of them, and one with an `id` gets an `answer`.
"""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import Cell, CellChange

PROTOCOL = 1
ANSWER_SECONDS = 10


class Link:
    def __init__(self, kernel: Any, on_rename: Callable[[Path, Path], None]) -> None:
        self.running: Path | None = None
        self._kernel, self._on_rename = kernel, on_rename
        self._peer: str | None = None  # None once its tab has closed or fallen silent
        self._root = Path()
        self._waiting: dict[str, Future[JSONObject]] = {}

    async def cells(self, path: Path) -> list[Cell] | None:
        try:
            if (name := await self._name_of(path)) is None:
                return None
            cells = await self._ask("cells", f"{path.name} cannot be read", path=name)
        except TimeoutError:
            return None
        return [Cell(**cell | {"outputs": tuple(cell["outputs"])}) for cell in cells]

    async def apply(self, path: Path, changes: Sequence[CellChange]) -> None:
        failure = f"{path.name} was not changed"
        try:
            if (name := await self._name_of(path)) is None:
                raise ToolError(f"{failure}: it is no longer open in JupyterLab.")
            await self._apply(name, changes, failure)
        except TimeoutError:
            raise ToolError(f"{failure}: JupyterLab does not answer. Its tab may be closed.") from None

    async def selected_cell(self) -> str | None:
        """The id of the cell of `running` that the user is in."""
        try:
            return await self._ask("selection", "The notebook is closed") if self._peer else None
        except TimeoutError:
            return None

    def publish(self, kind: str, to: str | None = None, **fields: object) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, "codegem", {"kind": kind, "to": to, **fields})

    def receive(self, message: JSONObject, *, is_busy: bool) -> bool:
        """False if the message is the panel's."""
        kind, sender = message["kind"], message["sender"]
        if kind == "bye":
            self._peer = None if sender == self._peer else self._peer
            return True
        # Several windows may share a kernel. Follow the one in use, but never change in mid-turn.
        if self._peer in (None, sender) or not (is_busy or kind == "answer"):
            self._follow(message)
        if kind == "hello":
            self.publish("welcome", sender, protocol=PROTOCOL)
        elif kind == "answer":
            answer = self._waiting.pop(message["id"], None)
            if answer and answer.set_running_or_notify_cancel():
                answer.set_result(message)
        return kind in ("hello", "answer")

    def _follow(self, message: JSONObject) -> None:
        self._peer, self._root = message["sender"], Path(message["root"]).expanduser()
        old, self.running = self.running, message["notebook"] and self._resolved(message["notebook"])
        if old and self.running and old != self.running and not old.exists():
            self._on_rename(old, self.running)

    def _resolved(self, name: str) -> Path:
        return (self._root / name).resolve()

    async def _name_of(self, path: Path) -> str | None:
        """What the browser calls the notebook, if it has it open."""
        if self._peer is None:
            self.publish("paths", id="roll-call")  # whoever answers is there for the next time
            return None
        names: list[str] = await self._ask("paths", "Open notebooks cannot be listed")
        return next((name for name in names if self._resolved(name) == path), None)

    async def _apply(self, name: str, changes: Sequence[CellChange], failure: str) -> None:
        peer, request = self._peer, uuid.uuid4().hex
        try:
            await self._ask("apply", failure, request, path=name, changes=[asdict(each) for each in changes])
        except (TimeoutError, asyncio.CancelledError):
            # A tab that wakes up still gets the request, which nobody counts on any more.
            inverse = [asdict(replace(each, old=each.new, new=each.old)) for each in reversed(changes)]
            self.publish("revoke", peer, id="revocation", applied=request, path=name, changes=inverse)
            raise

    async def _ask(self, kind: str, failure: str, request: str = "", **fields: object) -> Any:
        request, peer = request or uuid.uuid4().hex, self._peer
        if peer is None:
            raise TimeoutError
        answer = self._waiting[request] = Future()
        self.publish(kind, peer, id=request, **fields)
        try:
            message = await asyncio.wait_for(asyncio.wrap_future(answer), ANSWER_SECONDS)
        except TimeoutError:
            self._peer = None if peer == self._peer else self._peer
            raise
        finally:
            self._waiting.pop(request, None)
        if "error" in message:
            raise ToolError(f"{failure}: {message['error']}.")
        return message["result"]
