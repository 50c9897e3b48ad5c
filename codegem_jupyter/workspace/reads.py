"""What the model has seen of each file, so that `write` never discards anything else."""

from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

LARGEST_KEPT = 100_000  # characters, kept to show what has changed since


@dataclass
class Seen:
    digest: bytes
    text: str | None
    line_count: int
    pages: set[range] = field(default_factory=set)

    def is_of(self, text: str) -> bool:
        return self.digest == _digest(text)

    @property
    def is_whole(self) -> bool:
        reached = 0
        for page in sorted(self.pages, key=lambda page: page.start):
            if page.start <= reached:
                reached = max(reached, page.stop)
        return reached >= self.line_count


class Reads(dict[Path, Seen]):
    def note(self, path: Path, text: str, page: range | None = None) -> None:
        """The model saw these lines of `text`, counted from 0; by default, all."""
        digest = _digest(text)
        if path not in self or self[path].digest != digest:
            line_count = text.count("\n") + (text[-1:] not in ("", "\n"))
            self[path] = Seen(digest, text if len(text) <= LARGEST_KEPT else None, line_count)
        self[path].pages.add(range(self[path].line_count) if page is None else page)

    def snapshot(self) -> "Reads":
        return Reads({path: replace(seen, pages=set(seen.pages)) for path, seen in self.items()})

    def knows(self, path: Path, text: str) -> bool:
        return not text or (path in self and self[path].is_whole and self[path].is_of(text))


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="surrogateescape")).digest()
