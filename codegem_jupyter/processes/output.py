"""A command's output as a model should read it: plain, masked and bounded."""

import codecs
import re
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from codegem_jupyter.folders import data_folder, make_private
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.variables.tables import LONGEST_SECRET

KEPT_START, KEPT_END = 4_000_000, 1_000_000  # characters, in memory and so in a log
KEPT_LOGS = 20
BATCH = 2**17
LONGEST_ESCAPE = 2_000

_ESCAPE = re.compile(
    r"""\x1b(?: \[ [0-?]* [ -/]* [@-~]                     # colours and cursor movements
              | [\]P_^X] [^\x07\x1b\n]* (?:\x07|\x1b\\)    # titles and links
              | [ -/]* [0-OQ-WYZ`-~] )                   # character sets and modes
    """,
    re.VERBOSE,
)
_PROGRESS = re.compile(r"(?i)\d%[|\s]|\d/s\b|it/s|\bETA\b|\b(?:epoch|step) \d")


class Output:
    """Takes any amount of output, in pieces cut anywhere, and keeps its start and its end."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._pending = ""
        self._start: list[str] = []
        self._end: deque[str] = deque()
        self._start_size = self._end_size = self._dropped = 0

    def add(self, chunk: bytes) -> None:
        if not (self._pending or self._start) and chunk.startswith(
            (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        ):
            self._decoder = codecs.getincrementaldecoder("utf-16")(errors="replace")
        self._pending += self._decoder.decode(chunk)
        if len(self._pending) > BATCH:
            # The last part may hold half of an escape, a progress line or a secret, so it waits.
            text = _without_escapes(self._pending)
            escape = text.find("\x1b", -LONGEST_ESCAPE)
            text, unfinished = (text, "") if escape < 0 else (text[:escape], text[escape:])
            text = _last_frames(text)
            end = max(text.rfind(sign, -LONGEST_SECRET) for sign in "\n ,") + 1 or len(text)
            text, unfinished = self._secrets.mask(text[:end]), text[end:] + unfinished
            self._keep(text[:-LONGEST_SECRET])
            self._pending = text[-LONGEST_SECRET:] + unfinished

    def text(self) -> str:
        """All that was kept, masked once more because the command may have made new secrets."""
        self._secrets.refresh()
        rest = _last_frames(_without_escapes(self._pending + self._decoder.decode(b"", final=True)))
        gap = f"\n[{self._dropped:,} characters were not kept]\n" if self._dropped else ""
        text = "".join([*self._start, gap, *self._end, rest])
        return self._secrets.mask(text.replace("\x1b", "").replace("\r", ""))

    def tail(self, lines: int = 6) -> str:
        """The last lines so far, without one that is unfinished and so might end in half a secret."""
        recent = "".join([*self._start[-1:], *list(self._end)[-1:], self._pending])[-2 * LONGEST_SECRET :]
        text = _last_frames(_without_escapes(recent[: max(map(recent.rfind, "\r\n")) + 1]))
        return "\n".join(self._secrets.mask(text).splitlines()[-lines:])[-lines * 200 :]

    def _keep(self, text: str) -> None:
        if self._start_size < KEPT_START:
            self._start.append(text)
            self._start_size += len(text)
            return
        self._end.append(text)
        self._end_size += len(text)
        while self._end_size > KEPT_END:
            size = len(self._end.popleft())
            self._end_size -= size
            self._dropped += size


def _without_escapes(text: str) -> str:
    return _ESCAPE.sub("", text).replace("\b", "").replace("\0", " ")


def _last_frames(text: str) -> str:
    """Each line as a progress bar leaves it. A final return stays, as the next piece may follow it."""
    if "\r" not in text:
        return text
    lines = (line.rstrip("\r") for line in text.split("\n"))
    frames = (line.replace("\r", "\n") if _are_rows(line) else line.rpartition("\r")[2] for line in lines)
    return "\n".join(frames) + "\r" * text.endswith("\r")


def _are_rows(line: str) -> bool:
    """Old Macs, and Excel on new ones, end a table's rows with a bare return."""
    return bool(re.match(r"[^\r,;\t]*+[,;\t][^\r]*+\r[^\r]*[,;\t]", line)) and not _PROGRESS.search(
        line[:500]
    )


def excerpt(text: str, limit: int) -> str:
    """`text` in `limit` characters: a little of its start and much of its end. A log gets all of it."""
    if len(text) <= limit:
        return text
    log = _save_log(text)
    gap = f"\n[… cut from {len(text):,} characters{f'; full output: {log}' if log else ''} …]\n"
    room = max(limit - len(gap), 0)
    start, end = text[: room // 5], text[len(text) - (room - room // 5) :]
    # Half a line could be misread as a whole one, such as 12 for 4512.
    if "\n" in start[-200:]:
        start = start.rpartition("\n")[0]
    if "\n" in end[:200]:
        end = end.partition("\n")[2]
    return (start + gap + end)[:limit]


def log_folder() -> Path:
    return data_folder() / "logs"


def _save_log(text: str) -> Path | None:
    with suppress(OSError):  # a full or read-only disk must not cost the result
        folder = make_private(log_folder())
        for old in sorted(folder.iterdir(), reverse=True)[KEPT_LOGS - 1 :]:
            old.unlink(missing_ok=True)
        log = folder / f"{time.time_ns():x}.log"
        log.write_text(text, "utf-8", "replace")
        return log
    return None
