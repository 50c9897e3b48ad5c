"""The panel's state in the kernel. Views send it actions, and it sends them updates; both have a `kind`."""

import _thread
import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.background import Job
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.grants import revoke
from codegem_jupyter.commands.parsing import CommandLine
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallStarted, Event, Replied, TurnFinished, TurnStarted
from codegem_jupyter.jupyter.commands import execute
from codegem_jupyter.jupyter.panel import actions
from codegem_jupyter.jupyter.panel.entry import Entry
from codegem_jupyter.jupyter.panel.feed import Feed
from codegem_jupyter.jupyter.panel.status import Status, carried_model
from codegem_jupyter.jupyter.panel.task import PanelTask
from codegem_jupyter.jupyter.standby import warm_soon
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import Image, JSONObject
from codegem_jupyter.settings import set_model

# Tells the events of the panel's own turn from those of a cell's.
_own_entry: ContextVar[Entry | None] = ContextVar("own_entry", default=None)


class Chat:
    """Only `receive` may be called from any thread; the rest runs on the agents' one."""

    def __init__(self, state: KernelState) -> None:
        self.views: list[Callable[[JSONObject], None]] = []
        self._state = state
        self._feed = Feed(self._send)
        self._status = Status(state)
        self._status_shown: JSONObject = {}
        self._task: PanelTask | None = None
        self._inserter = actions.Inserter(state)
        self._undoing = asyncio.Lock()
        state.pool.on_event.append(self._overhear)
        state.pool.on_change.append(self._refresh)
        # `%config` and `%cd` announce nothing.
        state.shell.events.register("post_run_cell", lambda _result: self.receive({"kind": "refresh"}))

    def receive(self, action: JSONObject) -> Job[None]:
        return Job(self._handle(action)).start()

    async def _handle(self, action: JSONObject) -> None:
        try:
            await self._dispatch(action)
        except Exception as error:  # noqa: BLE001 (no cell would show it)
            self._send({"kind": "alert", "view": action.get("view"), "text": captions.failure(error)})

    async def _dispatch(self, action: JSONObject) -> None:
        match action:
            case {"kind": "history", "view": view, "count": count}:
                self._status_shown = {}
                self._refresh()
                self._send({"view": view, **self._feed.history(count)})
            case {"kind": "menu", "view": view, "topic": topic}:
                from codegem_jupyter.jupyter.panel.menus import menu

                items = await menu(topic, self._state, User())
                self._send({"kind": "menu", "view": view, "topic": topic, "items": items})
            case {"kind": "answer", "question": question, "option": option} if self._task:
                self._task.answer(question, option)
            case {"kind": "insert", "source": source}:
                await self._inserter.insert(source)
            case {"kind": "revoke", "name": name}:
                await revoke(self._state.pool, User(), name)
            case {"kind": "stop"}:
                self._stop()
            case {"kind": "typing"}:
                warm_soon(self._state)
            case {"kind": "refresh"}:
                self._refresh()
            case {"kind": "send" | "retry" | "command" | "undo" | "new" | "mode"}:
                await self._when_idle(action)

    async def _when_idle(self, action: JSONObject) -> None:
        state = self._state
        if self._task or state.pool.busy or self._undoing.locked():
            raise CodeGemError("CodeGem is still working. Wait for it, or stop it.")
        match action:
            case {"kind": "send", "text": text}:
                images = [Image(**image) for image in action.get("images", ())]
                await self._run_typed(text, images, action.get("cell"))
            case {"kind": "retry", "entry": entry_id}:
                entry = self._entry(entry_id)
                await self._run_typed(entry.prompt, entry.images, entry.cell)
            case {"kind": "command", "name": name, "argument": argument}:
                await self._run_command(actions.command(name, argument))
            case {"kind": "undo", "entry": entry_id} if self._entry(entry_id).undoable:
                await self._undo(self._entry(entry_id))
            case {"kind": "new"}:
                state.pool.switch()
            case {"kind": "mode", "mode": mode}:
                state.pool.pick_mode(mode)

    def _entry(self, entry_id: str) -> Entry:
        if found := [each for each in self._feed.entries if each.id == entry_id]:
            return found[0]
        raise CodeGemError("That turn is no longer in this conversation.")

    async def _undo(self, entry: Entry) -> None:
        """What it does is logged with the turn, and so appears under that."""
        async with self._undoing:
            user = PanelTask(entry, self._feed, self._state)
            await execute(self._state, actions.command("undo", turn=entry.turn), user)

    async def _run_typed(self, text: str, images: Sequence[Image], cell: str | None) -> None:
        entry = Entry(text, images, cell)

        async def parse() -> CommandLine:
            typed = await actions.parsed(self._state, text, images, cell)
            entry.may_retry = typed.command.name in ("run", "fix")
            if entry.may_retry and (model := carried_model(self._state.pool)):
                set_model(self._state.pool.config, model)
            return typed

        await self._run(entry, parse)

    async def _run_command(self, typed: CommandLine) -> None:
        async def ready() -> CommandLine:
            return typed

        await self._run(Entry(f"/{typed.command.name} {typed.argument}".strip()), ready)

    async def _run(self, entry: Entry, typed: Callable[[], Awaitable[CommandLine]]) -> None:
        _own_entry.set(entry)
        self._task = PanelTask(entry, self._feed, self._state)
        try:
            self._refresh()
            self._feed.add(entry)
            await self._task.run(typed)
        finally:
            self._task = None
            self._refresh()

    def _stop(self) -> None:
        if self._task and self._task.task:
            self._task.task.cancel()
        elif self._state.editor.in_magic:
            _thread.interrupt_main()

    def _overhear(self, event: Event) -> None:
        """The events of every turn in this conversation. The panel's own reach its entry directly."""
        own = _own_entry.get()
        if isinstance(event, TurnStarted):
            if own:
                agent = self._state.pool.current
                own.turn = agent.turns[-1]
                if own.cell:
                    agent.conversation.add(own.turn.record, "about", cell=own.cell)
        elif not own:
            self._show_cell_turn(event)
        if isinstance(event, TurnStarted | Replied | CallStarted):
            self._refresh()

    def _show_cell_turn(self, event: Event) -> None:
        """Show a cell's turn as it runs."""
        for entry in self._feed.working:
            if entry.turn:
                entry.show(event)
                if isinstance(event, TurnFinished):
                    entry.finish()
                self._feed.update_soon(entry)

    def _refresh(self) -> None:
        """Bring the views up to date with the state. A cell's turn calls this too, so it never raises."""
        try:
            self._feed.follow(self._state.pool.current)
            self._feed.recheck_undo()
            status = self._status.read()
        except CodeGemError as error:
            status = {"problem": str(error)}
        status["working"] = bool(self._task or self._state.pool.busy)
        if status != self._status_shown:
            self._status_shown = status
            self._send({"kind": "status", **status})

    def _send(self, update: JSONObject) -> None:
        for view in self.views:
            view(update)
