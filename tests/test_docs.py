"""The manual is current, its links lead somewhere, and its examples run."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from codegem_jupyter.commands.parsing import parse_line, parse_words
from codegem_jupyter.commands.table import Front
from codegem_jupyter.settings import FIELDS

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "codegem_jupyter"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == runpy.run_path(str(ROOT / "docs/generate.py"))[
        "page"
    ]()


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@each_page
def test_links_lead_to_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"))
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_development_page_names_real_modules():
    names = re.findall(r"`(\w+/[\w/]*(?:[a-z]\.py|/))`", (ROOT / "docs/development.md").read_text("utf-8"))
    missing = {name for name in names if not any((top / name).exists() for top in (ROOT, PACKAGE))}
    assert missing == {"tools/count_lines.py"}  # the example


@each_page
def test_examples_use_real_commands_flags_and_settings(page):
    cells, shell = "".join(examples(page, "python")), "".join(examples(page, "sh")).replace("\\\n", "")
    for is_cell, line in re.findall(r"(?m)(%?)%codegem\b(.*?)(?:  #.*)?$", cells):
        assert parse_line(f"run {line}" if is_cell else line, Front.NOTEBOOK, "Prompt" if is_cell else "")
    for line in re.findall(r"(?m)^codegem (.*)", shell):
        assert parse_words(shlex.split(line, comments=True), Front.TERMINAL)
    named = re.findall(r"CodeGem\.(\w+) ?=|CODEGEM_(\w+)=", cells + shell)
    assert {"".join(name).lower() for name in named} <= {*FIELDS, "home"}


@pytest.mark.parametrize("page", ["README.md", "docs/notebooks.md", "docs/api.md"])
def test_examples_run(start_kernel, fake_openai, page):
    fake_openai.play(*["A scripted answer."] * 5)
    kernel = start_kernel(**fake_openai.settings)
    assert "A scripted answer." in "".join(kernel.run(cell).text for cell in examples(ROOT / page, "python"))


def test_the_tutorial_shows_what_happens(start_kernel, project):
    page = ROOT / "docs/tutorial.md"
    shutil.copy(page.with_suffix(".json"), project)
    kernel = start_kernel(mode="auto")
    shown = "".join(kernel.run(cell).text for cell in examples(page, "python"))
    _of_the_demo, *results = examples(page, "text")
    assert [result for result in results if result.strip() not in shown] == []
