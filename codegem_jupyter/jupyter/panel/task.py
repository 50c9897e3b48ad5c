"""Carrying out one prompt or command that was given in the panel."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.background import LoopUser
from codegem_jupyter.agent.user import Question
from codegem_jupyter.commands.parsing import CommandLine
from codegem_jupyter.commands.results import Diff, Result, Table
from codegem_jupyter.events import Event
from codegem_jupyter.jupyter.commands import execute
from codegem_jupyter.jupyter.output import tables
from codegem_jupyter.jupyter.output.blocks import Changes, Said
from codegem_jupyter.jupyter.panel.entry import ENDINGS, Entry
from codegem_jupyter.jupyter.panel.feed import Feed
from codegem_jupyter.jupyter.state import KernelState


class PanelTask(LoopUser):
    """The `User` of its command: events and questions go to its entry."""

    def __init__(self, entry: Entry, feed: Feed, state: KernelState) -> None:
        super().__init__(state.shell.kernel.io_loop.asyncio_loop)  # type: ignore[attr-defined]
        self.entry = entry
        self.task = asyncio.current_task()
        self._feed, self._state = feed, state
        self._answer: asyncio.Future[str] = asyncio.Future()

    async def run(self, typed: Callable[[], Awaitable[CommandLine]]) -> None:
        ending = ""
        try:
            self._report(await execute(self._state, await typed(), self))
        except asyncio.CancelledError:
            ending = ENDINGS["stopped"]
        except Exception as error:  # noqa: BLE001 (no cell would show it)
            ending = captions.failure(error)
        self.entry.finish(ending)
        self._feed.update(self.entry)

    def show(self, event: Event) -> None:
        self.entry.show(event)
        self._feed.update_soon(self.entry)

    async def ask(self, question: Question) -> str:
        self._answer = asyncio.Future()
        self.entry.question = (uuid.uuid4().hex, question)
        self._feed.update(self.entry)
        try:
            return await self._answer
        finally:
            self.entry.question = None
            self._feed.update(self.entry)

    def answer(self, question_id: str, option: str) -> None:
        if self.entry.question and self.entry.question[0] == question_id and not self._answer.done():
            self._answer.set_result(option)

    def _report(self, result: Result) -> None:
        if isinstance(result, Table):
            self.entry.table = tables.html_of(result, self._state.pool.root, self._state.editor.running)
            result = result.note
        if isinstance(result, Diff):
            self.entry.transcript.settle(Changes(result.text))
        elif result and isinstance(result, str):
            self.entry.transcript.settle(Said(result))
