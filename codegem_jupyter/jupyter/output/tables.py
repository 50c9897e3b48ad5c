"""A command's table as HTML. Search hits and the doctor's findings are too long for a grid."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from codegem_jupyter.commands.results import Table
from codegem_jupyter.jupyter.output import markup
from codegem_jupyter.jupyter.output.blocks import CARD, QUIET
from codegem_jupyter.jupyter.output.markup import escape, tag
from codegem_jupyter.models.setup.doctor import Finding
from codegem_jupyter.retrieval.results import Hit

if TYPE_CHECKING:
    import pandas as pd

EXCERPT_LINES = 6
_STATES = {"problem": ("✗", markup.RED), "ok": ("✓", markup.GREEN), "not in use": ("–", markup.GREY)}


def html_of(table: Table, root: Path, notebook: Path) -> str:
    """Links start from the folder of `notebook`."""
    if table.kind is Hit:
        return "".join(_hit(Hit(*row), root, notebook) for row in table.rows)
    if table.kind is Finding:
        return "".join(_finding(Finding(*row)) for row in table.rows)
    rows = [["" if value is None else value for value in row] for row in table.rows]
    return markup.table({"columns": table.columns, "rows": rows}) if rows else ""


def frame_of(table: Table, root: Path, notebook: Path) -> "pd.DataFrame":
    """A plain DataFrame. Until it is changed, it is drawn as in the panel."""
    frame = table.frame()
    if table.kind in (Hit, Finding):
        page = tag("div", html_of(table, root, notebook), classes="tex2jax_ignore mathjax_ignore")
        usual: Any = frame._repr_html_
        vars(frame)["_repr_html_"] = lambda: page if frame.equals(table.frame()) else usual()
    return frame


def _hit(hit: Hit, root: Path, notebook: Path) -> str:
    place = f"cell-id={hit.cell}" if hit.cell else f"line={hit.start_line - 1}"  # JupyterLab counts from 0
    address = f"{quote(Path(os.path.relpath(root / hit.path, notebook.parent)).as_posix())}#{place}"
    name = escape(hit.path if hit.cell else hit.reference)
    link = f'<a class="cg-file" href="{escape(address)}" style="overflow-wrap:anywhere">{name}</a>'
    lines = hit.excerpt.strip("\n").splitlines()
    excerpt = "\n".join(lines[:EXCERPT_LINES] + ["…"] * (len(lines) > EXCERPT_LINES))
    language = "python" if hit.path.endswith((".py", ".pyi", ".ipynb")) else ""
    heading = tag("div", f"{link} {tag('span', escape(hit.symbol), QUIET)}")
    return tag("div", heading + markup.code(excerpt, language, is_offered=False), classes="cg-hit")


def _finding(finding: Finding) -> str:
    mark, colour = _STATES[finding.state]
    state = tag("span", f"{mark} {finding.state}", markup.ink(colour))
    detail = tag("div", markup.markdown_line(finding.detail), "" if finding.state == "problem" else QUIET)
    return tag("div", f"{tag('b', escape(finding.check))} {state}{detail}", f"{CARD} {colour}", "cg-finding")
