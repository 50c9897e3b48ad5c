"""What is checked in text that a model wants to save."""

import ast
import builtins
import json
import re
import symtable
import tomllib
import warnings
from collections.abc import Callable, Mapping
from pathlib import PurePath

from codegem_jupyter.errors import ToolError
from codegem_jupyter.files import MB

LARGEST_PARSED = 1 * MB

# A short comment that says code was left out.
_OMISSION = re.compile(
    r"^[ \t]*(?:#|//|/\*|<!--|--|\.\.\.)(?=.{,80}$)"
    r"(?:.*\b(?:rest of|remaining|other)\b.*\b(?:unchanged|as before|the same|omitted|as is)\b"
    r"|.*(?:\.\.\.|…).*\b(?:existing|rest of|remaining|unchanged)\b"
    r"|\W*(?:existing|rest of|remaining|unchanged)\b.*(?:\.\.\.|…)"
    r"|\W*rest of (?:the )?(?:code|file|function|class|methods)\W*$).*",
    re.IGNORECASE | re.MULTILINE,
)


def refuse_omissions(before: str, after: str) -> None:
    """Stop a comment such as `# ... rest unchanged` from taking the place of real code."""
    if after.count("\n") >= before.count("\n"):
        return
    for comment in _OMISSION.findall(after):
        if comment.strip() not in before:
            raise ToolError(
                f"Nothing was changed: {comment.strip()!r} would replace real code. "
                "Use `edit` on just the lines that change."
            )


def _parse_python(source: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        ast.parse(source)


def _parse_cell(source: str) -> None:
    """IPython's own syntax is not Python, so a cell that has any is left unchecked."""
    if not re.search(r"^[ \t]*[%!?]|=[ \t]*[%!]|\?[ \t]*$|\A\s*[ \t]\S", source, re.MULTILINE):
        _parse_python(source)


_PARSERS: Mapping[str, Callable[[str], object]] = {
    ".py": _parse_python,
    ".pyi": _parse_python,
    ".ipynb": _parse_cell,
    ".json": json.loads,
    ".toml": tomllib.loads,
}


def new_syntax_error(suffix: str, before: str, after: str) -> str:
    """The syntax error in `after`, unless `before` had the same one. For `.ipynb`, both are one cell."""
    cause, place = _syntax_error(suffix, after)
    is_new = cause and not (before and cause == _syntax_error(suffix, before)[0])
    return cause + place if is_new else ""


def defined_in(source: str) -> set[str]:
    """A module's functions and classes, even if it does not parse."""
    return set(re.findall(r"^(?:async def|def|class) (\w+)", source, re.MULTILINE))


def module_name(file: str) -> str:
    return ".".join(PurePath(file).with_suffix("").parts)


def flaws(source: str) -> list[str]:
    """What is sure to fail in a Python module, as far as can be told without running it."""
    if cause := "".join(_syntax_error(".py", source)):
        return [f"SyntaxError: {cause}"]
    try:
        return [f"NameError: {name} is neither defined nor imported" for name in unknown_names(source)]
    except SyntaxError as error:
        return [f"SyntaxError: {error.msg} (line {error.lineno})"]


def unknown_names(source: str) -> list[str]:
    """The global names that a module uses and never binds. Raises `SyntaxError`."""
    if len(source) > LARGEST_PARSED or re.search(r"import \*|globals\(\)", source):
        return []
    tables = [symtable.symtable(source, "", "exec")]
    for table in tables:
        tables += table.get_children()
    names = [
        symbol
        for table in tables
        for symbol in table.get_symbols()
        if table is tables[0] or symbol.is_global()
    ]
    bound = {symbol.get_name() for symbol in names if symbol.is_assigned() or symbol.is_imported()}
    used = dict.fromkeys(symbol.get_name() for symbol in names if symbol.is_referenced())
    return [name for name in used if name not in bound | vars(builtins).keys() and name[:2] != "__"]


def _syntax_error(suffix: str, text: str) -> tuple[str, str]:
    if suffix not in _PARSERS or len(text) > LARGEST_PARSED:
        return "", ""
    try:
        _PARSERS[suffix](text)
    except SyntaxError as error:
        message = f"{error.msg} (line {error.lineno})"
    except ValueError as error:
        message = str(error)
    except (RecursionError, MemoryError):
        message = "it is nested too deeply"
    else:
        return "", ""
    cause = re.split(r":? \(?(?:at |on |detected at )?line \d", message)[0]
    return cause, message[len(cause) :]
