"""The panel's state in the kernel. Views send it actions, and it sends them updates; both have a `kind`."""

import _thread
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from codegem_jupyter.agent.background import Job
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.parsing import CommandLine
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import Event, Replied, TurnFinished, TurnStarted
from codegem_jupyter.jupyter.panel import actions
from codegem_jupyter.jupyter.panel.entry import Entry
from codegem_jupyter.jupyter.panel.feed import Feed
from codegem_jupyter.jupyter.panel.status import Status
from codegem_jupyter.jupyter.panel.task import PanelTask, explained
from codegem_jupyter.jupyter.standby import warm_soon
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import Image, JSONObject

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
            self._send({"kind": "alert", "view": action.get("view"), "text": explained(error)})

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
                await actions.insert_cell(self._state, source)
            case {"kind": "stop"}:
                self._stop()
            case {"kind": "typing"}:
                warm_soon(self._state)
            case {"kind": "refresh"}:
                self._refresh()
            case {"kind": "send" | "command" | "undo" | "new" | "mode"}:
                await self._when_idle(action)

    async def _when_idle(self, action: JSONObject) -> None:
        state = self._state
        if self._task or state.pool.busy:
            raise CodeGemError("CodeGem is still working. Wait for it, or stop it.")
        match action:
            case {"kind": "send", "text": text}:
                images = [Image(**image) for image in action.get("images", ())]
                await self._run(
                    Entry(text, images), lambda: actions.parsed(state, text, images, action.get("cell"))
                )
            case {"kind": "command", "name": name, "argument": argument}:
                await self._run_command(actions.command(name, argument))
            case {"kind": "undo", "entry": entry_id}:
                await self._undo(entry_id)
            case {"kind": "new"}:
                state.pool.switch()
            case {"kind": "mode", "mode": mode}:
                state.pool.pick_mode(mode)

    async def _undo(self, entry_id: str) -> None:
        for entry in [each for each in self._feed.entries if each.id == entry_id and each.turn]:
            await self._run_command(actions.command("undo", turn=entry.turn))
            entry.undoable = bool(entry.turn and entry.turn.undoable)
            self._feed.update(entry)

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
                own.turn = self._state.pool.current.turns[-1]
        elif not own:
            self._show_cell_turn(event)
        if isinstance(event, TurnStarted | Replied):
            self._refresh()

    def _show_cell_turn(self, event: Event) -> None:
        """Show a cell's turn as it runs."""
        for entry in self._feed.working:
            if entry.turn:
                entry.transcript.add(event)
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
