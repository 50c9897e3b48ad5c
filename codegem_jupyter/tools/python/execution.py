"""What came of one run of a model's code, put together from its output and its report.

The code can write anything into the report, so each entry is checked and masked here, in the kernel.
"""

import base64
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.processes.process import Ending
from codegem_jupyter.tools.python.display import charts, inert
from codegem_jupyter.tools.python.display.report import MAX_TEXT, MOST
from codegem_jupyter.variables.tables import Mask, masked_start, masked_table, table_text
from codegem_jupyter.workspace.images import embedded_image

MAX_SUMMARY = 2_000
READ_ONLY = "Copies of the kernel's connections are read-only. Change the database with the `run` tool."
_REFUSED_WRITE = re.compile(r"attempt to write a readonly database|attached in read-only mode")
_PLACE = re.compile(r"\[\w+ [0-9a-f]{16}\]")


@dataclass
class Execution:
    """All text is masked."""

    ending: Ending
    output: str
    images: list[str] = field(default_factory=list)  # PNG, in base64
    displays: list[JSONObject] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # what was not copied, and why
    cures: list[str] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)  # the libraries that it used
    _counts: Counter[str] = field(default_factory=Counter, init=False)

    def __post_init__(self) -> None:
        self.cures += [READ_ONLY] * bool(_REFUSED_WRITE.search(self.output))

    def take_in(self, entry: JSONObject, mask: Mask) -> None:
        text = "[It could not be shown.]"
        with suppress(AttributeError, LookupError, RecursionError, TypeError, ValueError):
            self._counts[kind := entry["kind"]] += 1
            if self._counts[kind] <= MOST.get(kind, 1):
                text = self._take(entry, mask)
        if isinstance(place := entry.get("place"), str) and _PLACE.fullmatch(place):
            self.output = self.output.replace(place, text, 1)

    def _take(self, entry: JSONObject, mask: Mask) -> str:
        """Returns what the model reads in the entry's place."""
        value = entry["value"]
        match entry["kind"]:
            case "table":
                table = masked_table({key: value[key] for key in ("columns", "index", "rows")}, mask)
                text = table_text(table := table | {"shape": [int(it) for it in value["shape"][:2]]})
                self.displays.append({"table": table})
                return text
            case "rich":
                return self._take_rich(entry, mask)
            case "text":
                self.displays.append({"text": masked_start(value, MAX_TEXT, mask)})
            case "image":
                self._take_image(value)
            case "cures":
                self.cures += map(mask, value)
            case "modules":
                self.modules = [name for name in value if name.isidentifier()]
        return ""

    def _take_image(self, data: str) -> bool:
        image = embedded_image(base64.b64decode(data))
        if is_taken := image is not None and image.media_type == "image/png":
            self.images.append(image.data)
        return is_taken

    def _take_rich(self, entry: JSONObject, mask: Mask) -> str:
        form, value = entry["form"], _masked(entry["value"], mask)
        if form in ("plotly", "vegalite"):
            return self._take_chart(form, value, entry.get("png"), mask)
        text, shown, remark = value, {"markdown": value}, ""
        if form == "html":
            # Parsing turns entities into characters, and tags may stand inside a secret.
            page = inert.clean_html(value)
            text = inert.html_text(page)
            shown = {"html": page} if mask(text) == text and mask(page) == page else {}
            if re.search(r"(?i)<(script|iframe|object|embed|video|audio|svg)|src=(?![\"']?data:)", value):
                remark = "\n[Scripts and whatever loads from an address were left out.]"
        elif form == "latex":
            shown = (
                {"bundle": {"text/latex": inert.clean_latex(value)}} if inert.is_plain_latex(value) else {}
            )
        self.displays.append(shown | {"text": masked_start(text, MAX_TEXT, mask) + remark})
        return masked_start(entry.get("repr") or text, MAX_TEXT, mask) + remark

    def _take_chart(self, form: str, spec: JSONObject, png: str | None, mask: Mask) -> str:
        name, media_type, make_safe, summarise = {
            "plotly": ("Plotly", charts.PLOTLY, charts.safe_plotly, charts.plotly_text),
            "vegalite": ("Altair", charts.VEGALITE, charts.safe_vegalite, charts.vegalite_text),
        }[form]
        summary = masked_start(summarise(spec), MAX_SUMMARY, mask)
        has_picture = bool(png) and self._take_image(png or "")
        try:
            display: JSONObject = {"bundle": {media_type: make_safe(spec)}, "chart": name}
        except charts.UnsafeError as error:
            if not has_picture:
                refusal = (
                    f"[{name} chart not shown: it has {error}, which only a cell of the user's may show.]"
                )
                self.displays.append({"text": refusal})
                return f"{refusal} Use the `run` tool for it.\n{summary}"
        else:
            picture = {"picture": len(self.images) - 1} if has_picture else {}
            self.displays.append(display | picture | {"text": summary})
        return f"[{name} chart is shown to the user]\n{summary}"


def _masked(value: Any, mask: Mask) -> Any:
    """Masking has a cost for each call, so a chart's many strings are first looked at together."""
    if isinstance(value, str):
        return mask(value)
    strings: set[str] = set()
    value = _with_strings(value, lambda text: strings.add(text) or text)  # type: ignore[func-returns-value]
    joined = "\n".join(sorted(strings))
    return (
        value
        if mask(joined) == joined
        else _with_strings(value, {it: mask(it) for it in strings}.__getitem__)
    )


def _with_strings(value: Any, change: Mask) -> Any:
    if isinstance(value, dict):
        return {
            change(key): it if key == "bdata" and _is_base64(it) else _with_strings(it, change)
            for key, it in value.items()
        }
    if isinstance(value, list):
        return [_with_strings(it, change) for it in value]
    if isinstance(value, float) and value - value != 0:  # a message to the editor can hold no NaN
        return None
    return change(value) if isinstance(value, str) else value


def _is_base64(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z0-9+/=]*", value))
