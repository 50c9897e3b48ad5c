"""LaTeX in an answer as MathML, which a browser draws by itself. MathJax would also run `\\href`."""

import functools
import html
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

    from markdown_it import MarkdownIt

LONGEST_FORMULA = 4_000
_TAGS = re.compile(
    r"m(i|n|o|s|text|space|row|frac|sqrt|root|style|padded|phantom|table|tr|td)|m(sub|sup|subsup)|m(under|over|underover)"
)
_ATTRIBUTES = {
    "mathvariant",
    "displaystyle",
    "scriptlevel",
    "stretchy",
    "fence",
    "form",
    "accent",
    "movablelimits",
}
_ATTRIBUTES |= {"linethickness", "minsize", "maxsize", "width", "lspace", "rspace"}
# Brackets and roots stretch only in a font that is made for it, and Chromium looks for just one.
_FONTS = "font-family:STIX Two Math,Cambria Math,Latin Modern Math,DejaVu Math TeX Gyre,Noto Sans Math,math"
_ALIGNMENTS = {it: f' columnalign="{it}" style="text-align:-webkit-{it}"' for it in ("left", "right")}
_MACRO = re.compile(r"\\([gex]?def|\w*new(command|environment))\b")  # a few can expand without end
_BRACKETS = re.compile(r"\\\((.+?)\\\)|\\\[(\s.+?|[^\]]*[\\^=].*?)\\\]", re.DOTALL)


def teach(parser: "MarkdownIt") -> None:
    """Have it typeset `$…$`, `$$…$$`, `\\(…\\)` and `\\[…\\]`, but no prices."""
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    dollarmath_plugin(
        parser,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        allow_blank_lines=False,
        double_inline=True,
    )
    parser.inline.ruler.before("escape", "math_brackets", _read_brackets)
    for name in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(name, _render)


def _read_brackets(state: Any, silent: bool) -> bool:
    """The library's rule misses `\\[` within a paragraph, where models write it."""
    if not (found := _BRACKETS.match(state.src, state.pos, min(state.posMax, state.pos + LONGEST_FORMULA))):
        return False
    if not silent:
        state.push("math_inline" if found[1] else "math_inline_double", "math", 0).content = (
            found[1] or found[2]
        )
    state.pos = found.end()
    return True


def _render(_renderer: Any, tokens: Any, at: int, *_: Any) -> str:
    token, following = tokens[at], "".join(each.content for each in tokens[at + 1 : at + 2])
    if token.markup == "$" and re.match(r"[A-Z_{]", following):  # as in $HOME/$USER
        return html.escape(f"${token.content}$")
    return formula(token.content.strip(), is_display=token.type != "math_inline")


@functools.lru_cache(maxsize=256)  # a streaming answer is rendered again and again
def formula(source: str, *, is_display: bool) -> str:
    """What cannot be typeset is shown as its source."""
    from latex2mathml.converter import convert_to_element

    as_source, display = f"<code>{html.escape(source)}</code>", "block" if is_display else "inline"
    if len(source) > LONGEST_FORMULA or _MACRO.search(source):
        return as_source
    try:
        # The converter knows these environments only under the other name.
        body = _written(
            convert_to_element(re.sub(r"\{(aligned|align)\}", "{align*}", source), display=display)
        )
    except Exception:  # noqa: BLE001 (its errors have no common base)
        return as_source
    # An untrusted notebook keeps only the text of these elements, and then the source says what was meant.
    fallback = f'<annotation encoding="application/x-tex"> [{html.escape(source)}]</annotation>'
    style = _FONTS + ";margin:8px 0" * is_display
    return f'<math display="{display}" style="{style}"><semantics>{body}{fallback}</semantics></math>'


def _written(element: "Element") -> str:
    """Only layout gets through: no address, style or event handler."""
    name = element.tag if _TAGS.fullmatch(element.tag) else "mrow"
    attributes = "".join(
        f' {key}="{html.escape(value)}"' for key, value in element.items() if key in _ATTRIBUTES
    )
    attributes += _ALIGNMENTS.get(element.get("columnalign", ""), "")
    text = html.escape(html.unescape(element.text or ""))  # the converter spells symbols as entities
    return f"<{name}{attributes}>{text}{''.join(map(_written, element))}</{name}>"
