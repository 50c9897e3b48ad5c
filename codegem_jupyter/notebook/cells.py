"""What a front end may offer the tools: the kernel's variables, and documents open in an editor."""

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
    # Extras are a cell's JSON without its id, type and source: its outputs, metadata and attachments.
    old_extras: JSONObject | None = None
    new_extras: JSONObject | None = None  # None: a moved cell keeps them, and an edited one loses its outputs
    outline: list[list[str]] | None = None  # on the first change: each id and digest before any is made


class OpenNotebook(Protocol):
    """One window's copy of a notebook. Each method raises `ToolError` if that has gone."""

    @property
    def path(self) -> Path: ...

    async def cells(self) -> list[Cell]: ...

    async def extras(self, ids: Sequence[str]) -> dict[str, JSONObject]:
        """Of those cells that exist, in full."""

    async def apply(self, changes: Sequence[CellChange]) -> None:
        """Make all of the changes in order, or raise `ToolError` and make none."""


class OpenText(Protocol):
    """One window's copy of a text file. Texts have line feeds only."""

    text: str
    saved: str | None  # as it was last loaded or saved; None if a server shares the document and saves it

    async def replace(self, old: str, new: str) -> None:
        """Raises `ToolError` unless it still holds `old`."""

    async def save(self) -> None:
        """Ask the server of a shared document to save it now."""

    async def mark_saved(self, text: str) -> None:
        """Tell it that the file now holds `text`."""

    async def close(self) -> None: ...


class Editor(Protocol):
    """The documents that must not be changed on disk alone, because an editor holds them."""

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

    async def open_notebooks(self) -> list[OpenNotebook]:
        """In all windows. Of a notebook's copies, the first is the one that `cells` and `apply` use."""

    async def open_texts(self, path: Path, *, only_unsaved: bool) -> list[OpenText]:
        """In all windows. With `only_unsaved`, those that are known to have no typing are left out."""
