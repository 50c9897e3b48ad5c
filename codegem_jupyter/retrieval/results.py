"""What the index returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hit:
    """A file's strongest chunk. In a notebook, lines count from the top of `cell`."""

    path: str
    cell: str | None
    start_line: int
    end_line: int
    symbol: str
    score: float
    excerpt: str

    @property
    def reference(self) -> str:
        place = f"{self.path} [{self.cell}]" if self.cell else self.path
        return f"{place}:{self.start_line}"


@dataclass(frozen=True)
class Coverage:
    """How many chunks have a vector, and what is becoming of the rest."""

    chunks: int
    embedded: int
    note: str = ""

    def __str__(self) -> str:
        return f"{self.embedded:,} of {self.chunks:,} chunks embedded. {self.note}".rstrip()


@dataclass(frozen=True)
class Results:
    hits: list[Hit]
    coverage: Coverage


@dataclass(frozen=True)
class FileRow:
    """One file after a build: `embedded` of its chunks got a vector, and `reused` had one already."""

    path: str
    chunks: int
    embedded: int
    reused: int
