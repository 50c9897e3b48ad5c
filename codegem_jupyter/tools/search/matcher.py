"""The program that matches lines, in a process of its own: nothing can interrupt `re` in a thread.

It reads a job as JSON and prints one JSON line a hit. It needs only the standard library.
"""

import json
import re
import sys
from itertools import compress, islice

MARGIN = 10_000  # kept on each side of a hit in a long line, so that a secret near it stays whole


def lines_of(path: str, sniffed: int) -> list[str]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            head = file.read(sniffed)
            data = b"" if b"\0" in head else head + file.read()
    except OSError:
        return []
    return split(data.decode("utf-8-sig", "surrogateescape"))


def split(text: str) -> list[str]:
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
