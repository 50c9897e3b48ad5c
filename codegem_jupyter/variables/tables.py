"""The edges of a pandas or polars table, as strings: the form that `Outcome.displays` takes."""

from collections.abc import Callable
from typing import Any

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.variables.kinds import is_a

MAX_COLUMNS = 40
CELL_WIDTH = 100
LONGEST_SECRET = 8_000
GAP = "…"

Mask = Callable[[str], str]


def is_table(value: object) -> bool:
    return is_a(value, "pandas.DataFrame", "pandas.Series", "polars.DataFrame", "polars.Series")


def tabulate(value: Any, max_rows: int) -> JSONObject:
    """The first and last rows and columns. The cells are still long: `masked_table` shortens them."""
    frame = value.to_frame() if len(value.shape) == 1 else value
    rows, columns = _edges(frame.shape[0], max_rows), _edges(frame.shape[1], MAX_COLUMNS)
    is_pandas = is_a(frame, "pandas.DataFrame")
    names, index = frame.columns, frame.index if is_pandas else range(frame.shape[0])
    cells = frame.iat if is_pandas else frame
    return {
        "columns": [GAP if column is None else _label(names[column]) for column in columns],
        "index": [GAP if row is None else _label(index[row]) for row in rows],
        "rows": [
            [GAP if row is None or column is None else _cell(cells[row, column]) for column in columns]
            for row in rows
        ],
        "shape": list(frame.shape),
    }


def masked_table(table: JSONObject, mask: Mask) -> JSONObject:
    def shortened(cells: list[str]) -> list[str]:
        return [masked_start(cell, CELL_WIDTH, mask) for cell in cells]

    rows = [shortened(row) for row in table["rows"]]
    return table | {"columns": shortened(table["columns"]), "index": shortened(table["index"]), "rows": rows}


def table_text(table: JSONObject) -> str:
    """The table for a model. Columns are not aligned, since padding costs tokens."""
    body = ([label, *row] for label, row in zip(table["index"], table["rows"], strict=True))
    lines = [" | ".join(row).replace("\n", "\\n") for row in (["", *table["columns"]], *body)]
    return "\n".join([*lines, "[{:,} rows x {:,} columns]".format(*table["shape"])])


def masked_start(text: str, limit: int, mask: Mask) -> str:
    """The start of `text` in `limit` characters, masked first so that no secret is cut in two."""
    window = limit + LONGEST_SECRET
    masked = mask(text[:window])
    if len(text) > window:
        masked = masked[:-LONGEST_SECRET] + GAP
    return masked if len(masked) <= limit else masked[: limit - 1] + GAP


def _edges(count: int, most: int) -> list[int | None]:
    if count <= most:
        return list(range(count))
    return [*range(most // 2), None, *range(count - most // 2, count)]


def _label(label: object) -> str:
    return ", ".join(map(_cell, label)) if isinstance(label, tuple) else _cell(label)


def _cell(value: Any) -> str:
    if is_a(value, "polars.Series"):  # a cell of a List column, which would print cut strings
        value = value.head(CELL_WIDTH).to_list()
    text = f"{value:.12g}" if isinstance(value, float) and not value.is_integer() else str(value)
    return text[: CELL_WIDTH + LONGEST_SECRET + 1]
