"""Keeping a server or a browser alive from one turn to the next."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Resident(Generic[T]):
    """A context manager that is entered on first use, in a task of its own.

    Each turn is a task that may be cancelled, and anyio insists that the task which entered a
    context also leaves it. So no turn may own one.
    """

    def __init__(self, context: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._context = context
        self._task: asyncio.Task[None] | None = None
        self._entered: asyncio.Future[T] | None = None

    async def get(self) -> T:
        """The context's value, entering it anew if it has ended. Cancelling this abandons the attempt."""
        if self._entered and self._task and not self._task.done():
            return self._entered.result()
        await self.aclose()
        entered: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._task = task = asyncio.create_task(self._hold(entered))
        outcomes: list[asyncio.Future[Any]] = [entered, task]
        try:
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.drop()
            raise
        if not entered.done():
            task.result()  # raises what went wrong
        self._entered = entered
        return entered.result()

    def drop(self) -> None:
        """Begin to leave the context, without waiting."""
        self._entered = None
        if self._task and not self._task.cancelling():  # a second cancellation would cut the clean-up short
            self._task.cancel()

    async def aclose(self) -> None:
        self.drop()
        if self._task:
            await asyncio.shield(asyncio.gather(self._task, return_exceptions=True))

    async def _hold(self, entered: asyncio.Future[T]) -> None:
        async with self._context() as value:
            entered.set_result(value)
            await asyncio.Event().wait()
