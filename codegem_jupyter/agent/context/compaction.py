"""Keeping a branch within the model's context window, compacting it as seldom as possible."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from codegem_jupyter.agent.context.summary import HEADING, summarise
from codegem_jupyter.errors import ContextOverflowError
from codegem_jupyter.events import Emit, Notice, Progress, Retrying
from codegem_jupyter.messages import Message, Reply, Request, ToolResult, ToolSpec, UserMessage
from codegem_jupyter.models.base import Model
from codegem_jupyter.sessions.turn_record import Compaction, TurnRecord
from codegem_jupyter.text import clipped

BYTES_PER_TOKEN = 3  # on the safe side for code; a server's own counts correct it upwards
IMAGE_TOKENS = 800
SHORTENED_RESULT = 240  # characters
OVERFLOW_RETRIES = 3
# Shares of the room for messages. Compacting well below the limit keeps the server's cache useful for long.
FILL_AFTER_SHORTENING, RECENT_SHARE, SUMMARY_SHARE = 0.6, 0.35, 0.15


class History:
    """What the model is shown of the branch that ends in `turn`."""

    def __init__(
        self,
        model: Model,
        system: str,
        tools: Sequence[ToolSpec],
        turn: TurnRecord,
        *,
        pinned: Callable[[], str],
        save: Callable[[Compaction], None],
    ) -> None:
        """`pinned` gives the facts that must outlive any summary; `save` adds a compaction to `turn`."""
        self._model, self._system, self._tools, self._turn = model, system, tools, turn
        self._pinned, self._save = pinned, save
        self._earlier = [message for earlier in turn.lineage()[:-1] for message in earlier.messages]
        self._fixed_tokens = _tokens(system + json.dumps([vars(tool) for tool in tools]))
        self._correction = 1.0
        self._rebuild()
        last = self._earlier[-1] if turn.parent and not turn.parent.compactions else None
        if isinstance(last, Reply) and last.context_tokens:
            self._believe(last.context_tokens + _size(turn.messages))

    async def ask(
        self, guide: Callable[[Request], Request], emit: Emit, step: int, must_answer: bool
    ) -> Reply:
        overflows = 0
        while True:
            self._take_new_messages()
            if self._size > self._room:
                emit(Progress("Compacting the conversation"))
                emit(await self.compact())
            request = guide(Request(self._system, tuple(self._shown), self._tools, step, must_answer))
            try:
                reply = await self._model.complete(request, emit)
            except ContextOverflowError:
                if (overflows := overflows + 1) > OVERFLOW_RETRIES:
                    raise
                self._believe(1.2 * self._budget)
                emit(Retrying("The request did not fit the model's window"))
            else:
                self._believe(reply.context_tokens - _size([reply]))
                return reply

    async def compact(self, *, thoroughly: bool = False) -> Notice:
        """Shorten old results; if that is not enough, or `thoroughly`, also summarise old messages."""
        before, branch = self._size, self._branch()
        compaction = replace(self._compaction, shortened=_last_exchange(branch))
        how = "shortened old tool results"
        if thoroughly or _size(_view(branch, compaction)) > FILL_AFTER_SHORTENING * self._room:
            compaction, how = await self._summarised(branch, len(branch) if thoroughly else None)
        self._save(compaction)
        self._rebuild()
        return Notice(f"Compacted the conversation from about {before:,} to {self._size:,} tokens: {how}.")

    async def _summarised(self, branch: list[Message], start: int | None) -> tuple[Compaction, str]:
        request, pinned = self._turn.request, self._pinned()
        spare = self._room - _size([request]) - _tokens(pinned)
        if spare < 0.1 * self._budget / self._correction:
            raise ContextOverflowError(
                f"The prompt, its attachments and the instructions do not fit {self._model.name}'s window of "
                f"{self._model.capabilities.context:,} tokens. Shorten them, or raise the setting context."
            )
        last = _last_exchange(branch)
        shortened = last if _size(branch[last:]) <= FILL_AFTER_SHORTENING * spare else len(branch)
        start = start or self._first_kept(branch, shortened, spare)
        old = [*filter(None, [self._compaction.opening]), *branch[self._compaction.start : start]]
        summary = await summarise(
            self._model,
            old,
            input_bytes=int(self._budget / self._correction * 0.75 * BYTES_PER_TOKEN),
            output_bytes=min(int(spare * SUMMARY_SHARE), 4_000) * BYTES_PER_TOKEN,
        )
        context = f"{HEADING}{summary.text}\n\n{pinned}".strip()
        opening = UserMessage("", context)
        # An open request among the old messages must stay whole. An answered one would read as open again.
        if start > len(self._earlier) and self._turn.status != "done":
            opening = replace(request, context=f"{context}\n\n{request.context}".strip())
        return Compaction(shortened, start, opening, summary.usage), summary.method

    def _first_kept(self, branch: list[Message], shortened: int, spare: int) -> int:
        """Where the newest exchanges begin that fit their share. The last gets more, as it is unread."""
        start, size = len(branch), 0
        for position in reversed(range(self._compaction.start, len(branch))):
            message = branch[position]
            size += _size([_short(message) if position < shortened else message])
            if size > spare * (RECENT_SHARE if start < len(branch) else FILL_AFTER_SHORTENING):
                break
            start = start if isinstance(message, ToolResult) else position
        # A new prompt is always kept in its place.
        return start if start < len(branch) or len(self._turn.messages) > 1 else len(self._earlier)

    @property
    def _budget(self) -> int:
        limits = self._model.capabilities
        return limits.context - min(limits.output, limits.context // 2)

    @property
    def _room(self) -> int:
        """For messages, in estimated tokens."""
        return int(self._budget / self._correction) - self._fixed_tokens

    def _believe(self, real_tokens: float) -> None:
        self._correction = max(1.0, real_tokens / (self._size + self._fixed_tokens))

    def _branch(self) -> list[Message]:
        return self._earlier + self._turn.messages

    def _rebuild(self) -> None:
        compactions = [each for turn in self._turn.lineage() for each in turn.compactions]
        latest = compactions[-1] if compactions else Compaction()
        self._compaction = Compaction(latest.shortened, latest.start, latest.opening)
        self._shown = _view(self._branch(), self._compaction)
        self._size = _size(self._shown)
        self._taken, self._revision = len(self._turn.messages), self._turn.revision

    def _take_new_messages(self) -> None:
        if self._revision != self._turn.revision:
            self._rebuild()
        new = self._turn.messages[self._taken :]
        self._shown += new
        self._size += _size(new)
        self._taken += len(new)


def _view(branch: list[Message], compaction: Compaction) -> list[Message]:
    start = compaction.start
    while start < len(branch) and isinstance(branch[start], ToolResult):  # after a damaged line in the log
        start += 1
    whole = max(start, compaction.shortened)
    return [*filter(None, [compaction.opening]), *map(_short, branch[start:whole]), *branch[whole:]]


def _last_exchange(branch: list[Message]) -> int:
    return next(at for at in reversed(range(len(branch))) if not isinstance(branch[at], ToolResult))


def _short(message: Message) -> Message:
    if not isinstance(message, ToolResult):
        return message
    return replace(message, text=clipped(message.text, SHORTENED_RESULT), images=())


def _size(messages: Sequence[Message]) -> int:
    return sum(map(_message_tokens, messages))


def _message_tokens(message: Message) -> int:
    if isinstance(message, Reply):
        calls = "".join(call.name + json.dumps(call.arguments, ensure_ascii=False) for call in message.calls)
        return _tokens(message.text + message.thinking + calls) + 10 * len(message.calls)
    return _tokens(message.text) + IMAGE_TOKENS * len(message.images)


def _tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN + 5
