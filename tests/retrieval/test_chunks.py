import random
from itertools import pairwise
from pathlib import Path

import pytest

import codegem_jupyter
from codegem_jupyter.retrieval.chunks import MAX_CHARS, OVERLAP_CHARS, Chunk, python_chunks, window_chunks
from codegem_jupyter.retrieval.words import query_identifiers, query_terms, words

MODULE = '''\
"""Prices."""
import math

RATE = 0.2

# Rounds up.
@cached
def gross(net):
    def inner(): ...
    return math.ceil(net * (1 + RATE))

class Basket:
    limit = 10

    async def total(self):
        return 0

    currency = "EUR"

main()
'''


def random_source(rng):
    def body(indent):
        lengths = (rng.choice([0, 3, 30, 80, 80, 700, 4000]) for _ in range(rng.randint(0, 25)))
        lines = [f"{indent}x = '{'a' * size}{rng.random()}'" if size else "" for size in lengths]
        return [*lines, f"{indent}pass"]

    lines = []
    for number in range(rng.randint(1, 8)):
        lines += rng.choice(
            [
                body(""),
                ["# note", "@wrap(", "  1)", f"def f{number}():", *body("    ")],
                [f"class C{number}:", *body("  "), "  def method(self):", *body("    "), *body("  ")],
                [f"class D{number}: pass", "\f", "s = '''", "# text\u2028'''", "def g(): pass"],
                rng.choice([["def broken(:"], [""], [""], [""]]),
            ]
        )
    return "\n".join(lines)


def assert_faithful(source, chunks):
    """Chunks are bounded, lie where they claim to, and leave no line out."""
    lines = source.split("\n")
    for chunk in chunks:
        assert 0 < len(chunk.text) <= MAX_CHARS + OVERLAP_CHARS
        assert chunk.text in "\n".join(lines[chunk.start_line - 1 : chunk.end_line])
        assert chunk.text.count("\n") == chunk.end_line - chunk.start_line
    for number, line in enumerate(lines, 1):
        assert line.strip() in "".join(c.text for c in chunks if c.start_line <= number <= c.end_line)


def test_python_is_cut_around_its_definitions():
    assert [(c.start_line, c.end_line, c.symbol) for c in python_chunks(MODULE)] == [
        (1, 4, ""),
        (6, 10, "gross"),
        (12, 13, "Basket"),
        (15, 16, "Basket.total"),
        (18, 18, "Basket"),
        (20, 20, ""),
    ]


@pytest.mark.parametrize("chunker", [python_chunks, window_chunks])
def test_random_sources_are_chunked_faithfully(chunker):
    for seed in range(150):
        source = random_source(random.Random(seed))
        assert_faithful(source, chunker(source))


def test_real_sources_are_chunked_faithfully():
    for path in Path(codegem_jupyter.__file__).parent.glob("retrieval/*.py"):
        source = path.read_text("utf-8")
        assert_faithful(source, python_chunks(source))


@pytest.mark.parametrize(
    "source", ["def f(:\n  x", "x = " + "(" * 5000, "x = " + "1+" * 50_000 + "1", "a\0b"], ids=range(4)
)
def test_python_that_does_not_parse_gets_windows(source):
    assert_faithful(source, python_chunks(source))


def test_windows_overlap_and_an_inserted_line_changes_few():
    changed = []
    for seed in range(30):
        rng = random.Random(seed)
        source = "\n".join(f"  call({rng.random()});" if rng.random() < 0.9 else "" for _ in range(2000))
        before, after = window_chunks(source), window_chunks("// inserted\n" + source)
        assert sum(a.end_line >= b.start_line for a, b in pairwise(before)) > 20
        changed.append(len({c.passage.key for c in after} - {c.passage.key for c in before}))
    assert max(changed) <= 4
    assert sorted(changed)[15] == 1


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("export default async function* walk(a) {", "walk"),
        ("export interface Store<S> {", "Store"),
        ("export const ActionTypes = {", "ActionTypes"),
        ("  async fetchAll(page): Promise<void> {", "fetchAll"),
        ("func (s *Server) Listen(port int) error {", "Listen"),
        ("type Engine struct {", "Engine"),
        ("pub(crate) async fn serve<T>(x: T) {", "serve"),
        ("    public static List<String> splitAll(String s) {", "splitAll"),
        ("static int *parse_header(const char *s)", "parse_header"),
        ("#define MAX_DEPTH 10", "MAX_DEPTH"),
        ("  def self.find_by(id)", "find_by"),
        ("fit.model <- function(x) {", "fit.model"),
        ("TIMEOUT: float = 3", "TIMEOUT"),
        ("the class that we use", None),
        ("    if(ready) {", None),
        ("with open(path) as file:", None),
    ],
)
def test_definitions_are_recognised_across_languages(line, name):
    assert Chunk(1, 1, "", line).names == ([name] if name else [])


def test_prose_is_named_after_its_heading():
    assert window_chunks("x = 1\n## Setting up\ntext", prose=True)[0].symbol == "Setting up"


def test_identifiers_are_matched_whole_and_in_parts():
    assert words("HTTPAdapter._max_tries") == "httpadapter http adapter maxtries max tries"
    assert query_terms("where are the URLs parsed?") == ["urls", "parsed"]
    assert query_terms("is") == ["is"]
    assert query_identifiers("How does Flask call open_session") == ["Flask", "open_session"]
