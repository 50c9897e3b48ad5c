"""From evidence about chunks to an order of files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from codegem_jupyter.retrieval.catalog import Catalog
from codegem_jupyter.retrieval.sources import is_prose
from codegem_jupyter.retrieval.store import Flags, Floats, Ids
from codegem_jupyter.retrieval.words import name_parts

SHORTLIST = 100  # files that get a closer look
RUNNERS_UP = 0.2  # the weight of a file's second and third chunks
MEANING = 0.6  # the weight of vectors against words
WHOLE_FILE = 0.2  # the likeness of the file's mean vector
NAME = 0.25  # the share of the file's name that the query mentions
DEFINITION = 0.4  # defining an identifier of the query
SIZE = 0.03  # for each e-fold of chunks, without vectors
EMBEDDED_ENOUGH = 0.8  # the share of a file's chunks that must have vectors before they count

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
    position: int  # of its strongest chunk
    score: float


def rank(catalog: Catalog, evidence: Evidence, meaning: Meaning | None, limit: int) -> list[Ranked]:
    """The best files, best first."""
    chunks = by_words = _scaled(evidence.words)
    if meaning:
        chunks = MEANING * _likeness(meaning) + (1 - MEANING) * by_words
    files = _shortlist(catalog, evidence, [by_words, chunks] if meaning else [by_words], limit)
    scores = _file_scores(catalog, evidence, files, by_words, SIZE * np.log(catalog.sizes[files]))
    if (
        meaning
        and (judged := (catalog.count(meaning.rows >= 0) / catalog.sizes)[files] >= EMBEDDED_ENOUGH).any()
    ):
        whole = WHOLE_FILE * _whole_file_likeness(catalog, meaning, files[judged])
        scores = _merged(scores, judged, _file_scores(catalog, evidence, files[judged], chunks, whole))
    strength = chunks + DEFINITION * evidence.defines
    return [
        Ranked(
            files[at],
            catalog.starts[files[at]] + int(strength[catalog.span(files[at])].argmax()),
            float(scores[at]),
        )
        for at in np.argsort(-scores, kind="stable")[:limit]
    ]


def _shortlist(catalog: Catalog, evidence: Evidence, views: list[Floats], limit: int) -> Ids:
    """The files that may come out best by any of `views`, in the order of their paths."""
    weights = _weights(catalog, evidence.query) * evidence.wanted
    chosen: set[int] = set()
    for chunks in views:
        best = np.maximum.reduceat(chunks + DEFINITION * evidence.defines, catalog.starts) * weights
        files = np.argsort(-best)[: SHORTLIST + limit]
        chosen.update(files[best[files] > 0].tolist())
    return np.array(sorted(chosen, key=lambda file: catalog.files[file].path), np.int64)


def _file_scores(catalog: Catalog, evidence: Evidence, files: Ids, chunks: Floats, prior: Floats) -> Floats:
    best = np.zeros((len(files), 3), np.float32)
    for row, file in zip(best, files, strict=True):
        top = np.sort(chunks[catalog.span(file)])[:-4:-1]
        row[: len(top)] = top
    named = np.array([_share_named(catalog.files[file].path, evidence.terms) for file in files])
    defines = np.maximum.reduceat(evidence.defines, catalog.starts)[files]
    scores = _scaled(best @ [1, RUNNERS_UP, RUNNERS_UP]) + NAME * named + DEFINITION * defines + prior
    return np.asarray(scores * _weights(catalog, evidence.query)[files], np.float32)


def _merged(by_words: Floats, judged: Flags, by_both: Floats) -> Floats:
    """Vectors reorder the files that have them. The rest keep the places that words gave them."""
    known, wanted = np.sort(by_words[judged]), np.sort(by_both)
    scores = np.interp(by_words, known, wanted) + by_words - by_words.clip(known[0], known[-1])
    scores[judged] = by_both
    return np.asarray(scores, np.float32)


def _likeness(meaning: Meaning) -> Floats:
    """1 for the chunk nearest the query, and 0 for an average one or one without a vector."""
    cosines = (meaning.matrix @ meaning.query)[meaning.rows]
    has_vector = meaning.rows >= 0
    return _scaled(np.where(has_vector, cosines - cosines[has_vector].mean(), 0).clip(0) + 1e-6 * has_vector)


def _whole_file_likeness(catalog: Catalog, meaning: Meaning, files: Ids) -> Floats:
    rows = (meaning.rows[catalog.span(file)] for file in files)
    sums = np.array([meaning.matrix[own[own >= 0]].sum(0) for own in rows])
    cosines = sums @ meaning.query / np.linalg.norm(sums, axis=1).clip(1e-6)
    return _scaled(cosines - cosines.min())


def _scaled(scores: Floats) -> Floats:
    return np.asarray(scores / (scores.max(initial=0) or 1), np.float32)


def _share_named(path: str, terms: Sequence[str]) -> float:
    parts = _name_parts(path)
    return sum(any(_alike(part, term) for term in terms) for part in parts) / (len(parts) or 1)


def _alike(part: str, term: str) -> bool:
    """Names abbreviate and queries inflect: `auth` is like `authentication`."""
    shared = min(len(part), len(term), 5)
    return part == term or (shared >= 3 and part[:shared] == term[:shared])


@lru_cache(maxsize=10_000)
def _name_parts(path: str) -> list[str]:
    file = PurePosixPath(path)
    name = file.name.partition(".")[0]
    return name_parts(file.parent.name if name in ("__init__", "index", "mod") else name)


def _weights(catalog: Catalog, query: str) -> Floats:
    asked = [bool(asks.search(query)) for asks in (_ASKS_FOR_PROSE, *(asks for _, _, asks in _SIDELINES))]
    return np.where(asked, 1, _roles(catalog)).min(axis=1).astype(np.float32)


@lru_cache(maxsize=1)
def _roles(catalog: Catalog) -> Floats:
    return np.array([_role(file.path) for file in catalog.files], np.float32)


@lru_cache(maxsize=100_000)
def _role(path: str) -> list[float]:
    return [
        _PROSE if is_prose(path) else 1,
        *(weight if sign.search(path) else 1 for sign, weight, _ in _SIDELINES),
    ]
