"""Playwright's accessibility tree, in as few characters as will do.

Only what can be acted on keeps its reference, boxes that merely hold others vanish, and a paragraph
or a table's row is one line.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

Node = str | dict[str, Any]

CHALLENGE = "[a CAPTCHA, which only the user may solve]"

_CONTROLS = {"button", "checkbox", "combobox", "link", "listbox", "radio", "searchbox", "slider", "switch"}
_CONTROLS |= {"menuitem", "menuitemcheckbox", "menuitemradio", "option", "spinbutton", "tab", "textbox"}
_CONTROLS |= {"treeitem"}
_UNSEEN = {"generic", "text", "paragraph", "rowgroup", "list", "cell", "gridcell", "columnheader"}
_UNSEEN |= {"rowheader", "strong", "emphasis", "code", "time"}
_ONE_LINE = {"paragraph", "heading", "link", "button", "listitem", "row"}
_STATES = ("checked", "disabled", "expanded", "invalid", "pressed", "required", "selected")
_CHALLENGE_FRAME = re.compile(
    r"/recaptcha/|hcaptcha\.com/|challenges\.cloudflare\.com/|arkoselabs|captcha-delivery"
)
_LONGEST_LINE = 600


def outline(nodes: Sequence[Node]) -> str:
    return "\n".join(line for node in nodes for line in _lines(node))


def _lines(node: Node) -> Iterator[str]:
    if isinstance(node, str):
        yield node
        return
    if _CHALLENGE_FRAME.search(node.get("baseURI", "")):
        yield CHALLENGE
        return
    label = _label(node)
    parts = [list(_lines(child)) for child in node.get("children") or [node.get("text", "")]]
    inside = [line for part in parts for line in part if line]
    if node["role"] in _ONE_LINE and sum(map(len, inside)) < _LONGEST_LINE and inside:
        cells = (" ".join(part) for part in parts)  # an empty cell keeps its column
        inside = [" | ".join(cells) if node["role"] == "row" else " ".join(inside)]
    if not label:
        yield from filter(None, [node.get("name"), *inside])
    elif len(inside) == 1:
        yield f"{label}: {inside[0]}"
    else:
        yield label
        yield from (f" {line}" for line in inside)


def _label(node: dict[str, Any]) -> str:
    is_control = "ref" in node and (node["role"] in _CONTROLS or node.get("cursor") == "pointer")
    if node["role"] in _UNSEEN and not is_control:
        return ""
    words = [node["role"]]
    if name := node.get("name") or node.get("placeholder"):
        words.append(f'"{name}"')
    if is_control:
        words.append(f"[{node['ref']}]")
    words += [
        state if node[state] is True else f"{state}={node[state]}" for state in _STATES if node.get(state)
    ]
    if node.get("url", "").startswith("data:"):
        return " ".join(words)
    return " ".join([*words, f"({node['url']})"] if node.get("url") else words)
