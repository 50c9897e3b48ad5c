"""Translating a history that only grows, without doing any part of it twice."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from codegem_jupyter.messages import JSONObject, Message, Reply

Item = TypeVar("Item")
Style = TypeVar("Style")


class Translator(Generic[Style, Item]):
    """Applies `translate` to the new end of a history, and remembers the rest.

    Histories are cut only just before a reply, so `translate` sees each exchange whole.
    """

    def __init__(self, translate: Callable[[Sequence[Message], Style], Iterable[Item]]) -> None:
        self._translate = translate
        self._style: Style | None = None
        self._settled: list[Message] = []
        self._items: list[Item] = []

    def __call__(self, messages: Sequence[Message], style: Style) -> list[Item]:
        # Lists compare their members by identity first, so this is quick.
        if style != self._style or list(messages[: len(self._settled)]) != self._settled:
            self._style, self._settled, self._items = style, [], []
        start = len(self._settled)
        cuts = (at for at in range(len(messages) - 1, start, -1) if _opens_exchange(messages, at))
        cut = next(cuts, start)
        self._items += self._translate(messages[start:cut], style)
        self._settled += messages[start:cut]
        return [*self._items, *self._translate(messages[cut:], style)]


def _opens_exchange(messages: Sequence[Message], at: int) -> bool:
    return isinstance(messages[at], Reply) and not isinstance(messages[at - 1], Reply)


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def request_body(fields: JSONObject, name: str, entries: list[bytes]) -> bytes:
    """The JSON object of `fields`, and under `name` the array of `entries`, which are encoded already."""
    pieces = entries.copy()  # joined once, since a long history is megabytes
    pieces[0] = b'%b,"%b":[%b' % (encode(fields)[:-1], name.encode(), pieces[0])
    pieces[-1] += b"]}"
    return b",".join(pieces)
