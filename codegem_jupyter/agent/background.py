"""The one thread on which all agents run, and the ways to wait for it.

A kernel's main thread already runs an event loop, and must stay free to be interrupted.
"""

import asyncio
import concurrent.futures
import contextvars
import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from codegem_jupyter.agent.user import Console, Question, User
from codegem_jupyter.events import Event

T = TypeVar("T")
REFRESH_SECONDS = 0.1
CLEANUP_SECONDS = 5


class Job(Generic[T]):
    """A coroutine on the agents' thread. `future` is done only once its clean-up is, also if cancelled."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._work, self._loop = work, _loop_of(os.getpid())

    def start(self) -> Self:
        self._loop.call_soon_threadsafe(lambda: self._task)
        return self

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    async def result(self) -> T:
        """Start it, and wait from another event loop."""
        waiting = asyncio.wrap_future(self.start().future)
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError:
            self.cancel()
            await asyncio.wait([waiting], timeout=CLEANUP_SECONDS)
            raise

    @functools.cached_property
    def _task(self) -> "asyncio.Task[T]":
        task = self._loop.create_task(self._work)
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            self.future.cancel()
            self.future.set_running_or_notify_cancel()
        elif error := task.exception():
            self.future.set_exception(error)
        else:
            self.future.set_result(task.result())


def run_blocking(work: Callable[[User], Coroutine[Any, Any, T]], console: Console | None = None) -> T:
    """Run `work` in the background while this thread shows its events and answers its questions."""
    relay = _Relay(console or Console())
    job = Job(work(relay))
    job.future.add_done_callback(lambda _: relay.inbox.put(None))
    try:
        job.start()
        while relay.deliver():
            relay.console.refresh()
    except BaseException:
        job.cancel()
        concurrent.futures.wait([job.future], CLEANUP_SECONDS)
        relay.deliver_rest()
        raise
    return job.future.result()


async def run_async(work: Callable[[User], Coroutine[Any, Any, T]]) -> T:
    """Run `work` in the background without blocking this thread's event loop."""
    return await Job(work(LoopUser(asyncio.get_running_loop()))).result()


class LoopUser(User):
    """One whose main thread runs an event loop. It is asked there, where `input` can be interrupted."""

    def __init__(self, main: asyncio.AbstractEventLoop) -> None:
        self._main = main
        self._variables = contextvars.copy_context()  # a kernel finds the running cell through them

    async def ask(self, question: Question) -> str | None:
        return await self.run_in_main(lambda: Console().ask(question))

    async def run_in_main(self, work: Callable[[], T]) -> T:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._main.call_soon_threadsafe(_settle, future, work, context=self._variables.copy())
        return await asyncio.wrap_future(future)


class _Relay(User):
    """Carries events and work from the agents' thread to the one that waits."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.inbox: queue.SimpleQueue[Event | Callable[[], None] | None] = queue.SimpleQueue()

    def show(self, event: Event) -> None:
        self.inbox.put(event)

    async def ask(self, question: Question) -> str | None:
        return await self.run_in_main(lambda: self.console.ask(question))

    async def run_in_main(self, work: Callable[[], T]) -> T:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.inbox.put(lambda: _settle(future, work))
        return await asyncio.wrap_future(future)

    def deliver(self) -> bool:
        """Pass on what arrives until the next refresh is due. False once the work is over."""
        due = time.monotonic() + REFRESH_SECONDS
        with suppress(queue.Empty):
            while (left := due - time.monotonic()) > 0:
                if (item := self.inbox.get(timeout=left)) is None:
                    return False
                item() if callable(item) else self.console.show(item)
        return True

    def deliver_rest(self) -> None:
        while not self.inbox.empty():
            if isinstance(item := self.inbox.get(), Event):
                self.console.show(item)


def _settle(future: concurrent.futures.Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 (raised again where it is awaited)
            future.set_exception(error)


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Keyed by process, because a forked child inherits the loop but not its thread."""
    if sys.platform == "win32":
        loop = asyncio.ProactorEventLoop()  # ipykernel chooses a kind of loop that cannot start children
    else:
        loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="codegem", daemon=True).start()
    return loop
