"""In the child: what a value offers beyond its `repr`. The kernel decides what of it is shown."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from codegem_jupyter.variables.kinds import is_a, library_of
from codegem_jupyter.variables.tables import MAX_COLUMNS

MOST_ROWS = 60
_NEEDS_A_PAGE = re.compile(r"<(script|iframe|style|svg)\b", re.IGNORECASE)


def rich_form(value: Any) -> tuple[str, object] | None:
    """The kind and the content."""
    if is_a(value, "plotly.basedatatypes.BaseFigure"):
        return "plotly", json.loads(value.to_json())
    if is_a(value, "altair.TopLevelMixin"):
        import altair

        with altair.data_transformers.enable("default", max_rows=None):  # others write files
            return "vegalite", value.to_dict()
    if is_a(value, "pandas.io.formats.style.Styler"):
        return "html", _with_styles_inline(value.to_html(max_rows=MOST_ROWS, max_columns=MAX_COLUMNS))
    for kind in ("latex", "markdown", "html"):
        if isinstance(text := offered(value, kind), str):
            if kind != "html":
                return kind, text
            # An estimator's diagram, say, is a jumble without its style sheet, and its `repr` is better.
            if library_of(type(value)) == "IPython" or not _NEEDS_A_PAGE.search(text):
                return kind, _with_styles_inline(text)
    return None


def offered(value: Any, kind: str) -> object:
    """By IPython's display protocol."""
    with suppress(Exception):  # the `repr` is still there
        if hasattr(type(value), f"_repr_{kind}_"):
            found = getattr(value, f"_repr_{kind}_")()
            return found[0] if isinstance(found, tuple) else found
    return None


def own_repr(value: object) -> str:
    """Empty where it would only name the class."""
    is_bare = type(value).__repr__ is object.__repr__ or library_of(type(value)) == "IPython"
    return "" if is_bare else repr(value)


def vegalite_png(spec: Any) -> bytes | None:
    with suppress(Exception):  # the package is optional, and a chart may need the network
        import vl_convert

        return bytes(vl_convert.vegalite_to_png(spec, allowed_base_urls=[]))
    return None


def _with_styles_inline(page: str) -> str:
    """A style sheet is dropped, as it could restyle the whole editor. A Styler colours its cells by id."""
    styles: dict[str, str] = defaultdict(str)
    for sheet in re.findall(r"<style[^>]*>(.*?)</style>", page, re.DOTALL):
        for rule in sheet.split("}"):
            selectors, _, declarations = rule.partition("{")
            for selector in selectors.split(","):
                styles[selector.strip()] += " ".join(declarations.replace('"', "'").split())
    return re.sub(
        r' id="([\w-]+)"', lambda it: f' style="{style}"' if (style := styles[f"#{it[1]}"]) else "", page
    )
