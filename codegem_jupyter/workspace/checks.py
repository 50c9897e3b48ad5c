"""What is checked in text that a model wants to save."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Mapping

from codegem_jupyter.errors import ToolError
from codegem_jupyter.workspace.files import MB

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
