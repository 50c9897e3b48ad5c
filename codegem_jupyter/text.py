"""Small operations on text that every layer needs."""

import hashlib
import re

# Control characters, and the marks that reorder or hide text, but not tabs and newlines.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clipped(text: str, limit: int) -> str:
    """The start and the end of `text`, in about `limit` characters."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[len(text) - half :]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 20].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def visible(text: str) -> str:
    """`text` with nothing left in it that could steer a terminal or disguise a command."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def code_block(text: str, language: str = "python") -> str:
    """In Markdown, with a fence that is longer than any in `text`."""
    fence = max(["``", *re.findall(r"`{3,}", text)], key=len) + "`"
    return f"{fence}{language}\n{text}\n{fence}"
