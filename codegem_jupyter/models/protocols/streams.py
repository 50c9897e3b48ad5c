"""Reading a stream of JSON values, whether as server-sent events or one a line."""

import json
from collections.abc import Iterator
from typing import Any

_NO_DATA = (b":", b"event:", b"id:", b"retry:")


class JSONStream:
    """Takes bytes as they come, and gives the values that they complete. Raises `ValueError` on garbage."""

    def __init__(self) -> None:
        self._line = bytearray()  # begun, but not ended
        self._value: list[bytes] = []  # the lines of a value that has several

    def feed(self, chunk: bytes) -> Iterator[Any]:
        # Lines are split as bytes: text also splits at U+2028 and its kin, which occur raw inside JSON.
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            if piece.endswith((b"\n", b"\r")):
                yield from self._end_line()

    def finish(self) -> Iterator[Any]:
        yield from self._end_line()
        if self._value:
            yield json.loads(b"\n".join(self._value))

    def _end_line(self) -> Iterator[Any]:
        line = bytes(self._line).rstrip()
        self._line.clear()
        if line.startswith(_NO_DATA):
            return
        if line.startswith(b"error:"):  # older llama.cpp
            line = b'{"error":%b}' % line.removeprefix(b"error:")
        elif line.startswith(b"data:"):
            line = line.removeprefix(b"data:").lstrip()
        if line in (b"", b"[DONE]"):
            return
        self._value.append(line)
        # After its status has gone out, Gemini reports a failure as bare, indented JSON.
        if len(self._value) == 1 or line in (b"}", b"]", b"}]"):
            try:
                value = json.loads(b"\n".join(self._value))
            except ValueError:
                return
            self._value.clear()
            yield value
