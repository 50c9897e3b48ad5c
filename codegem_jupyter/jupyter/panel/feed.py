"""The entries that the panel shows. Views are sent only what is new, so a long conversation costs nothing."""

import asyncio
import time
from collections.abc import Callable
from itertools import takewhile

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.background import REFRESH_SECONDS
from codegem_jupyter.jupyter.panel.entry import Entry
from codegem_jupyter.messages import JSONObject

TICK_SECONDS = 1


class Feed:
    """Used on the agents' thread."""

    def __init__(self, send: Callable[[JSONObject], None]) -> None:
        self.entries: list[Entry] = []
        self._send = send
        self._session = ""
        self._turn_ids: list[str] = []
        self._sent: dict[Entry, int] = {}  # how many of its settled blocks the views have
        self._due: set[Entry] = set()
        self._timers: dict[Entry, asyncio.TimerHandle] = {}
        self._pause = REFRESH_SECONDS

    @property
    def working(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.working]

    def history(self, count: int) -> JSONObject:
        """The last `count` entries. Older ones are not even rendered until they are asked for."""
        entries = [entry.whole() for entry in self.entries[-count:]]
        return {"kind": "history", "entries": entries, "earlier": len(self.entries) - len(entries)}

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._sent[entry] = len(entry.transcript.settled)
        self._send({"kind": "added", "entry": entry.whole()})
        self._keep_time(entry)

    def update(self, entry: Entry) -> None:
        started = time.monotonic()
        self._due.discard(entry)
        self._send({"kind": "updated", "entry": entry.since(self._sent.get(entry, 0))})
        self._sent[entry] = len(entry.transcript.settled)
        self._keep_time(entry)
        # A very long answer is drawn less often, so that drawing never starves the agent.
        self._pause = max(REFRESH_SECONDS, 4 * (time.monotonic() - started))

    def update_soon(self, entry: Entry) -> None:
        if entry not in self._due:
            self._due.add(entry)
            asyncio.get_running_loop().call_later(self._pause, self._update_if_due, entry)

    def follow(self, agent: Agent) -> None:
        """Show the turns of `agent`, wherever they were typed."""
        head = agent.conversation.head
        if agent.session == self._session and head and [head.id] == self._turn_ids[-1:]:
            return
        in_sight = set(agent.conversation.in_sight())
        turns = [turn for turn in agent.all_turns if turn.record in in_sight]
        turn_ids = [turn.record.id for turn in turns]
        has_grown = agent.session == self._session and turn_ids[: len(self._turn_ids)] == self._turn_ids
        shown = {entry.turn.record.id: entry for entry in self.entries if entry.turn}
        entries = [
            shown.get(turn.record.id)
            or Entry.of(turn, working=agent.busy and turn is turns[-1] and not turn.seconds)
            for turn in turns[len(self._turn_ids) if has_grown else 0 :]
        ]
        self._session, self._turn_ids = agent.session, turn_ids
        if not has_grown:
            self._replace(entries)
            return
        for entry in entries:
            if entry not in self.entries:
                self.add(entry)

    def recheck_undo(self) -> None:
        """Reject logs nothing, and only the disk can tell of it. That is read for the newest turns alone."""
        newest = (entry for entry in reversed(self.entries) if entry.undoable)
        spent = list(takewhile(lambda entry: not (entry.turn and entry.turn.undoable), newest))
        for entry in self.entries:
            if entry.turn and (entry in spent or entry.undone != entry.turn.record.undone):
                entry.check_undo()
                self.update(entry)

    def _keep_time(self, entry: Entry) -> None:
        """A wait brings no event, and must be seen to grow."""
        if timer := self._timers.pop(entry, None):
            timer.cancel()
        if entry.working and not entry.question:
            self._timers[entry] = asyncio.get_running_loop().call_later(TICK_SECONDS, self.update_soon, entry)

    def _update_if_due(self, entry: Entry) -> None:
        if entry in self._due:
            self.update(entry)

    def _replace(self, entries: list[Entry]) -> None:
        self.entries = [*entries, *(entry for entry in self.working if not entry.turn)]
        self._sent = {entry: len(entry.transcript.settled) for entry in self.entries}
        self._send({"kind": "replaced"})
        for entry in self.working:
            self._keep_time(entry)
