"""The one thread on which all agents run, and the ways to wait for it.

A kernel's main thread already runs an event loop, and must stay free to be interrupted.
"""

import asyncio
import concurrent.futures
import contextvars
import functools
import os
import queue
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar

from codegem_jupyter.agent.user import Console, Question, User
from codegem_jupyter.events import Event

T = TypeVar("T")
REFRESH_SECONDS = 0.1
CLEANUP_SECONDS = 5


class Job(Generic[T]):
    """A coroutine on the agents' thread. `future` is done only once its clean-up is, also if cancelled."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._loop = _loop_of(os.getpid())
        self._loop.call_soon_threadsafe(self._start, work)

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    async def result(self) -> T:
        """Wait from another event loop."""
        waiting = asyncio.wrap_future(self.future)
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError:
            self.cancel()
            await asyncio.wait([waiting], timeout=CLEANUP_SECONDS)
            raise

    def _start(self, work: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(work)
        self._task.add_done_callback(self._finish)

    def _finish(self, task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            self.future.cancel()
            self.future.set_running_or_notify_cancel()
        elif error := task.exception():
            self.future.set_exception(error)
        else:
            self.future.set_result(task.result())


def attend(work: Callable[[User], Coroutine[Any, Any, T]], console: Console | None = None) -> T:
    """Run `work` in the background while this thread shows its events and answers its questions."""
    console = console or Console()
    relay = _Relay()
    job = Job(work(relay))
    job.future.add_done_callback(lambda _: relay.inbox.put(None))
    try:
        while relay.deliver(console):
            console.refresh()
    except BaseException:
        job.cancel()
        concurrent.futures.wait([job.future], CLEANUP_SECONDS)
        relay.deliver_rest(console)
        raise
    return job.future.result()


async def attend_async(work: Callable[[User], Coroutine[Any, Any, T]]) -> T:
    """Run `work` in the background without blocking this thread's event loop."""
    return await Job(work(_Unwatched(asyncio.get_running_loop()))).result()


class _Unwatched:
    """Shows nothing, and asks on the caller's thread, since only there can `input` be interrupted."""

    def __init__(self, caller: asyncio.AbstractEventLoop) -> None:
        self._caller = caller
        self._context = contextvars.copy_context()  # a kernel finds the running cell through it

    def show(self, event: Event) -> None:
        pass

    async def ask(self, question: Question) -> str | None:
        async def ask_there() -> str | None:
            return self._context.run(Console().ask, question)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask_there(), self._caller))


class _Relay:
    """Carries events and questions from the agents' thread to the one that waits."""

    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[Event | Question | None] = queue.SimpleQueue()
        self._answer: concurrent.futures.Future[str | None]

    def show(self, event: Event) -> None:
        self.inbox.put(event)

    async def ask(self, question: Question) -> str | None:
        self._answer = concurrent.futures.Future()
        self.inbox.put(question)
        return await asyncio.wrap_future(self._answer)

    def deliver(self, console: Console) -> bool:
        """Pass on what arrives until the next refresh is due. False once the work is over."""
        due = time.monotonic() + REFRESH_SECONDS
        with suppress(queue.Empty):
            while (left := due - time.monotonic()) > 0:
                if (item := self.inbox.get(timeout=left)) is None:
                    return False
                if isinstance(item, Question):
                    self._answer.set_result(console.ask(item))
                else:
                    console.show(item)
        return True

    def deliver_rest(self, console: Console) -> None:
        while not self.inbox.empty():
            if isinstance(item := self.inbox.get(), Event):
                console.show(item)


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Keyed by process, because a forked child inherits the loop but not its thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="codegem", daemon=True).start()
    return loop
