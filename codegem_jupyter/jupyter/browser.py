"""The kernel's end of the link to the JupyterLab extension (`labextension/src/link.ts`).

A comm is not heard while a cell runs, which is just when `%%codegem` needs answers. So we publish on
IOPub, and the browser writes on the control channel, which has a thread of its own. It uses a custom
`debug_request`, the one control message that is open to new commands and leaves the busy indicator alone.

Every message has a `kind`. The browser's name their `sender`, one for each open notebook in each window.
Ours may be addressed `to` one of them, and one with an `id` gets an `answer`, in one or more parts.
A sender also answers for every other `document` that is open in its browser.
The kinds that begin with `cell:` are those of `in_cells/service.py`.
"""

import asyncio
import json
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codegem_jupyter.errors import ToolError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import Cell, CellChange, OpenText
from codegem_jupyter.notebook.splices import splices

PROTOCOL = 3
ANSWER_SECONDS = 10
STRAGGLER_SECONDS = 1  # how long other tabs get once one has answered


class GoneError(ToolError):
    """The document has been closed, or its window is silent."""


class Link:
    def __init__(self, kernel: Any, on_rename: Callable[[Path, Path], None]) -> None:
        self.running: Path | None = None
        self.on_apply: Callable[[Path, Sequence[CellChange]], None] = lambda _path, _changes: None
        self._kernel, self._on_rename = kernel, on_rename
        self._peers: set[str] = set()  # the senders that have not closed or fallen silent
        self._may_return = False  # one has just left, perhaps to load again, and is worth one wait
        self._followed: str | None = None  # the one in use
        self._document: str | None = None  # its notebook
        self._root = Path()
        self._waiting: dict[str, tuple[list[str], Future[str]]] = {}

    async def documents(self) -> "list[Document]":
        """What is open in any window: the notebook in use first, then whatever has unsaved changes."""
        lists = await self._roll_call()
        found: dict[str, tuple[str, JSONObject]] = {}
        for where in ("here", "elsewhere"):
            for peer in sorted(lists, key=lambda peer: peer != self._followed):
                for each in lists[peer][where]:
                    found.setdefault(each["id"], (peer, each))
        documents: dict[object, Document] = {}
        for peer, each in sorted(
            found.values(), key=lambda pair: (pair[1]["id"] != self._document, not pair[1]["is_unsaved"])
        ):
            document = Document(self, peer, each["id"], self._resolved(each["path"]), each["is_notebook"])
            # With jupyter-collaboration all windows have one copy between them.
            key = (document.path, document.is_notebook) if each["is_shared"] else document.id
            if (first := documents.setdefault(key, document)) is not document:
                first.twins.append(document)
        return list(documents.values())

    def document_of(self, message: JSONObject) -> "Document":
        """The notebook that its sender shows."""
        path = self._resolved(message["notebook"] or "")
        return Document(self, message["sender"], message["document"], path, is_notebook=True)

    async def cells(self, path: Path) -> list[Cell] | None:
        for notebook in await self.copies(path, is_notebook=True):
            with suppress(GoneError):
                return await notebook.cells()
        return None

    async def apply(self, path: Path, changes: Sequence[CellChange]) -> None:
        if not (copies := await self.copies(path, is_notebook=True)):
            raise ToolError(f"{path.name} was not changed: it is no longer open in JupyterLab.")
        await copies[0].apply(changes)

    async def texts(self, path: Path, *, only_unsaved: bool) -> list[OpenText]:
        texts: list[OpenText] = []
        for document in await self.copies(path, is_notebook=False):
            with suppress(GoneError):
                if state := await document.ask("text", "cannot be read", only_unsaved=only_unsaved):
                    texts.append(Text(document, **state))
        return texts

    async def selected_cell(self) -> str | None:
        """The id of the cell of `running` that the user is in."""
        for notebook in await self.copies(self.running, is_notebook=True):
            with suppress(GoneError):
                return await notebook.ask("selection", "cannot be read") or None
        return None

    def publish(self, kind: str, to: str | None = None, **fields: object) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, "codegem", {"kind": kind, "to": to, **fields})

    def receive(self, message: JSONObject, *, is_busy: bool) -> bool:
        """False if the message is for another part."""
        kind, sender = message["kind"], message["sender"]
        if kind == "bye":
            self._forget(sender)
            self._may_return = True
            return True
        self._peers.add(sender)
        # Several windows may share a kernel. Follow the one in use, but never change in mid-turn.
        if self._followed in (None, sender) or not (is_busy or kind == "answer"):
            self._follow(message)
        if kind == "hello":
            self.publish("welcome", sender, protocol=PROTOCOL)
        elif kind == "answer" and (waiting := self._waiting.get(message["id"])):
            parts, answer = waiting
            parts.append(message.get("part", ""))
            if message.get("is_last") and answer.set_running_or_notify_cancel():
                answer.set_result("".join(parts))
        return kind in ("hello", "answer")

    async def ask(self, peer: str, kind: str, request: str, **fields: object) -> JSONObject:
        """The `result`, an `error`, or `gone`."""
        answer: Future[str] = Future()
        self._waiting[request] = [], answer
        self.publish(kind, peer, id=request, **fields)
        try:
            return dict(json.loads(await asyncio.wait_for(asyncio.wrap_future(answer), ANSWER_SECONDS)))
        except TimeoutError:
            self._forget(peer)
            return {"gone": True}
        finally:
            del self._waiting[request]

    def _follow(self, message: JSONObject) -> None:
        self._followed, self._document = message["sender"], message.get("document")
        self._root = Path(message["root"]).expanduser()
        old, self.running = self.running, message["notebook"] and self._resolved(message["notebook"])
        if old and self.running and old != self.running and not old.exists():
            self._on_rename(old, self.running)

    def _forget(self, peer: str) -> None:
        self._peers.discard(peer)
        self._followed = None if peer == self._followed else self._followed

    def _resolved(self, name: str) -> Path:
        return (self._root / name).resolve()

    async def copies(self, path: Path | None, *, is_notebook: bool) -> "list[Document]":
        return [
            each for each in await self.documents() if (each.path, each.is_notebook) == (path, is_notebook)
        ]

    async def _roll_call(self) -> dict[str, JSONObject]:
        """Each sender's list of documents. A tab can close without a word, and another take its place."""
        if not (self._peers or self._may_return):
            self.publish("documents", id="roll-call")  # whoever answers is there for the next time
            return {}
        asked: dict[str, asyncio.Task[JSONObject]] = {}
        deadline = time.monotonic() + ANSWER_SECONDS
        try:
            while not any(task.done() for task in asked.values()) and time.monotonic() < deadline:
                for peer in self._peers - set(asked):
                    asked[peer] = asyncio.create_task(self.ask(peer, "documents", uuid.uuid4().hex))
                pause = asyncio.create_task(asyncio.sleep(0.1))
                await asyncio.wait([pause, *asked.values()], return_when=asyncio.FIRST_COMPLETED)
                pause.cancel()
            if asked:
                await asyncio.wait(asked.values(), timeout=STRAGGLER_SECONDS)
            answers = {peer: task.result() for peer, task in asked.items() if task.done()}
        finally:
            for task in asked.values():
                task.cancel()
        self._may_return = False
        self._peers -= asked.keys() - answers.keys()
        return {peer: answer["result"] for peer, answer in answers.items() if "result" in answer}


@dataclass(frozen=True)
class Document:
    """One window's copy of a file. If that is a notebook, this is an `OpenNotebook`."""

    link: Link
    peer: str
    id: str
    path: Path
    is_notebook: bool
    twins: "list[Document]" = field(default_factory=list)  # the same shared copy in other windows

    async def cells(self, *, outputs: bool = True) -> list[Cell]:
        cells = await self.ask("cells", "cannot be read", outputs=outputs)
        return [Cell(**cell | {"outputs": tuple(cell["outputs"])}) for cell in cells]

    async def extras(self, ids: Sequence[str]) -> dict[str, JSONObject]:
        return dict(await self.ask("extras", "cannot be read", ids=list(ids)))

    async def apply(self, changes: Sequence[CellChange]) -> None:
        def step(each: CellChange, old: str | None, new: str | None, extras: JSONObject | None) -> JSONObject:
            ranges = [] if old is None or new is None else splices(old, new)
            cell = {"id": each.id, "kind": each.kind, "after": each.after}
            return cell | {"old": old, "new": new, "new_extras": extras, "splices": ranges}

        await self.change(
            "apply",
            {"changes": [step(each, each.old, each.new, each.new_extras) for each in changes]},
            lambda: {"changes": [step(each, each.new, each.old, each.old_extras) for each in changes[::-1]]},
        )
        self.link.on_apply(self.path, changes)

    async def change(self, kind: str, fields: JSONObject, inverse: Callable[[], JSONObject]) -> None:
        request = uuid.uuid4().hex
        try:
            await self.ask(kind, "was not changed", request, **fields)
        except (GoneError, asyncio.CancelledError):
            # A tab that wakes up still gets the request, which nobody counts on any more.
            self.link.publish(
                kind, self.peer, id="revocation", document=self.id, revokes=request, **inverse()
            )
            raise

    async def ask(self, kind: str, failure: str, request: str = "", **fields: object) -> Any:
        answer = await self.link.ask(self.peer, kind, request or uuid.uuid4().hex, document=self.id, **fields)
        if "gone" in answer:
            raise GoneError(f"{self.path.name} {failure}: JupyterLab does not answer. Its tab may be closed.")
        if "error" in answer:
            raise ToolError(f"{self.path.name} {failure}: {answer['error']}.")
        return answer["result"]


@dataclass
class Text:
    """An `OpenText`."""

    document: Document
    text: str
    saved: str | None

    async def replace(self, old: str, new: str) -> None:
        fields = {"old": old, "splices": splices(old, new)}
        await self.document.change("replace", fields, lambda: {"old": new, "splices": splices(new, old)})

    async def save(self) -> None:
        await self._tell([self.document], "save")

    async def mark_saved(self, text: str) -> None:
        await self._tell([self.document, *self.document.twins], "saved", text=text)

    async def close(self) -> None:
        await self._tell([self.document, *self.document.twins], "close")

    async def _tell(self, documents: Sequence[Document], kind: str, **fields: Any) -> None:
        for document in documents:
            with suppress(ToolError):  # the change itself has been made
                await document.ask(kind, "was not saved", **fields)
