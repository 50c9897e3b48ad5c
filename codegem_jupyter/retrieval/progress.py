"""How long work reports its progress, and learns that it is no longer wanted."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Any

from codegem_jupyter.events import Progress

POLL_SECONDS = 0.05
LOGGED_SECONDS = 60


OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class Watch:
    """The caller's view of one piece of work."""

    progress: OnProgress | None = None
    cancel: Event | None = None

    def check(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise CancelledError

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        self.check()
        if self.progress:
            self.progress(Progress(stage, done, total))


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    """A callback that draws a bar for each stage that lasts."""
    bars: dict[str, Any] = {}

    def draw(progress: Progress) -> None:
        from tqdm.auto import tqdm

        if progress.label not in bars:
            open_bar.close()
            layout = None if progress.total else "{desc}: {elapsed}"
            is_redrawn = sys.stderr.isatty() or "ipykernel" in sys.modules  # a log keeps every frame
            pace: dict[str, Any] = (
                {"delay": 0.5} if is_redrawn else {"delay": 5, "mininterval": LOGGED_SECONDS}
            )
            # Smoothing would count only the moments in which a batch arrives, and none of the waits.
            bar = tqdm(
                desc=progress.label, total=progress.total, bar_format=layout, miniters=0, smoothing=0, **pace
            )
            bars[progress.label] = open_bar.enter_context(bar)
        bars[progress.label].update(progress.done - bars[progress.label].n)

    with ExitStack() as open_bar:
        yield draw
