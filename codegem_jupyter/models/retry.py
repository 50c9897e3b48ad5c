"""Waiting out a busy server: visibly, and not for ever."""

import asyncio
import random
import time

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Emit, Progress, Retrying
from codegem_jupyter.models.errors import BusyError, LoadingError

ATTEMPTS = 5
FIRST_DELAY = 1.0
LONGEST_DELAY = 120
LONGEST_LOAD = 600


class Backoff:
    """The retries of one request."""

    def __init__(self) -> None:
        self._failures = 0
        self._began = time.monotonic()

    async def wait(self, error: BusyError, emit: Emit) -> None:
        """Announce the next try and sleep until it is due; or raise, if there is to be none."""
        if isinstance(error, LoadingError):
            if time.monotonic() - self._began > LONGEST_LOAD:
                raise ModelError(f"{error}, and has been for ten minutes. Check its log.") from None
            emit(Progress(str(error)))
            await asyncio.sleep(FIRST_DELAY / 4)
            return
        self._failures += 1
        if self._failures == ATTEMPTS:
            raise ModelError(f"{error} That was try {ATTEMPTS} of {ATTEMPTS}; try again later.") from None
        backoff = FIRST_DELAY * 2 ** (self._failures - 1) * random.uniform(1, 1.25)
        delay = backoff if error.delay is None else error.delay
        if delay > LONGEST_DELAY:
            raise ModelError(f"{error} Try again in {delay / 60:.0f} minutes.") from None
        emit(Retrying(str(error), delay))
        await asyncio.sleep(delay)
