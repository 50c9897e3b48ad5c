"""Blocking work beside the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[threading.Event], T]) -> T:
    """The event that `work` is given is set once nobody waits for it.

    Unlike with `asyncio.to_thread`, work that is stuck holds up neither other work nor Python's exit.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    stop = threading.Event()

    def run() -> None:
        try:
            future.set_result(work(stop))
        except BaseException as error:  # noqa: BLE001  # raised again where it is awaited
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    finally:
        stop.set()
