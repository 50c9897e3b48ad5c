"""What a front end may offer the tools: the kernel's variables, and notebooks open in an editor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from codegem_jupyter.messages import JSONObject


class Namespace(Protocol):
    def variables(self) -> Mapping[str, object]:
        """The names that the user has defined, oldest first."""

    def history(self) -> Sequence[str]:
        """The source of every cell that has run, oldest first, without prompts."""

    def recent_cells(self) -> Sequence[str]:
        """The source of the cells that ran last, oldest first, without prompts."""


@dataclass(frozen=True)
class Cell:
    id: str
    kind: str  # code, markdown or raw
    source: str
    outputs: tuple[JSONObject, ...] = ()  # as in nbformat
    execution_count: int | None = None
    edited: bool = False  # changed since it last ran; only an editor knows


@dataclass(frozen=True)
class CellChange:
    """One cell's change. It names the source that it expects, so it cannot overwrite typing."""

    id: str
    kind: str
    old: str | None  # None: insert the cell
    new: str | None  # None: delete it
    after: str | None = None  # the cell that precedes it; None at the top


class Editor(Protocol):
    """The notebooks that must not be changed on disk, because an editor holds them."""

    @property
    def running(self) -> Path | None:
        """The notebook that this kernel runs, as a resolved path. The file need not exist."""

    @property
    def prompt_cell(self) -> str | None:
        """The id of the cell in `running` below which appended cells go. None: at its end."""

    @property
    def only_offers(self) -> bool:
        """Whether a change to `running` can only be put before the user, as a new cell."""

    async def cells(self, path: Path) -> list[Cell] | None:
        """The notebook as the user sees it, or None if the editor does not hold it."""

    async def apply(self, path: Path, changes: Sequence[CellChange]) -> None:
        """Make all of the changes in order, or raise `ToolError` and make none."""
