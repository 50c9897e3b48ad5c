"""The program that matches lines, in a process of its own: nothing can interrupt `re` in a thread.

It reads a job as JSON and prints one JSON line a hit. It needs only the standard library.
"""

import codecs
import json
import re
import sys
from itertools import compress, islice

MARGIN = 10_000  # kept on each side of a hit in a long line, so that a secret near it stays whole
# What Windows means by the bytes that are not UTF-8.
_WESTERN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


def encoding_of(head: bytes) -> str | None:
    """None for a binary file."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" not in head:
        return "utf-8-sig"
    for name, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if len(high) > 3 and high.count(0) > 0.9 * len(high) and not re.search(rb"[\0-\x08]", low):
            return name
    return None


def decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
        return data.decode(encoding, errors).translate(_WESTERN)


def lines_of(path: str, sniffed: int) -> list[str]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            encoding = encoding_of(head := file.read(sniffed))
            return split(decode(head + file.read(), encoding)) if encoding else []
    except OSError:
        return []


def split(text: str) -> list[str]:
    if "\n" not in text:  # as Excel for the Mac ends its lines
        text = text.replace("\r", "\n")
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def main() -> None:
    job = json.loads(sys.stdin.buffer.read())
    search, wanted = re.compile(job["pattern"]).search, job["most"]
    for index, (path, text) in enumerate(job["sources"]):
        lines = lines_of(path, job["sniffed"]) if text is None else split(text)
        rows = compress(range(len(lines)), map(search, lines))
        for row in islice(rows, min(wanted, job["most_in_a_file"])):
            start = match.start() if (match := search(lines[row])) else 0
            left = max(start - MARGIN, 0)
            print(json.dumps([index, row + 1, lines[row][left : start + MARGIN], start - left]), flush=True)
            wanted -= 1
        if not wanted:
            return


if __name__ == "__main__":
    main()
