"""A Markdown cell renders as soon as it is written, and an address that it fetches could carry data away.

Renderers disagree on what is code, maths or HTML, so the bare text is judged, code spans included.
"""

import html
import re
from collections.abc import Iterable, Iterator

from codegem_jupyter.errors import ToolError
from codegem_jupyter.text import one_line

_LOCAL = r"(?:attachment:|data:image/(?:png|jpeg|gif|webp);base64,|(?! *//))[\w./%+= -]+"
_IS_LOCAL = re.compile(rf"""{_LOCAL}(?:"[^"]*")?""").fullmatch
_IMAGE = re.compile(r"!\[(?:[^\]\[\\`<$]*\]\((?P<address>[^()]*)\))?")
_LINK_TARGET = re.compile(r"\][(:]\s*\S*")
_TAG = re.compile(r"<[a-z]", re.IGNORECASE)
_LOADERS = (
    rf"""\b(?:src|poster|background)\s*=(?!\s*(["']){_LOCAL}\1|\s*(?!//)[\w./-]+(?:[ >)`\n]|$))""",
    r"srcset|\burl\(|image-set|@import",
    r"""\bstyle\s*=\s*(?:"[^"]*|'[^']*|\S*)\\""",  # an escape can spell `url`
    r"<(?:base|embed|i?frame|link|meta|object|script|style|svg)\b",
)
_LOADER = re.compile(f"(?:{'|'.join(_LOADERS)})[^>]*", re.IGNORECASE)
_DIAGRAM = re.compile(r"(?:```|~~~)\s*mermaid.*", re.IGNORECASE | re.DOTALL)
_LOADS_IN_DIAGRAM = re.compile(r"\bimg\b|\bimage\b|//|url\(|@import|\\(?!n)", re.IGNORECASE).search


def refuse_remote_resources(existing: Iterable[str], written: Iterable[str]) -> None:
    """Raise if the `written` cells might fetch something that the `existing` ones do not."""
    known = {resource for source in existing for resource in _remote_resources(source)}
    for resource in (resource for source in written for resource in _remote_resources(source)):
        if resource not in known:
            raise ToolError(
                "Nothing was changed: a Markdown cell must not load anything remote "
                f"({one_line(resource, 80)}). Use a plain link, or `![](file.png)` for a local image."
            )


def without_remote_resources(text: str) -> str:
    """A model's Markdown, with its images and tags made plain text if any might fetch something."""
    if not any(_remote_resources(text)):
        return text
    return re.sub(r"(?i)(?<=```|~~~)\s*mermaid", "text", text).replace("![", "! [").replace("<", "&lt;")


def _remote_resources(source: str) -> Iterator[str]:
    addresses = [image["address"] for image in _IMAGE.finditer(source)]
    yield from (address for address in addresses if address and not _IS_LOCAL(address))
    if None in addresses:  # an image in a less plain form may take its address from any link or definition
        yield from (f"![…{target}" for target in _LINK_TARGET.findall(source))
    if tag := _TAG.search(source):
        for spelling in (source[tag.start() :], html.unescape(source[tag.start() :])):
            yield from (loader[0] for loader in _LOADER.finditer(spelling))
    if diagram := _DIAGRAM.search(source):
        yield from filter(_LOADS_IN_DIAGRAM, diagram[0].split("\n"))
