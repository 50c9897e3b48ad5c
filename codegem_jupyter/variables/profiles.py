"""A table in a line a column. Sample rows cost ten times the tokens, and invite a guess from them."""

import re
from typing import Any

from codegem_jupyter.variables.kinds import class_name, is_a
from codegem_jupyter.variables.tables import Mask, masked_start

ROWS_SEEN = 20_000
MOST_DETAILED, MOST_COLUMNS, FEW_VALUES = 12, 2_000, 5
_HELD_AS_TEXT = {
    # Also with a currency before it, or with a unit or a remark after it. `1,5` is left to the model's eye.
    "numbers": re.compile(r"[$€£]?[-+]?\d+(?:,\d{3})*(?:\.\d+)? ?(?:%|[a-z]{1,3}|[(\[].*)?"),
    "durations": re.compile(r"\d+:\d\d:\d\d(?:\.\d+)?"),
    "dates": re.compile(r"\d{4}-\d\d-\d\d(?:[ T].*)?"),
}


def profile(table: Any, prompt: str, limit: int, mask: Mask, *, values: bool = True) -> str:
    """The columns that `prompt` names in detail, or else the first ones; then the names of the others."""
    frame = _frame(table)
    labels = [mask(repr(label)) for label in _labels(frame)]
    named = columns_named(frame, prompt) or _columns_like(frame, prompt)
    lines = [f"{class_name(type(table))} {tuple(table.shape)}{_index(frame, mask)}"]
    room, detailed = limit - len(lines[0]), set()
    for position in (named or range(len(labels)))[:MOST_DETAILED]:
        facts, examples = _details(frame, position, mask)
        line = f"{labels[position]} {facts}{f': {examples}' if values and examples else ''}"
        if (room := room - len(line) - 1) < limit // 3:
            break
        lines.append(line)
        detailed.add(position)
    shown = []
    for position, label in enumerate(labels):
        if position in detailed:
            continue
        held = held_as_text(_column(frame, position).head(50).to_list())
        name = (label[1:-1] if label[1:-1].isidentifier() else label) + (held and f" ({held} held as text)")
        if (room := room - len(name) - 2) < 40:
            break
        shown.append(name)
    if left_out := frame.shape[1] - len(detailed) - len(shown):
        shown.append(f"and {left_out:,} more")
    return "\n".join([*lines, f"Other columns: {', '.join(shown)}"] if shown else lines)


def columns_named(table: Any, prompt: str) -> list[int]:
    """The positions of the columns that `prompt` names, in any case and spacing, or in the plural."""
    words = re.findall(r"[^\W_]+", prompt.lower())
    runs = {"".join(words[at : at + length]) for at in range(len(words)) for length in range(1, 7)}
    runs |= {run.removesuffix("s") for run in runs}
    keys = ("".join(re.findall(r"[^\W_]+", str(label).lower())) for label in _labels(_frame(table)))
    return [position for position, key in enumerate(keys) if key and key in runs]


def _columns_like(frame: Any, prompt: str) -> list[int]:
    """Those that share the most words with `prompt`."""
    words = set(re.findall(r"[a-z]{3,}", prompt.lower()))
    shared = [len(words.intersection(re.findall(r"[a-z]+", str(label).lower()))) for label in _labels(frame)]
    return [position for position, count in enumerate(shared) if count and count == max(shared)]


def held_as_text(values: list[Any]) -> str:
    """What most of `values` spell, if they are text that stands for something else."""
    texts = [value.strip()[:40] for value in values if isinstance(value, str) and value.strip()]
    shares = {kind: sum(bool(form.fullmatch(text)) for text in texts) for kind, form in _HELD_AS_TEXT.items()}
    return next((kind for kind, count in shares.items() if count > 0.9 * len(texts)), "")


def _frame(table: Any) -> Any:
    return table.to_frame() if len(table.shape) == 1 else table


def _labels(frame: Any) -> list[Any]:
    return [label.item() if is_a(label, "numpy.generic") else label for label in frame.columns[:MOST_COLUMNS]]


def _index(frame: Any, mask: Mask) -> str:
    if not is_a(frame, "pandas.DataFrame") or not any(names := frame.index.names):
        return ""
    return mask(f", indexed by {', '.join(map(str, names))} ({frame.index.dtype})")


def _column(frame: Any, position: int) -> Any:
    return frame.iloc[:, position] if is_a(frame, "pandas.DataFrame") else frame.to_series(position)


def _details(frame: Any, position: int, mask: Mask) -> tuple[str, str]:
    """What a column is, and some of its values."""
    column = _column(frame, position)
    if is_a(frame, "pandas.DataFrame"):
        kind, missing, present = str(column.dtype), int(column.isna().sum()), column.head(ROWS_SEEN).dropna()
    else:
        kind, missing = str(column.dtype.base_type()), column.null_count()
        present = column.head(ROWS_SEEN).drop_nulls()
    facts = kind + (f", {missing:,} missing" if missing else "")
    values = present.to_list()
    if values and all(type(value) in (int, float) for value in values[:100]):
        distinct = set(values)
        is_code = len(distinct) <= min(FEW_VALUES, len(values) // 4) and len(column) <= ROWS_SEEN
        return facts, ", ".join(map(str, sorted(distinct))) if is_code else ""
    texts = list(dict.fromkeys(map(str, values)))
    is_all = len(texts) <= FEW_VALUES and len(column) <= ROWS_SEEN
    examples = ", ".join(repr(masked_start(text, 40, mask)) for text in (texts if is_all else texts[:2]))
    facts += f", {held} held as text" if (held := held_as_text(values[:200])) else ""
    return facts, examples if is_all or not texts else f"{examples}, …"
