"""Text as HTML that runs nothing and loads nothing.

Styles are inline, because an untrusted notebook loses style sheets and theme variables. So each colour is a
mid tone or translucent, to read on light and dark pages alike.
"""

import functools
import html
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound

from codegem_jupyter.jupyter.output import maths
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.text import visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

GREY, RED, GREEN, BLUE, AMBER, VIOLET = "#7d8590", "#e0524d", "#2f9149", "#2f81d7", "#bf7317", "#9a67dc"
MONO = "font-family:ui-monospace,Menlo,Consolas,monospace"
BOX = (
    f"{MONO};font-size:0.92em;line-height:1.45;margin:4px 0 8px;padding:6px 10px;border-radius:6px;"
    "background-color:rgba(127,127,127,0.1);white-space:pre-wrap"
)
SCROLLS = "max-height:24em;overflow:auto"
LONGEST_HIGHLIGHTED = 30_000

_COLOURS = {Token.Comment: GREY, Token.Number: AMBER, Token.Generic.Deleted: RED}
_COLOURS |= dict.fromkeys((Token.Keyword, Token.Operator.Word), VIOLET)
_COLOURS |= dict.fromkeys((Token.String, Token.Generic.Inserted), GREEN)
_COLOURS |= {getattr(Token.Name, it): BLUE for it in ("Builtin", "Function", "Class", "Decorator", "Tag")}
_DIFF_STYLES = {"+": "background-color:rgba(46,160,67,0.2)", "-": "background-color:rgba(248,81,73,0.2)"}
_CELL_BY_ID = re.compile(r"\b(?:[Tt]he )?[Cc]ell \[([\da-f]{8}(?:-[\da-f-]{27})?)\]")
_CELL_HEADER = re.compile(r"(@@ .* @@ |[ +-])# %% (?:\[\w+\] )?\[([\w-]+)\]")


def ink(colour: str) -> str:
    """Mixed with the page's own text colour, it gains contrast in any theme. A sanitiser keeps the first."""
    return f"color:{colour};color:color-mix(in srgb,{colour} 68%,currentColor)"


def escape(text: str) -> str:
    return html.escape(visible(text))


def tag(name: str, inner_html: str, style: str = "", classes: str = "") -> str:
    attributes = (f' class="{classes}"' if classes else "") + (f' style="{style}"' if style else "")
    return f"<{name}{attributes}>{inner_html}</{name}>"


def markdown(text: str) -> str:
    return str(_parser().render(visible(text)))


def markdown_line(text: str) -> str:
    """One of CodeGem's own sentences, in which only backticks are markup."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text))


@functools.lru_cache(maxsize=64)  # a streaming answer is rendered again and again
def code(source: str, language: str = "", *, scrolls: bool = True, is_offered: bool = True) -> str:
    """The panel puts buttons on code that `is_offered`."""
    style = f"{BOX};{SCROLLS}" if scrolls else BOX
    classes = f"cg-code language-{escape(language)}" if language and is_offered else "cg-text"
    return tag("pre", _highlighted(source.strip("\n"), language), style, classes)


def cell(cell_id: str, notebook: str = "") -> str:
    """No editor shows ids. The panel puts the cell's number here, and makes it a link."""
    place = f'data-cell="{escape(cell_id)}" data-notebook="{escape(notebook)}"'
    return f'<span class="cg-cell" {place}>a cell</span>'


def diff(text: str) -> str:
    lines = text.splitlines()
    rows, name = [], ""
    for at, line in enumerate(lines):
        if line.startswith("--- ") and "".join(lines[at + 1 : at + 2]).startswith("+++ "):
            name = _file_name(line, lines[at + 1])
            rows.append(tag("div", escape(name), "font-weight:bold"))
        elif name.endswith(".ipynb") and (header := _CELL_HEADER.fullmatch(line)):
            change = {"+": ", added", "-": ", removed"}.get(header[1], "")
            rows.append(tag("div", cell(header[2], name) + change, ink(GREY), "cg-cell-header"))
        elif line.startswith("@@"):
            # Lines of a notebook's text are nothing that an editor shows.
            rows += [tag("div", escape(line), ink(GREY))] * (not name.endswith(".ipynb"))
        elif not (line.startswith("+++ ") and lines[at - 1].startswith("--- ")):
            rows.append(tag("div", escape(line) or " ", _DIFF_STYLES.get(line[:1], "")))
    return tag("div", "".join(rows), f"{BOX};{SCROLLS}", "cg-diff")


def exhibit(display: JSONObject) -> str:
    """One of a result's `displays`. Its `html` was sanitised where it entered the kernel."""
    if "table" in display:
        return table(display["table"])
    if "html" in display or "markdown" in display:
        inner = display["html"] if "html" in display else markdown(display["markdown"])
        return tag(
            "div", inner, "margin:4px 0;overflow:auto", "cg-table" if "html" in display else "cg-answer"
        )
    return code(display["text"])


def table(data: JSONObject) -> str:
    """`data` has `columns` and `rows`; a part of a frame also has its `index` and whole `shape`."""
    labels = [[label] for label in data.get("index") or ()]
    head = _row([""] * bool(labels) + list(data["columns"]), [])
    body = "".join(_row(labels[at] if labels else [], row) for at, row in enumerate(data["rows"]))
    grid = tag("table", tag("thead", head) + tag("tbody", body), "margin:4px 0", "dataframe")
    rows, columns = data.get("shape") or (0, 0)
    is_cut = rows > len(data["rows"]) or columns > len(data["columns"])
    size = is_cut * tag("div", f"{rows:,} rows × {columns:,} columns", f"{ink(GREY)};font-size:0.9em")
    return tag("div", grid + size, "overflow:auto", "cg-table")


def _row(headings: Sequence[object], values: Sequence[object]) -> str:
    cells = [("th", each) for each in headings] + [("td", each) for each in values]
    return tag("tr", "".join(tag(name, escape(str(value))) for name, value in cells))


def _file_name(before: str, after: str) -> str:
    return before[4:].removeprefix("a/") if after.endswith("/dev/null") else after[4:].removeprefix("b/")


def _highlighted(source: str, language: str) -> str:
    if not language or len(source) > LONGEST_HIGHLIGHTED:
        return escape(source)
    try:
        lexer = get_lexer_by_name(language, ensurenl=False, stripnl=False)
    except ClassNotFound:
        return escape(source)
    pieces = []
    for kind, value in lexer.get_tokens(visible(source)):
        colour = _colour(kind)
        pieces.append(tag("span", html.escape(value), ink(colour)) if colour else html.escape(value))
    return "".join(pieces)


@functools.cache
def _colour(kind: Any) -> str | None:
    return next((colour for family, colour in _COLOURS.items() if kind in family), None)


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    def fence(_renderer: Any, tokens: Any, at: int, *_: Any) -> str:
        return code(tokens[at].content, (tokens[at].info.split() or ["text"])[0], scrolls=False)

    def prose(_renderer: Any, tokens: Any, at: int, *_: Any) -> str:
        return _CELL_BY_ID.sub(lambda found: cell(found[1]), html.escape(tokens[at].content, quote=False))

    # An image would be fetched without a click, and its address could carry data away.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
    maths.teach(parser)
    parser.add_render_rule("text", prose)
    parser.add_render_rule("fence", fence)
    parser.add_render_rule("code_block", fence)
    return parser
