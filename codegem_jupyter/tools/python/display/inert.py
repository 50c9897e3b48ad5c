"""HTML and LaTeX from a model's code, made unable to run a script or fetch an address in the user's page."""

import html
import re

_STYLES = (
    "color background background-color border border-top border-right border-bottom border-left border-color "
    "border-collapse border-radius font-family font-size font-style font-weight text-align text-decoration "
    "vertical-align white-space padding padding-top padding-right padding-bottom padding-left width max-width"
)
_CSS_FUNCTIONS = {"rgb", "rgba", "hsl", "hsla", "linear-gradient"}
_EMBEDDED_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\s]*")
# These reach the page's links, styles and loader, or could spell a command that does.
_TEX_COMMANDS = re.compile(
    r"href|require|style|class|cssId|data|unicode|bbox|mmlToken|[gex]?def|let|csname|includegraphics|html\w*"
    r"|\w*new(command|environment|tagform)|providecommand|Declare\w+|Newextarrow|definecolor|setOptions|\d"
)


def is_embedded_image(address: object) -> bool:
    return isinstance(address, str) and bool(_EMBEDDED_IMAGE.fullmatch(address))


def clean_html(page: str) -> str:
    import nh3

    return nh3.clean(
        page,
        tags=nh3.ALLOWED_TAGS - {"map", "area"} | {"tfoot"},
        clean_content_tags={"script", "style", "title"},
        attributes={
            "*": {"style", "title"},
            "a": {"href"},
            "img": {"src", "alt", "width", "height"},
            **{cell: {"colspan", "rowspan"} for cell in ("td", "th")},
        },
        attribute_filter=_attribute,
        url_schemes={"http", "https", "data"},
        filter_style_properties=set(_STYLES.split()),
    )


def _attribute(_tag: str, name: str, value: str) -> str | None:
    match name:
        case "src":
            return value if is_embedded_image(value) else None
        case "href":
            return value if value.startswith(("http://", "https://")) else None
        case "style":
            return ";".join(filter(_is_plain_css, value.split(";")))
    return value


def _is_plain_css(declaration: str) -> bool:
    functions = {name.lower() for name in re.findall(r"(?<![\w-])([\w-]*)\(", declaration)}
    return "\\" not in declaration and functions <= _CSS_FUNCTIONS


def html_text(clean: str) -> str:
    """What a reader sees in the result of `clean_html`."""
    text = re.sub(r"</t[dh]>\s*(?=<t[dh])", " | ", re.sub(r"\s+", " ", clean))
    text = re.sub(r"</(tr|p|div|li|h\d|caption|pre|dt|dd|summary)>|<br>", "\n", text)
    text = html.unescape(re.sub(r"""<(?:"[^"]*"|[^">])*>""", "", text))
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))


def is_plain_latex(source: str) -> bool:
    commands = re.findall(r"\\([a-zA-Z]+|.)", source)
    names_an_address = re.search(r"url|image-set|src\(", re.sub(r"[\\\s{}]", "", source), re.IGNORECASE)
    return not (names_an_address or any(map(_TEX_COMMANDS.fullmatch, commands)))


def clean_latex(source: str) -> str:
    """Some editors pass LaTeX through Markdown, where these would begin a tag or an image."""
    return re.sub(r"<(?=\S)|!(?=\[)", r"\g<0> ", source)
