"""What a command gives back, for each front end to show in its own way."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields
from typing import TYPE_CHECKING, Any, TypeAlias

from codegem_jupyter.agent.turn import Turn

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    kind: type | None = None  # the dataclass that the rows stand for

    @classmethod
    def of(cls, kind: type[Any], rows: Iterable[Any], note: str = "") -> "Table":
        """From instances of the dataclass `kind`."""
        return cls([field.name for field in fields(kind)], [astuple(row) for row in rows], note, kind)

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(list(self.rows), columns=list(self.columns))


@dataclass(frozen=True)
class Diff:
    text: str


# A `Turn` has been shown already, through its events.
Result: TypeAlias = Turn | Table | Diff | str | None
