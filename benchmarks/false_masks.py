"""Count what is masked in text that should hold no secret, and time the masking.

python -m benchmarks.false_masks pandas IPython path/to/tables --show
python -m benchmarks.false_masks --speed
"""

import argparse
import hashlib
import time
import uuid
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from codegem_jupyter.secrets import Secrets

KINDS = {".cfg", ".csv", ".ini", ".ipynb", ".json", ".jsonl", ".md", ".py", ".rst", ".toml", ".txt", ".yaml"}
REPEATED = ("a", "key", "key=", "password=", 'password="', "token: ", "sk-", "eyJ.", "://a:", "aB3")


def texts(name: str) -> Iterator[tuple[Path, str]]:
    """The text files in a folder, or in an installed package."""
    spec = None if Path(name).is_dir() else find_spec(name)
    for folder in spec.submodule_search_locations or () if spec else [name]:
        for path in sorted(Path(folder).rglob("*")):
            if path.suffix in KINDS and path.is_file():
                yield path, path.read_text("utf-8", "replace")


def count(name: str, *, show: bool) -> None:
    files = lines = masks = 0
    for path, text in texts(name):
        secrets = Secrets()
        secrets.learn_file(path, text)  # as `read` does
        spans = secrets.spans(text)
        files, lines, masks = files + 1, lines + text.count("\n"), masks + len(spans)
        for start, end, _ in spans if show else ():
            before = text[max(start - 50, 0) : start].rpartition("\n")[2].lstrip()
            print(f"  {path.name}: {before}«{text[start:end][:60]}»")
    print(f"{name}: {masks} masks in {lines:,} lines of {files:,} files")


def log_line(number: int) -> str:
    digest = hashlib.sha1(str(number).encode()).hexdigest()
    return (
        f"2025-03-01T12:00:{number % 60:02}.120Z INFO app.orders GET https://example.org/items/{number} "
        f"request={uuid.UUID(digest[:32])} commit={digest} key=item_{number % 90} tokens={number % 999}\n"
    )


def seconds(text: str) -> float:
    start = time.process_time()
    Secrets().mask(text)
    return time.process_time() - start


def speed() -> None:
    log = "".join(map(log_line, range(160_000)))
    print(f"16 KB of log: {min(seconds(log[:16_000]) for _ in range(20)) * 1000:.1f} ms")
    print(f"3 MB, 30 MB of log: {seconds(log[:3_000_000]):.2f} s, {seconds(log[:30_000_000]):.2f} s")
    for piece in REPEATED:
        short, long = (seconds(piece * (size // len(piece))) for size in (100_000, 1_000_000))
        print(f"0.1 MB, 1 MB of {piece!r} on one line: {short:.2f} s, {long:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="installed packages, or folders")
    parser.add_argument("--show", action="store_true", help="print each masked value")
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    for each in arguments.names:
        count(each, show=arguments.show)
    if arguments.speed:
        speed()
