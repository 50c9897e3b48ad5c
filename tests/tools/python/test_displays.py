"""What the kernel makes of a report, which the model's code may have written by itself."""

import json

import pytest

from codegem_jupyter.agent.captions import gist
from codegem_jupyter.jupyter.output.blocks import Drawing
from codegem_jupyter.messages import ToolResult
from codegem_jupyter.tools.python.execution import Execution

PLACE, SECRET = "[rich 0123456789abcdef]", "dummy-7431-abcdef"
BARS = {"mark": "bar", "data": {"values": [{"a": 1}]}, "encoding": {"x": {"field": "a"}}}


def taken(form, value, **entry):
    run = Execution(None, PLACE)
    entry = {"kind": "rich", "form": form, "value": value, "place": PLACE} | entry
    run.take_in(entry, lambda text: text.replace(SECRET, "[masked]"))
    return run


@pytest.mark.parametrize(
    "page",
    [
        "<script>fetch('/pixel')</script><img src=/pixel onerror=fetch('/pixel') srcset=/pixel>",
        "<style>@import '/pixel'</style><link rel=stylesheet href=/pixel><iframe src=/pixel></iframe>",
        r"<p style='background:url(/pixel)'><p style='background:u\72l(/pixel)'>",
        "<p style='background:linear-gradient(red,red),image-set(\"/pixel\" 1x)'><table background=/pixel>",
        "<svg><image href=/pixel /></svg><video poster=/pixel></video><a href='javascript:pixel()'>a</a>",
        "<img src='data:image/svg+xml,pixel'><b data-commandlinker-command=pixel class=pixel>a</b>",
    ],
)
def test_html_loads_and_runs_nothing(page):
    assert "pixel" not in taken("html", page).displays[0]["html"]


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("plotly", {"data": [{"type": "scattermap"}]}),
        ("plotly", {"data": [{"type": "image", "source": "/pixel"}]}),
        ("plotly", {"layout": {"template": {"layout": {"images": [{"source": "/pixel"}]}}}}),
        ("plotly", {"frames": [{"layout": {"images[0].source": "/pixel"}}]}),
        ("plotly", {"frames": [{"data": [{"type": "choropleth"}]}]}),
        ("plotly", {"layout": {"sliders": [{"steps": [{"args": ["type", "scattergeo"]}]}]}}),
        ("plotly", {"layout": {"sliders": [{"steps": [{"method": "animate", "args": [{"data": []}]}]}]}}),
        ("vegalite", BARS | {"data": {"url": "/pixel"}}),
        ("vegalite", BARS | {"mark": "image"}),
        ("vegalite", BARS | {"mark": {"type": "bar", "cursor": "url(/pixel)"}}),
        ("vegalite", BARS | {"transform": [{"calculate": "'/pi' + 'xel'", "as": "b"}]}),
        ("vegalite", BARS | {"data": {"values": [{"a": {"image": "/pixel"}}]}}),
        ("vegalite", BARS | {"params": [{"name": "p", "bind": {"input": "text", "onfocus": "go()"}}]}),
        ("vegalite", BARS | {"encoding": {"tooltip": {"field": "a", "format": '"), x: ("'}}}),
        ("latex", r"$\href{/pixel}{a}$"),
        ("latex", r"$\color{red;background:u\72l(/pixel)}{a}$"),
    ],
)
def test_what_could_fetch_is_not_given_to_the_editor(form, value):
    assert list(taken(form, value).displays[0]) == ["text"]


def test_a_chart_loses_its_options_and_its_tags_with_attributes():
    trace = {"hovertemplate": "<b>%{x}</b><span %{text}>", "y": [float("nan"), 2]}
    run = taken("plotly", {"data": [trace], "config": {"topojsonURL": "/pixel"}})
    (spec,) = run.displays[0]["bundle"].values()
    assert spec == {"data": [{"hovertemplate": "<b>%{x}</b>&lt;span %{text}>", "y": [None, 2]}], "layout": {}}
    assert "keep the code as a cell" in Drawing(run.displays[0]).html
    assert gist(ToolResult("", "python", "", displays=tuple(run.displays))) == "1 chart"
    assert "pixel" not in json.dumps(taken("vegalite", BARS | {"usermeta": {"patch": "/pixel"}}).displays)


def test_ordinary_plotly_charts_pass():
    import plotly.express as px

    frame = {"a": [1, 2], "b": [3, 4], "unit price": ["<5", "$5 to $9"]}
    for figure in (
        px.scatter(frame, "a", "b", animation_frame="unit price"),
        px.histogram(frame, "a", facet_col="unit price", marginal="box"),
        px.sunburst(frame, path=["unit price"], values="a"),
        px.imshow([[1.5, 2], [3, 4]]),
    ):
        assert "is shown" in taken("plotly", json.loads(figure.to_json())).output


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("html", SECRET.replace("-", "&#45;")),
        ("html", SECRET.replace("-", "<b></b>-")),
        ("markdown", SECRET),
        ("latex", SECRET),
        ("plotly", {"data": [{"x": [SECRET]}]}),
        ("vegalite", BARS | {"datasets": {"rows": [{SECRET: 1}]}, "title": SECRET}),
    ],
)
def test_secrets_are_masked(form, value):
    run = taken(form, value)
    assert "[masked]" in run.output
    assert "7431" not in json.dumps([run.output, run.displays])


@pytest.mark.parametrize("kind", ["rich", "table", "image", "text", "modules"])
@pytest.mark.parametrize("value", [None, [1], {"data": 1, 2: 3}])
def test_a_malformed_entry_is_dropped(kind, value):
    run = taken("plotly", value, kind=kind)
    assert (run.displays, run.images, run.modules) == ([], [], [])
