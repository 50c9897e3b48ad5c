"""Plotly and Vega-Lite specs from a model's code: what the editor may draw, and a text for the model."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.tools.python.display.inert import is_embedded_image, is_plain_latex

PLOTLY, VEGALITE = "application/vnd.plotly.v1+json", "application/vnd.vegalite.v5+json"
MOST_TRACES, MOST_VALUES = 8, 12

# All but maps, which fetch their tiles and outlines.
_TRACES = (
    "bar barpolar box candlestick carpet cone contour contourcarpet funnel funnelarea heatmap histogram "
    "histogram2d histogram2dcontour icicle image indicator isosurface mesh3d ohlc parcats parcoords pie "
    "scatter scatter3d scattercarpet scattergl scatterpolar scatterpolargl scattersmith scatterternary splom "
    "sankey streamtube sunburst surface table treemap violin volume waterfall"
)
_MAP = re.compile(r"(geo|map|mapbox)\d*")
_NOT_A_PLAIN_TAG = re.compile(r"<(?!/?(?:b|i|em|strong|s|u|sub|sup|br|extra) ?/?>)", re.IGNORECASE)
# Expressions are code, and can spell an address that is nowhere in the spec.
_VEGA_UNSAFE = re.compile(r"url|href|cursor|element|signal|calculate|pivot|expr|\w+Expr|update|events|stream")
_VEGA_INPUTS = {"input", "name", "min", "max", "step", "options", "labels"}


class UnsafeError(Exception):
    """Says what the chart has that the page must not be given."""


def safe_plotly(figure: JSONObject) -> JSONObject:
    """Without `config`, which holds addresses."""
    frames = [frame | _plotly_part(frame) for frame in figure.get("frames", ())]
    return dict(_plotly_value("", _plotly_part(figure) | ({"frames": frames} if frames else {})))


def _plotly_part(part: JSONObject) -> JSONObject:
    kinds, traces = _TRACES.split(), part.get("data", [])
    if any(trace.get("type", "scatter") not in kinds for trace in traces):
        raise UnsafeError("a map")
    layout = {key: it for key, it in part.get("layout", {}).items() if not _MAP.fullmatch(key)}
    if template := layout.get("template"):
        defaults = {kind: it for kind, it in template.get("data", {}).items() if kind in kinds}
        layout["template"] = _plotly_part({"layout": template.get("layout", {})}) | {"data": defaults}
    return {"data": traces, "layout": layout}


def _plotly_value(key: str, value: Any) -> Any:
    if not re.fullmatch(r"[\w-]*", key) or key == "__proto__":  # a frame reads `a.b` as a path
        raise UnsafeError("an unusual attribute")
    if isinstance(value, dict):
        if {"args", "args2"} & value.keys() and value.get("method") != "animate":
            raise UnsafeError("a control that rewrites the chart")
        return {name: _plotly_value(name, it) for name, it in value.items()}
    if isinstance(value, list):
        if key == "args" and not _names_frames(value[0] if value else None):
            raise UnsafeError("a control that rewrites the chart")
        return [
            it if isinstance(it, int | float) else _plotly_value(key * (key != "args"), it) for it in value
        ]
    if not isinstance(value, str) or (key in ("operation", "edgeshape") and len(value) <= 2):
        return value
    if key == "source" and not is_embedded_image(value):
        raise UnsafeError("an image from an address")
    if value.count("$") > 1 and not is_plain_latex(value):
        raise UnsafeError("LaTeX that reaches into the page")
    # A template can join strings, so no string may even begin a tag that has attributes.
    return _NOT_A_PLAIN_TAG.sub("&lt;", value) if "<" in value else value


def _names_frames(target: object) -> bool:
    return all(isinstance(it, str | None) for it in (target if isinstance(target, list) else [target]))


def safe_vegalite(spec: JSONObject) -> JSONObject:
    spec = {key: it for key, it in spec.items() if key not in ("$schema", "usermeta")}
    _check_vega("", spec, is_data=False)
    # On a canvas, a colour cannot be a reference to an address.
    options = {"embedOptions": {"renderer": "canvas"}}
    return spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json", "usermeta": options}


def _check_vega(key: str, value: Any, *, is_data: bool) -> None:
    if "image" in (key, value):  # the mark, or the field of a tooltip that is shown as one
        raise UnsafeError("an image from an address")
    if not is_data and (_VEGA_UNSAFE.fullmatch(key) or _is_vega_code(key, value)):
        raise UnsafeError("an address" if key in ("url", "href") else "an expression")
    if isinstance(value, dict):
        is_rows = is_data or key == "datasets"
        for name, it in value.items():
            _check_vega(name, it, is_data=is_rows or (key, name) == ("data", "values"))
    elif isinstance(value, list):
        for it in value:
            _check_vega(key, it, is_data=is_data)


def _is_vega_code(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        if key == "bind":  # whatever else it has becomes an attribute of an <input>
            return not value.keys() <= _VEGA_INPUTS
        rows = value.values() if key == "datasets" else [value.get("values")] if key == "data" else []
        return key in ("on", "clear", "translate", "zoom") or any(isinstance(it, str) for it in rows)
    if not isinstance(value, str):
        return False
    if key in ("on", "clear", "translate", "zoom", "toggle", "param"):
        return not value.isidentifier()
    # Vega-Lite pastes strings such as `format` into its expressions, where these would break out.
    breaks_out = r'["\\]' if key in ("title", "subtitle") else r"""["'\\{}]|url\("""
    return key in ("filter", "test", "and", "or", "not") or bool(re.search(breaks_out, value, re.IGNORECASE))


def plotly_text(figure: JSONObject) -> str:
    layout, traces = figure.get("layout", {}), figure.get("data", [])
    titles = {"title": layout, "x": layout.get("xaxis", {}), "y": layout.get("yaxis", {})}
    lines = [", ".join(f"{name}: {it!r}" for name, part in titles.items() if (it := _title(part)))]
    for trace in traces[:MOST_TRACES]:
        fields = [f"{it} {_values(trace[it])}" for it in ("x", "y", "z", "labels", "values") if it in trace]
        name = f" {trace['name']!r}" if trace.get("name") else ""
        lines.append(f"{trace.get('type', 'scatter')}{name}: {'; '.join(fields)}".removesuffix(": "))
    lines += [f"and {len(traces) - MOST_TRACES} more traces"] * (len(traces) > MOST_TRACES)
    return "\n".join(filter(None, lines))


def _title(part: JSONObject) -> object:
    title = part.get("title")
    return title.get("text") if isinstance(title, dict) else title


def _values(values: Any) -> str:
    if isinstance(values, dict):
        import numpy

        values = numpy.frombuffer(base64.b64decode(values["bdata"]), values["dtype"]).tolist()
    if len(values) <= MOST_VALUES and not any(isinstance(it, list) for it in values):
        return f"[{', '.join(f'{it:.12g}' if isinstance(it, float) else repr(it) for it in values)}]"
    numbers = [it for it in values if isinstance(it, int | float) and it == it]
    return f"{len(values):,} values" + (f" from {min(numbers):.6g} to {max(numbers):.6g}" if numbers else "")


def vegalite_text(spec: JSONObject) -> str:
    title = [f"title: {it!r}"] if (it := _title(spec)) else []
    rows = [f"{len(rows):,} rows of data" for rows in spec.get("datasets", {}).values()]
    return "\n".join([*title, *list(_marks(spec))[:MOST_TRACES], *rows[:MOST_TRACES]])


def _marks(view: JSONObject) -> Iterator[str]:
    if mark := view.get("mark"):
        channels = [
            f"{channel} {it['aggregate']}({it.get('field', '')})"
            if "aggregate" in it
            else f"{channel} {it['field']}{' in bins' * bool(it.get('bin'))}"
            for channel, it in view.get("encoding", {}).items()
            if isinstance(it, dict) and {"field", "aggregate"} & it.keys()
        ]
        yield f"{mark['type'] if isinstance(mark, dict) else mark}: {'; '.join(channels)}"
    parts = [part for key in ("layer", "concat", "hconcat", "vconcat") for part in view.get(key, ())]
    for part in [*parts, view["spec"]] if "spec" in view else parts:
        yield from _marks(part)
