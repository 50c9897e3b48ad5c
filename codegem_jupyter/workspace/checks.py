"""What is checked in text that a model wants to save."""

import ast
import html
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping

from codegem_jupyter.errors import ToolError
from codegem_jupyter.text import one_line
from codegem_jupyter.workspace.files import MB

LARGEST_PARSED = 1 * MB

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
    if len(after) >= len(before):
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


# Renderers disagree on what is code, maths or HTML, so these look at the bare text, code spans included.
_LOCAL = r"(?:attachment:|data:image/(?:png|jpeg|gif|webp);base64,|(?!//))[\w./%+= -]+"
_INLINE_IMAGE = re.compile(rf"""!\[(?![^\]\[\\`<$]*\]\({_LOCAL}(?:"[^"()]*")?\))""")
_LINK_TARGET = re.compile(r"\][(:]\s*\S*")
_TAG = re.compile(r"""<([a-z][\w:-]*)((?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*+)""", re.IGNORECASE)
_LOADING_TAGS = {"base", "embed", "frame", "iframe", "link", "meta", "object", "script", "style", "svg"}
_LOADING_ATTRIBUTE = re.compile(
    rf"""\b(?:src|poster|background)\s*=(?!\s*(["']){_LOCAL}\1)|srcset|url\(|image-set|style\s*=.*\\""",
    re.IGNORECASE | re.DOTALL,
)
_DIAGRAM = re.compile(r"(?:```|~~~)\s*mermaid.*", re.IGNORECASE | re.DOTALL)
_IN_DIAGRAM = re.compile(r".*(?:\bimg\b|\bimage\b|//|url\(|@import|\\(?!n)).*", re.IGNORECASE)


def refuse_remote_resources(known: set[str], markdown: str) -> None:
    """A Markdown cell renders at once, and an address that it fetches could carry data away."""
    for resource in remote_resources(markdown):
        if resource not in known:
            raise ToolError(
                f"Nothing was changed: a Markdown cell must not load anything remote "
                f"({one_line(resource, 80)}). Use a plain link, or `![](file.png)` for a local image."
            )


def remote_resources(markdown: str) -> Iterator[str]:
    """The parts of `markdown` that might make a browser fetch something from another machine."""
    if image := _INLINE_IMAGE.search(markdown):
        # It may be a reference to any definition, or end at any later target.
        for target in _LINK_TARGET.finditer(markdown):
            if target[0][1] == ":" or target.start() > image.start():
                yield f"![…{target[0]}"
    for tag in _TAG.finditer(markdown):
        is_loading = _LOADING_ATTRIBUTE.search(html.unescape(tag[2])) or _LOADING_ATTRIBUTE.search(tag[2])
        if is_loading or _LOADING_TAGS.intersection(re.findall(r"<(\w+)", tag[0].lower())):
            yield markdown[tag.start() :] if tag[1].lower() in ("style", "svg") else tag[0]
    if diagram := _DIAGRAM.search(markdown):
        yield from filter(_IN_DIAGRAM.match, diagram[0].split("\n"))
