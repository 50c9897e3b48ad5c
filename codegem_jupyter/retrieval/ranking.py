"""From evidence about chunks to an order of files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from codegem_jupyter.retrieval.arrays import ChunkTable
from codegem_jupyter.retrieval.sources import is_prose
from codegem_jupyter.retrieval.store import Flags, Floats, Ids
from codegem_jupyter.retrieval.words import name_parts

MEANING = 0.55  # the weight of vectors against words
RUNNERS_UP = 0.2  # the weight of a file's second and third chunks
NAME = 0.25  # the bonus for a file whose whole name the query mentions
DEFINITION = 0.4  # the bonus for defining the query's identifiers
EMBEDDED_ENOUGH = 0.8  # the share of a file's chunks that must have vectors before they count
SHORTLIST = 100  # how many files, beyond those asked for, are scored in full

# Files that repeat the code's words without being it: their paths, their weight, and how to ask for them.
_SIDELINES = [
    (re.compile(path), weight, re.compile(rf"\b({asked})", re.IGNORECASE))
    for path, weight, asked in [
        (
            r"(^|/)(tests?|__tests__|specs?|testdata|fixtures|e2e)/|(^|/)(test[_-]|conftest)"
            r"|[._-](test|spec)s?\.\w+$|[a-z]Tests?\.\w+$",
            0.6,
            "test|specs?\\b|fixture",
        ),
        (r"(^|/)(examples?|samples|demos?|benchmarks?|benches)/", 0.7, "example|sample|demo|bench|usage"),
        (r"(^|/)(_?vendor(ed)?|third[_-]party)/", 0.7, "vendor|third"),
        (r"(?i)(^|/)(change(log|s)|history|news|release[_-]?notes)(\.(md|rst|txt))?$", 0.6, "change|release"),
        (r"\.(d\.ts|pyi)$", 0.8, "types?\\b|typing|stub"),
    ]
]
_PROSE = 0.75
_ASKS_FOR_PROSE = re.compile(
    r"\b(docs?\b|document|readme|guide|tutorial|install|how (do i|to)\b)", re.IGNORECASE
)


@dataclass(frozen=True)
class Meaning:
    query: Floats
    matrix: Floats
    rows: Ids  # each chunk's row in `matrix`, or -1


@dataclass(frozen=True)
class Evidence:
    """What is known of one query. The arrays have a value for each chunk of the catalogue."""

    query: str
    terms: Sequence[str]
    words: Floats  # BM25
    defines: Floats  # 1 for the one definition of the query's one identifier; less where there are more
    wanted: Flags  # for each file, or for all at once: whether it may be a result


class Ranked(NamedTuple):
    file: int
    chunk_id: int  # of its strongest chunk
    score: float


def rank(table: ChunkTable, evidence: Evidence, meaning: Meaning | None, limit: int) -> list[Ranked]:
    """The best files, best first."""
    by_words = by_both = _scaled(evidence.words)
    if meaning:
        by_both = MEANING * _likeness(meaning) + (1 - MEANING) * by_words
    strength = by_both + DEFINITION * evidence.defines
    weights = _weights(table, evidence.query) * evidence.wanted
    promise = np.maximum(table.best(strength), table.best(by_words)) * weights
    files = _shortlist(table, promise, SHORTLIST + limit)
    named = _shares_named([table.files[file].path for file in files], evidence.terms)
    bonus = NAME * named + DEFINITION * table.best(evidence.defines)[files]

    def file_scores(chunks: Floats) -> Floats:
        best_three = np.array([_best_three(chunks[table.span(file)]) for file in files.tolist()])
        return np.asarray((_scaled(best_three) + bonus) * weights[files], np.float32)

    scores = file_scores(by_words)
    if meaning:
        is_embedded = (table.count(meaning.rows >= 0) >= EMBEDDED_ENOUGH * table.sizes)[files]
        if is_embedded.any():
            scores = _merged(scores, file_scores(by_both), is_embedded)
    order = np.argsort(-scores, kind="stable")[:limit]
    return [
        Ranked(file, table.strongest(file, strength), round(score, 4))
        for file, score in zip(files[order].tolist(), scores[order].tolist(), strict=True)
    ]


def _shortlist(table: ChunkTable, promise: Floats, size: int) -> Ids:
    """The most promising files, in the order of their paths, which settles ties."""
    files = np.argsort(-promise)[: min(size, np.count_nonzero(promise > 0))].tolist()
    return np.array(sorted(files, key=lambda file: table.files[file].path), np.int64)


def _best_three(chunks: Floats) -> float:
    first, *others = np.sort(chunks)[:-4:-1].tolist()
    return float(first + RUNNERS_UP * sum(others))


def _merged(by_words: Floats, by_both: Floats, is_embedded: Flags) -> Floats:
    """Vectors reorder the files that have them. The rest keep the places that words gave them."""
    known, wanted = np.sort(by_words[is_embedded]), np.sort(by_both[is_embedded])
    converted = np.interp(by_words, known, wanted) + by_words - by_words.clip(known[0], known[-1])
    return np.where(is_embedded, by_both, converted)


def _likeness(meaning: Meaning) -> Floats:
    """1 for the chunk nearest the query, next to 0 for an average or worse one, and 0 without a vector."""
    # Not `@`: the threads of BLAS go on spinning afterwards, and take the cores from the encoder.
    cosines = np.einsum("ij,j->i", meaning.matrix, meaning.query)[meaning.rows]
    has_vector = meaning.rows >= 0
    return _scaled((cosines - cosines[has_vector].mean()).clip(1e-6) * has_vector)


def _scaled(scores: Floats) -> Floats:
    return np.asarray(scores / (scores.max(initial=0) or 1), np.float32)


def _shares_named(paths: Sequence[str], terms: Sequence[str]) -> Floats:
    """How much of each file's name the query mentions.

    Names abbreviate and queries inflect, so up to five letters must agree: `auth` is like `authentication`.
    """
    abbreviations = {term[:length] for term in terms for length in (3, 4, 5)}
    stems = tuple(term[:5] for term in terms if len(term) >= 3)
    shares = [
        sum(part in abbreviations or part.startswith(stems) for part in parts) / (len(parts) or 1)
        for parts in map(_name_parts, paths)
    ]
    return np.array(shares, np.float32)


def _name_parts(path: str) -> list[str]:
    file = PurePosixPath(path)
    name = file.name.partition(".")[0]
    return name_parts(file.parent.name if name in ("__init__", "index", "mod") else name)


def _weights(table: ChunkTable, query: str) -> Floats:
    asked = [bool(asks.search(query)) for asks in (_ASKS_FOR_PROSE, *(asks for _, _, asks in _SIDELINES))]
    roles = [_role(file.path) for file in table.files]
    return np.asarray(np.where(asked, 1, roles).min(axis=1), np.float32)


def _role(path: str) -> list[float]:
    return [
        _PROSE if is_prose(path) else 1,
        *(weight if sign.search(path) else 1 for sign, weight, _ in _SIDELINES),
    ]
