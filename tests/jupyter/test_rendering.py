import random
from html.parser import HTMLParser

import pytest

from codegem_jupyter import diffs, events
from codegem_jupyter.jupyter.output import blocks, markup
from codegem_jupyter.jupyter.output.transcript import Transcript
from codegem_jupyter.messages import Reply, ToolCall, ToolResult, Usage

HOSTILE = [
    "<script>alert(1)</script>",
    '<img src="http://example.org/a" onerror="alert(1)">',
    "![a](http://example.org/a)",
    "![b][ref]\n\n[ref]: http://example.org/b\n",
    "[click](javascript:alert(1))",
    '```mermaid"><img src=x>\nflowchart\n```\n',
    '" onmouseover="alert(1)',
    "</pre></details><iframe>",
    "| a |\n|---|\n| <video src=x> |\n",
    r"$\href{javascript:alert(1)}{x} \text{<img src=x>} \color{url(x)}{y} \style{background:url(x)}{z}$ ",
    "\n",
    "`",
]
MATHML = ("display", "encoding")


class Elements(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


def transcript_of(*happenings):
    transcript = Transcript()
    for event in (events.TurnStarted("Hi", "ollama/gemma4"), *happenings):
        transcript.add(event)
    return transcript


@pytest.mark.parametrize("seed", range(20))
def test_no_text_becomes_markup_that_runs_or_loads(seed):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(HOSTILE, k=4))

    call = ToolCall("1", text(), {rng.choice(["code", "path", text()]): text()})
    table = {"columns": [text()], "index": [text()], "rows": [[text()]], "shape": [9, 9]}
    result = ToolResult("1", call.name, text(), diff=text(), displays=({"table": table}, {"text": text()}))
    transcript = transcript_of(
        events.Notice(text()),
        events.Retrying(text()),
        events.Replied(Reply(text(), thinking=text())),
        events.CallFinished(call, result),
        events.ThinkingDelta(text()),
        events.Progress(text(), 1, 2),
    )
    html = blocks.page([*transcript.settled, *transcript.pending, blocks.Asked(text(), text())])
    for tag, attributes in Elements(html).found:
        assert tag not in ("script", "img", "iframe", "video", "style", "link")
        assert attributes.keys() <= {"class", "style", "href", "value", "max", "start", "title", *MATHML}
        assert "url(" not in attributes.get("style", "")
        assert not attributes.get("href", "").startswith("javascript")


def test_a_retry_drops_the_void_text_and_a_stop_keeps_what_was_said():
    transcript = transcript_of(
        events.TextDelta("Void"),
        events.Retrying("The server is busy", 21),
        events.TextDelta("Half an "),
        events.TextDelta("answer"),
        events.TurnFinished(1.25, Usage(1200, 30, 1000, 4)),
    )
    assert [block.text for block in transcript.settled] == [
        "The server is busy. Trying again in 21 s.",
        "Half an answer",
        "ollama/gemma4 · 1.2 s · 1,200 tokens in (1,000 cached), 34 out",
    ]
    assert not transcript.pending


def test_code_is_highlighted_and_diffs_are_coloured():
    assert f'<span style="{markup.ink(markup.VIOLET)}">def</span>' in markup.markdown(
        "```python\ndef f(): ...\n```"
    )
    html = markup.diff("--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-old\n+new\n")
    assert ">x.py<" in html
    assert html.index("248,81,73") < html.index("-old") < html.index("46,160,67") < html.index("+new")


@pytest.mark.parametrize(
    "text",
    [
        r"So $\frac{a_1}{b_2}$ holds.",
        "So:\n$$\n\\frac{a_1}{b_2}\n$$\nholds.",
        r"From $5 up, \(\frac{a_1}{b_2}\) holds.",
        "So:\n\\[\n\\frac{a_1}{b_2}\n\\]",
        r"$$\begin{aligned} x &= \frac{a_1}{b_2} \\ y &< 2 \end{aligned}$$",
    ],
)
def test_maths_is_typeset(text):
    assert "<mfrac><mrow><msub><mi>a</mi>" in markup.markdown(text)


@pytest.mark.parametrize(
    "text",
    [
        "$900 to $1,050",
        "$5-$6",
        "5$ and 6$",
        "$HOME/$USER",
        "`$x$`",
        r"See \[1\].",
        r"$\frac{a}{b}^$",
        r"$\def\a{\a\a}\a$",
    ],
)
def test_prices_code_and_broken_formulas_stay_text(text):
    assert "<math" not in markup.markdown(text)


def test_a_notebooks_diff_names_its_cells_and_shows_no_ids():
    before = "# %% [one]\n" + "".join(f"x = {number}\n" for number in range(9))
    html = markup.diff(diffs.unified("a.ipynb", before, f"{before}y = 1\n# %% [two]\nz = 2\n"))
    assert [it["data-cell"] for _, it in Elements(html).found if "data-cell" in it] == ["one", "two"]
    assert not any(it in html for it in ("# %%", "@@"))


def test_a_cell_that_an_answer_names_by_its_id_is_named_as_people_see_it():
    shown = markup.markdown("I changed the cell [2bf5a811], not cell [3] or `cell [2bf5a811]`.")
    assert (
        shown
        == f"<p>I changed {markup.cell('2bf5a811')}, not cell [3] or <code>cell [2bf5a811]</code>.</p>\n"
    )
