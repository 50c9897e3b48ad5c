"""What the child tells the kernel beside its output: what the code showed.

Each entry is written at once, so a timeout or a crash loses none.
"""

import base64
import builtins
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from codegem_jupyter.tools.python.display import rich
from codegem_jupyter.tools.python.imports import when_imported
from codegem_jupyter.variables.figures import as_png
from codegem_jupyter.variables.kinds import is_a, is_installed, library_of
from codegem_jupyter.variables.tables import LONGEST_SECRET, is_table, tabulate

MOST = {"table": 10, "image": 8, "text": 20, "rich": 20}
WHOLE_TABLE, LONG_TABLE = 60, 20  # rows: the most to show in full, and how many of a longer one
MAX_TEXT = 16_000
LARGEST_CHART, LARGEST_PAGE = 5_000_000, 500_000  # characters; they are saved in the notebook


class Report:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
        self._counts: Counter[str] = Counter()
        self._shown_figures: list[object] = []

    def add(self, kind: str, value: object, **details: str) -> bool:
        """False if there are too many of this kind already."""
        self._counts[kind] += 1
        if self._counts[kind] > MOST.get(kind, 1):
            return False
        entry = json.dumps({"kind": kind, "value": value, **details}, ensure_ascii=False)
        os.write(self._file, f"{entry}\n".encode(errors="replace"))
        return True

    def add_cures(self, cures: Iterable[str]) -> None:
        with suppress(Exception):  # they look at the user's objects, and must never hide the real outcome
            self.add("cures", list(cures))

    def display(self, *values: Any, **_options: object) -> None:
        for value in values:
            if is_table(value):
                self._show_table(value)
            elif is_a(value, "matplotlib.figure.Figure"):
                self._show_figure(value)
            elif is_a(value, "PIL.Image.Image"):
                self._show_png(value)
            elif form := rich.rich_form(value):
                self._show_rich(value, *form)
            elif isinstance(png := rich.offered(value, "png"), bytes | str):
                self._show_png(png if isinstance(png, bytes) else base64.b64decode(png))
            elif not _is_part_of_a_figure(value):
                text = repr(value)
                self.add("text", text[: MAX_TEXT + LONGEST_SECRET + 1])
                print(text)

    def _show_table(self, value: Any) -> None:
        # The kernel writes the table in its place, as cells can be shortened only after they are masked.
        place = f"[table {os.urandom(8).hex()}]"
        table = tabulate(value, WHOLE_TABLE if len(value) <= WHOLE_TABLE else LONG_TABLE)
        print(place if self.add("table", table, place=place) else repr(value))

    def _show_rich(self, value: Any, form: str, content: object) -> None:
        is_chart = isinstance(content, dict)
        if (size := len(json.dumps(content))) > (LARGEST_CHART if is_chart else LARGEST_PAGE):
            print(f"[Not shown: it is {size / 10**6:.1f} MB. Aggregate or sample the data first]")
            return
        details = {} if is_chart else {"repr": rich.own_repr(value)[: MAX_TEXT + LONGEST_SECRET + 1]}
        if (
            form == "vegalite"
            and self._counts["image"] < MOST["image"]
            and (png := rich.vegalite_png(content))
        ):
            self._counts["image"] += 1
            details["png"] = base64.b64encode(png).decode()
        place = f"[{form} {os.urandom(8).hex()}]"
        is_shown = self.add("rich", content, form=form, place=place, **details)
        print(
            place
            if is_shown
            else details.get("repr") or f"[Not shown: one call shows {MOST['rich']} at most]"
        )

    def _show_figure(self, figure: Any) -> None:
        self._shown_figures.append(figure)
        self._show_png(figure)

    def _show_png(self, picture: Any) -> None:
        if self._counts["image"] >= MOST["image"]:
            print(f"[Figure not shown: one call shows {MOST['image']} at most]")
            return
        png = picture if isinstance(picture, bytes) else as_png(picture)
        self.add("image", base64.b64encode(png).decode())
        print(f"[Figure {self._counts['image']} is shown to the user]")

    def show_open_figures(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if figure not in self._shown_figures and (figure.axes or figure.images):
                    self._show_figure(figure)
            pyplot.close("all")

    def take_over_showing(self) -> None:
        """Be what `display` and `show` do, wherever the code gets them from."""
        vars(builtins)["display"] = self.display
        when_imported(
            "IPython.core.display_functions", lambda ipython: vars(ipython).update(display=self.display)
        )
        when_imported("matplotlib.pyplot", self._take_over_pyplot)
        when_imported("plotly.io._renderers", self._take_over_plotly)
        when_imported("altair", self._take_over_altair)

    def _take_over_plotly(self, renderers: Any) -> None:
        def show(figure: Any, *_: object, **__: object) -> None:
            self.display(
                import_module("plotly.graph_objects").Figure(figure) if isinstance(figure, dict) else figure
            )

        renderers.show = show

    def _take_over_altair(self, altair: Any) -> None:
        altair.TopLevelMixin.show = altair.TopLevelMixin.display = lambda chart, *_, **__: self.display(chart)

    def _take_over_pyplot(self, pyplot: Any) -> None:
        pyplot.show = lambda *_, **__: self.show_open_figures()
        pyplot.Figure.show = lambda figure, *_, **__: self._show_figure(figure)


def is_the_users(filename: str) -> bool:
    """Whether a file is neither a library's nor the runner's own."""
    path = Path(filename)
    is_compiled = path.suffix in {".pyx", ".pxi"} or filename.startswith("<frozen")
    is_ours = path.is_relative_to(Path(__file__).parents[3])
    return not (is_compiled or is_ours or is_installed(path))


def _is_part_of_a_figure(value: Any) -> bool:
    """What plotting calls return, such as `[<Line2D at 0x7f…>]`, says nothing."""
    first = value[0] if type(value) is list and value else value
    return is_a(first, "matplotlib.artist.Artist") or library_of(type(first)) == "seaborn"
