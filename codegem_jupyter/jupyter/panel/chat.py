"""The panel's state in the kernel. Views send it actions, and it sends them updates; both have a `kind`."""

import _thread
import functools
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from codegem_jupyter.agent.background import Job
from codegem_jupyter.commands.parsing import Order
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Event, Replied, TurnFinished, TurnStarted
from codegem_jupyter.jupyter.assistant import Assistant
from codegem_jupyter.jupyter.panel import orders
from codegem_jupyter.jupyter.panel.entry import Entry
from codegem_jupyter.jupyter.panel.errand import Errand, explained
from codegem_jupyter.jupyter.panel.feed import Feed
from codegem_jupyter.jupyter.panel.status import Status
from codegem_jupyter.jupyter.warming import warm_soon
from codegem_jupyter.messages import Image, JSONObject

# Tells the events of the panel's own turn from those of a cell's.
_own_entry: ContextVar[Entry | None] = ContextVar("own_entry", default=None)


class Chat:
    """Only `receive` may be called from any thread; the rest runs on the agents' one."""

    def __init__(self, assistant: Assistant) -> None:
        self.views: list[Callable[[JSONObject], None]] = []
        self._assistant = assistant
        self._feed = Feed(self._send)
        self._status = Status(assistant)
        self._status_shown: JSONObject = {}
        self._errand: Errand | None = None
        assistant.on_event.append(self._overhear)
        assistant.on_change.append(self._refresh)
        # `%config` and `%cd` announce nothing.
        assistant.shell.events.register("post_run_cell", lambda _result: self.receive({"kind": "refresh"}))

    def receive(self, action: JSONObject) -> Job[None]:
        return Job(self._handle(action))

    async def _handle(self, action: JSONObject) -> None:
        try:
            await self._dispatch(action)
        except Exception as error:  # noqa: BLE001 (no cell would show it)
            self._send({"kind": "alert", "view": action.get("view"), "text": explained(error)})

    async def _dispatch(self, action: JSONObject) -> None:
        match action:
            case {"kind": "history", "view": view, "count": count}:
                self._status_shown = {}
                self._refresh()
                self._send({"view": view, **self._feed.history(count)})
            case {"kind": "menu", "view": view, "topic": topic}:
                from codegem_jupyter.jupyter.panel.menus import menu

                items = await menu(topic, self._assistant, Errand(Entry(""), self._feed))
                self._send({"kind": "menu", "view": view, "topic": topic, "items": items})
            case {"kind": "answer", "question": question, "option": option} if self._errand:
                self._errand.answer(question, option)
            case {"kind": "insert", "source": source}:
                await orders.insert_cell(self._assistant, source)
            case {"kind": "stop"}:
                self._stop()
            case {"kind": "typing"}:
                warm_soon(self._assistant.shell)
            case {"kind": "refresh"}:
                self._refresh()
            case {"kind": "send" | "command" | "undo" | "new" | "mode"}:
                await self._when_idle(action)

    async def _when_idle(self, action: JSONObject) -> None:
        assistant = self._assistant
        if self._errand or assistant.busy:
            raise CodeGemError("CodeGem is still working. Wait for it, or stop it.")
        match action:
            case {"kind": "send", "text": text}:
                images = [Image(**image) for image in action.get("images", ())]
                await self._run(
                    Entry(text, images), lambda: orders.typed(assistant, text, images, action.get("cell"))
                )
            case {"kind": "command", "name": name, "argument": argument}:
                await self._run_command(orders.command(name, argument))
            case {"kind": "undo", "entry": entry_id}:
                await self._undo(entry_id)
            case {"kind": "new"}:
                assistant.switch()
            case {"kind": "mode", "mode": mode}:
                assistant.config["mode"] = assistant.settings(mode=mode).mode
                assistant.changed()

    async def _undo(self, entry_id: str) -> None:
        for entry in [each for each in self._feed.entries if each.id == entry_id and each.turn]:
            await self._run_command(orders.command("undo", turn=entry.turn))
            entry.undoable = bool(entry.turn and entry.turn.undoable)
            self._feed.update(entry)

    async def _run_command(self, order: Order) -> None:
        async def ready() -> Order:
            return order

        await self._run(Entry(f"/{order.command.name} {order.argument}".strip()), ready)

    async def _run(self, entry: Entry, order: Callable[[], Awaitable[Order]]) -> None:
        _own_entry.set(entry)
        self._errand = Errand(entry, self._feed)
        try:
            self._refresh()
            self._feed.add(entry)
            await self._errand.run(self._assistant, order)
        finally:
            self._errand = None
            self._refresh()

    def _stop(self) -> None:
        if self._errand and self._errand.task:
            self._errand.task.cancel()
        elif self._assistant.editor.in_magic:
            _thread.interrupt_main()

    def _overhear(self, event: Event) -> None:
        """The events of every turn in this conversation. The panel's own reach its entry directly."""
        own = _own_entry.get()
        if isinstance(event, TurnStarted):
            if own:
                own.turn = self._assistant.current.turns[-1]
        elif not own:
            self._mirror(event)
        if isinstance(event, TurnStarted | Replied):
            self._refresh()

    def _mirror(self, event: Event) -> None:
        """Show a cell's turn as it runs."""
        for entry in self._feed.working:
            if entry.turn:
                entry.transcript.add(event)
                if isinstance(event, TurnFinished):
                    entry.finish()
                self._feed.update_soon(entry)

    def _refresh(self) -> None:
        """Bring the views up to date with the assistant. A cell's turn calls this too, so it never raises."""
        try:
            self._feed.follow(self._assistant.current)
            self._feed.recheck_undo()
            status = self._status.read()
        except CodeGemError as error:
            status = {"problem": str(error)}
        status["working"] = bool(self._errand or self._assistant.busy)
        if status != self._status_shown:
            self._status_shown = status
            self._send({"kind": "status", **status})

    def _send(self, update: JSONObject) -> None:
        for view in self.views:
            view(update)


@functools.cache
def chat_for(assistant: Assistant) -> Chat:
    return Chat(assistant)
