"""Text search. ripgrep only rules files out and `re` has the last word, so results never depend on it."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from codegem_jupyter.errors import ToolError
from codegem_jupyter.files import SNIFFED
from codegem_jupyter.processes.process import Process

SECONDS = 20
MOST_ARGUMENT_BYTES = 30_000 if os.name == "nt" else 120_000

# Valid in both dialects, but with different meanings.
_READS_DIFFERENTLY = re.compile(r"\[.*(\[|&&|--|~~)|\\[<>AZzB]|\\b\{|\(\?[a-zA-Z]*[xa]|\{[^}]*\s|[\0\n\r]")
_PLAIN_WORDS = re.compile(r"(\w|[ |=:,'\"/-]|\\[.(\[])+")


class Source(NamedTuple):
    path: str
    text: str | None = None  # searched in place of the file


class LineMatch(NamedTuple):
    source: Source
    number: int
    line: str  # unmasked
    column: int


async def grep(pattern: str, sources: Sequence[Source], most: int, most_in_a_file: int) -> list[LineMatch]:
    """The first lines that match, in the order of `sources`."""
    ruled_out = await _without_a_match(pattern, [source.path for source in sources if source.text is None])
    if not (sources := [source for source in sources if source.path not in ruled_out]):
        return []
    job = {"pattern": pattern, "sources": sources, "most": most, "most_in_a_file": most_in_a_file}
    program = [sys.executable, "-I", "-S", "-Wignore", str(Path(__file__).with_name("matcher.py"))]
    status, output = await _run(program, json.dumps(job | {"sniffed": SNIFFED}).encode())
    if status != 0:
        raise ToolError(f"The search did not finish in {SECONDS} s. Simplify `pattern`, or narrow `path`.")
    return [LineMatch(sources[index], *rest) for index, *rest in map(json.loads, output.splitlines())]


async def _without_a_match(pattern: str, paths: Sequence[str]) -> set[str]:
    program = shutil.which("rg")
    if not program or _READS_DIFFERENTLY.search(pattern):
        return set()
    command = [program, "--no-config", "--files-with-matches", "--null", "--text", "--crlf", "-e", pattern]
    command += ["-e", r"\x00"]  # perhaps UTF-16 without its mark
    if not (pattern.isascii() and _PLAIN_WORDS.fullmatch(pattern)):
        command += ["-e", r"(?-u:[\x80-\xff])"]  # beyond ASCII the dialects differ, so `re` must look
    ruled_out: set[str] = set()
    for batch in _batches(paths):
        status, output = await _run([*command, "--", *batch])
        if status in (0, 1):  # otherwise ripgrep lacks a feature of the pattern, such as lookahead
            ruled_out |= set(batch) - set(os.fsdecode(output).split("\0"))
    return ruled_out


def _batches(paths: Sequence[str]) -> Iterator[Sequence[str]]:
    size = max(MOST_ARGUMENT_BYTES // max((len(os.fsencode(path)) + 1 for path in paths), default=1), 1)
    return (paths[start : start + size] for start in range(0, len(paths), size))


async def _run(command: Sequence[str], stdin: bytes = b"") -> tuple[int | None, bytes]:
    chunks: list[bytes] = []
    ending = await Process(command, Path(__file__).parent, stdin=stdin).finish(SECONDS, chunks.append)
    return ending.code, b"".join(chunks)
