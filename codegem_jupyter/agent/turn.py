"""A finished turn, as users see it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from codegem_jupyter.events import Event, Replied, Standing, TurnFinished, TurnStarted
from codegem_jupyter.messages import JSONObject, Reply, Usage
from codegem_jupyter.sessions.conversation import Conversation
from codegem_jupyter.sessions.turn_record import Status, TurnRecord
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import one_line
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.undo.turn import Undo

if TYPE_CHECKING:
    import pandas as pd


COLUMNS = ["tool", "arguments", "result", "failed"]


class Turn:
    """One prompt and what came of it."""

    def __init__(
        self, record: TurnRecord, conversation: Conversation, root: Path, settings: Settings
    ) -> None:
        self.record = record
        self.model, self.session = conversation.model, conversation.name
        self._context = TurnContext(root, root, settings, id=record.id)

    @property
    def prompt(self) -> str:
        return self.record.request.prompt

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def seconds(self) -> float:
        return self.record.seconds

    @property
    def scripted(self) -> bool:
        """Whether the replies came from a recording and not from a model."""
        return self.model.startswith("replay/")

    @property
    def replies(self) -> list[Reply]:
        return self.record.replies

    @property
    def text(self) -> str:
        """The model's final answer."""
        shown = (event.reply.text for event in reversed(self.record.events) if isinstance(event, Replied))
        return next(shown, "")

    @property
    def check(self) -> str:
        """What checking the turn's changes showed; empty if it changed no code."""
        return self.record.check

    @property
    def calls(self) -> "pd.DataFrame":
        """One row a tool call: tool, arguments, result, failed."""
        import pandas as pd

        return pd.DataFrame(self.call_rows, columns=COLUMNS)

    @property
    def call_rows(self) -> list[JSONObject]:
        rows = ((it.call, it.result) for it in self.record.calls)
        return [dict(zip(COLUMNS, (c.name, c.arguments, r.text, r.failed), strict=True)) for c, r in rows]

    @property
    def usage(self) -> Usage:
        return sum(self._request_usages(), Usage())

    @property
    def cost(self) -> float | None:
        """An estimate in US dollars, or None where the price is unknown."""
        from codegem_jupyter.models.prices import cost

        # Request by request, because a long prompt can raise a request's rate.
        costs = [cost(self.model, usage) for usage in self._request_usages() or [Usage()]]
        return None if None in costs else sum(filter(None, costs), 0.0)

    @property
    def diff(self) -> str:
        """What the turn changed in files and cells, as a unified diff."""
        return self.changes.diff(self._context.secrets)

    @property
    def changes(self) -> Undo:
        return self._context.undo

    @property
    def undoable(self) -> bool:
        return self.changes.is_left()

    def events(self, *, saved: Standing | None = None) -> Iterator[Event]:
        """The turn once more, for a front end to show."""
        when = self.record.time if saved else None
        yield TurnStarted(self.prompt, self.model, self.scripted, when, saved or "current")
        yield from self.record.events
        yield TurnFinished(self.seconds, self.usage, self.check)

    def _request_usages(self) -> list[Usage]:
        return [each.usage for each in self.replies] + [each.usage for each in self.record.compactions]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Turn({self.model}, {self.status}: {one_line(self.text, 200)!r})"
