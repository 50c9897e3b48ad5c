"""Finding secrets, and masking them."""

from pathlib import Path


class Secrets:
    @classmethod
    def find(cls, *folders: Path) -> "Secrets":
        return cls()

    def mask(self, text: str) -> str:
        return text
