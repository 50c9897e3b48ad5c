"""Notes that say how to mend what a model's code got wrong."""

import ast
import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from codegem_jupyter.variables.kinds import is_a
from codegem_jupyter.variables.profiles import held_as_text

MADE_UP = "This ran on data that the code made up"
_NO_OUTPUT = "Nothing was printed"
_ALL_NAN = "The result is NaN"
_NAN = re.compile(r"\bnan\b", re.IGNORECASE)
_ABOUT_TEXT = re.compile(
    r"\bstr(?:ing)?\b|to numeric|invalid literal|datetimelike|dtype\W+(?:object|O\b|<U)|"
    r"not supported for the input types"
)
_CONVERSIONS = {
    "numbers": "pd.to_numeric({}.str.replace(',', '').str.extract(r'(-?[0-9.]+)')[0])",
    "durations": "pd.to_timedelta({}).dt.total_seconds()",
    "dates": "pd.to_datetime({})",
}
MOST_NAMED = 4


def is_doubtful(output: str) -> bool:
    """Whether code that ran has no result to answer with."""
    return any(note in output for note in (MADE_UP, _NO_OUTPUT, _ALL_NAN))


def for_error(error: Exception, code: str, namespace: Mapping[str, Any]) -> Iterator[str]:
    """What only the child can tell, since the code may have made tables of its own."""
    frames = _frames(namespace)
    columns = [str(label) for frame in frames.values() for label in frame.columns]
    if isinstance(error, KeyError) or "ColumnNotFound" in type(error).__name__:
        unknown = [word for word in _strings(code) if word not in columns and word in str(error)]
        yield from (cure for word in unknown[:MOST_NAMED] if (cure := _nearest_column(word, columns)))
    if (
        isinstance(error, AttributeError)
        and "no attribute" in str(error)
        and (near := _nearest(error.name or "", [*dir(error.obj), *columns]))
    ):
        yield f"Did you mean {near!r}?"
    if isinstance(error, TypeError | ValueError | AttributeError) and _ABOUT_TEXT.search(str(error)):
        yield from _text_columns(frames, code)
    if isinstance(error, ValueError) and re.search(r"\bNaNs?\b|\bNA\b|\bnull", str(error)):
        yield from _missing_values(frames, code)


def for_run(
    tree: ast.Module,
    output: str,
    has_succeeded: bool,
    variables: Mapping[str, object],
    copied: Mapping[str, object],
) -> Iterator[str]:
    """What can be told in the kernel, which has the `variables` and gave the code those `copied`."""
    tables = list(_frames(variables))
    if not has_succeeded:
        if (unknown := re.search(r"NameError: name '(\w+)'", output)) and unknown[1] not in variables:
            near = _nearest(unknown[1], list(variables))
            yield f"Did you mean {near}?" if near else f"Import or compute {unknown[1]} in the same call."
        if lacking := re.search(r"No module named '(\w+)", output):
            yield f"{lacking[1]} is not installed. Do without it."
        if "FileNotFoundError" in output and tables:
            yield f"These tables are loaded already, and need no file: {', '.join(tables[-MOST_NAMED:])}."
    elif not _frames(copied) and (names := [name for name in _built_tables(tree) if name in tables]):
        yield f"{MADE_UP}. The user's {names[0]} is defined already: use it as it is."
    elif not output.strip():
        if tree.body and isinstance(tree.body[-1], ast.Assign):
            yield f"{_NO_OUTPUT}. Run it again, and print the results."
    elif _NAN.search(output) and not re.search(r"\d\.\d", output):
        yield f"{_ALL_NAN}: a value is missing, or no row matches."
        yield from _missing_values(_frames(copied), ast.unparse(tree))


def _built_tables(tree: ast.Module) -> Iterator[str]:
    """The names that the code gives to tables which it builds, and reads from nowhere."""
    if not re.search(r"read_|load|open\(|query|fetch", ast.unparse(tree)):
        for node in ast.walk(tree):
            match node:
                case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="DataFrame"))):
                    yield name


def _frames(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: it for name, it in namespace.items() if is_a(it, "pandas.DataFrame", "polars.DataFrame")}


def _strings(code: str) -> list[str]:
    constants = (node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant))
    return list(dict.fromkeys(value for value in constants if isinstance(value, str) and value))


def _nearest(word: str, choices: list[str]) -> str:
    by_key = {choice.lower().strip(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower().strip(), by_key, n=1, cutoff=0.6)
    return by_key[near[0]] if near else ""


def _nearest_column(word: str, columns: list[str]) -> str:
    if near := _nearest(word, columns):
        return f"There is no column {word!r}. The nearest is {near!r}."
    return f"There is no column {word!r}. There are: {', '.join(map(repr, columns[:30]))}." if columns else ""


def _columns_used(frames: Mapping[str, Any], code: str) -> dict[str, Any]:
    """Those that the code names, each under the expression that gives it."""
    words = {*_strings(code), *re.findall(r"(?<=\.)\w+", code)}
    pandas_frames = {name: frame for name, frame in frames.items() if is_a(frame, "pandas.DataFrame")}
    used = {
        label: (f"{name}[{label!r}]", frame[label])
        for name, frame in reversed(pandas_frames.items())
        for label in frame.columns
        if label in words and frame[label].ndim == 1
    }
    return dict(used.values())


def _text_columns(frames: Mapping[str, Any], code: str) -> Iterator[str]:
    used = list(_columns_used(frames, code).items())[:20]
    for place, column in used:
        if kind := held_as_text(column.head(200).to_list()):
            yield f"{place} holds {kind} as text. First do: {place} = {_CONVERSIONS[kind].format(place)}."
    if not used:
        yield "Select the numeric columns first, or pass numeric_only=True."


def _missing_values(frames: Mapping[str, Any], code: str) -> Iterator[str]:
    gaps = [place for place, column in _columns_used(frames, code).items() if column.isna().any()]
    if gaps:
        yield f"Values are missing in {', '.join(gaps[:MOST_NAMED])}. Use dropna(subset=...) first."
