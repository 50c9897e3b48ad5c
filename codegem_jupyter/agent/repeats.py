"""Noticing a model that goes round in circles."""

import json
import re

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.events import CallFinished

WARN_AT, STOP_AT = 3, 5
LONGEST_CYCLE = 16
_DURATION = re.compile(r"\d\.\d+ ?m?s\b")  # a test run is no different for having taken longer


class RepeatWatch:
    """Counts the rounds of a call, or a cycle of calls, whose results do not change."""

    def __init__(self) -> None:
        self._history: list[int] = []
        self._this_step: set[str] = set()

    def warning(self, finished: CallFinished) -> str:
        """Take in a call's result, and return what to add to it."""
        call = json.dumps([finished.call.name, finished.call.arguments], sort_keys=True)
        if call in self._this_step:  # the model had not seen the first result when it sent this
            return ""
        self._this_step.add(call)
        self._history.append(hash((call, _DURATION.sub("", finished.result.text))))
        if (rounds := self._rounds()) < WARN_AT:
            return ""
        return f"\n\n[You have done this {rounds} times with the same result. Try something else, or answer.]"

    @property
    def is_last_chance(self) -> bool:
        return self._rounds() == STOP_AT - 1

    def end_step(self) -> None:
        self._this_step.clear()
        if self._rounds() >= STOP_AT:
            raise CodeGemError(
                f"Stopped: the model repeated the same calls {STOP_AT} times with the same results. "
                "Give it a hint, or try a stronger model."
            )

    def _rounds(self) -> int:
        for rounds in range(STOP_AT, WARN_AT - 1, -1):
            for length in range(1, min(LONGEST_CYCLE, len(self._history) // rounds) + 1):
                if self._history[-length * rounds :] == self._history[-length:] * rounds:
                    return rounds
        return 1
