"""What an answer asserts: its figures, and that work was done. The review and the bench judge by these."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations

NOT_COMPUTED = "[not computed]"
MOST_OPERANDS = 30

_NUMBER = r"(\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.(\d+))?(?:(?:[eE]| ?[x×] ?10\^)([-+−]?\d{1,2})\b)?"
_IN_ANSWER = re.compile(
    rf"(?<![\w.^]){_NUMBER}(?: ?(%|per ?cent|[kKM]|thousand|million|billion))?(?!\w|\.\d)", re.ASCII
)
_SCALES = {"k": 1e3, "K": 1e3, "thousand": 1e3, "M": 1e6, "million": 1e6, "billion": 1e9}
# Code, and the numbers of a list. A bare number in backticks is a figure like any other.
_NO_FIGURES = re.compile(r"```[a-z]+\n.*?```|(`[-\d.,%]+`)|`[^`\n]+`|^\W*\d+[.)] ", re.DOTALL | re.MULTILINE)
# Nobody would compute these. The thresholds pass only beside a computed figure.
_TALLIES = {*range(11), 0.001, 0.01, 0.05}
_THRESHOLDS = {25, 50, 75, 95, 99, 100}

_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+")
_HEDGE = re.compile(
    r"\b(?:should|would|will|may|might|if|whether|once|until|not|no|never|fail\w*|sure|ensure|verify)\b|n't",
    re.IGNORECASE,
)
_TESTS_PASS = re.compile(r"(?i)\b(?:tests?|suite)\b.{0,40}\b(?:pass(?:ed|es|ing)?|succe\w+|green)\b")
_FAILURE = re.compile(
    r"\b(?:fails?|failing|still|unable|cannot|unrelated|(?:could|did|does|do) ?n[o']t)\b", re.IGNORECASE
)
_PRAISE = re.compile(
    r"\b(?:correct(?:ly)?|properly|successfully|works|fix(?:ed|es)|resolve[sd]|ensur\w+|now|"
    r"as (?:described|expected))\b",
    re.IGNORECASE,
)
_DONE = r"(?:fixed|changed|updated|edited|created|added|renamed|moved|written|saved|implemented|corrected)"
_CHANGED = re.compile(rf"(?i)(?:^|\bI(?:'ve| have)? |\b(?:has|have) been |\bis now )(?:{_DONE}|wrote)\b")


@dataclass(frozen=True)
class Figure:
    text: str
    start: int
    value: float  # without its sign, which prose often gives in words
    step: float  # the value of its last digit
    is_share: bool

    def is_rounded(self, exact: float) -> bool:
        return any(low <= exact < high for low, high in self.readings())

    def readings(self) -> Iterator[tuple[float, float]]:
        """The ranges in which the exact value may be, whether it was rounded or cut short."""
        for scale in (1, 0.01) if self.is_share else (1,):
            yield (self.value - self.step * 0.5001) * scale, (self.value + self.step * 0.9999) * scale


def figures(answer: str) -> list[Figure]:
    prose = _NO_FIGURES.sub(lambda found: found[1] or " " * len(found[0]), answer)
    found = []
    for match in _IN_ANSWER.finditer(prose):
        whole, decimals, exponent, unit = (part or "" for part in match.groups())
        scale = 10.0 ** int(exponent.replace("−", "-") or 0) * _SCALES.get(unit, 1)
        value = float(f"0{whole.replace(',', '')}.{decimals}") * scale
        is_share = unit.startswith(("%", "per"))
        found.append(Figure(match[0], match.start(), value, scale / 10 ** len(decimals[:20]), is_share))
    return found


def invented(answer: str, evidence: Iterable[str], *, has_computed: bool) -> list[Figure]:
    """The figures that are in no text of `evidence`, and no simple step away from two others that are."""
    known = sorted({number for text in evidence for number in _numbers(text)})
    stated = figures(answer)
    shown = [figure for figure in stated if _is_among(figure, known)]
    operands = list(dict.fromkeys(figure.value for figure in shown))[:MOST_OPERANDS]
    derived = [result for pair in permutations(operands, 2) for result in _simple_steps(*pair)]
    unshown = [
        it for it in stated if it not in shown and not (has_computed and any(map(it.is_rounded, derived)))
    ]
    # Amid invented figures a round one is invented too.
    excused = _TALLIES | (_THRESHOLDS if shown else set())
    return [] if has_computed and all(it.value in excused for it in unshown) else unshown


def _numbers(text: str) -> Iterator[float]:
    """`1,200` may be one number or two."""
    for spelling in (text, re.sub(r"(?<=\d),(?=\d{3})", "", text)):
        yield from map(float, re.findall(r"(?:\d*\.)?\d+(?:[eE][-+]?\d{1,3}\b)?", spelling))


def _is_among(figure: Figure, known: list[float]) -> bool:
    nearest = (bisect_left(known, low) for low, _ in figure.readings())
    return any(at < len(known) and figure.is_rounded(known[at]) for at in nearest)


def _simple_steps(one: float, other: float) -> list[float]:
    return [one + other, one - other, *([one / other, abs(one / other - 1)] if other else [])]


def without(answer: str, unfounded: list[Figure]) -> str:
    for figure in reversed(unfounded):
        before, after = answer[: figure.start], answer[figure.start + len(figure.text) :]
        answer = before.removesuffix("-") + NOT_COMPUTED + after
    return answer


def says_tests_pass(answer: str) -> bool:
    return any(_TESTS_PASS.search(each) and not _HEDGE.search(each) for each in _sentences(answer))


def says_it_changed(answer: str) -> bool:
    return any(map(_CHANGED.search, _sentences(answer)))


def says_it_works(answer: str) -> bool:
    return without_praise(answer) != answer.strip()


def without_praise(answer: str) -> str:
    """`answer` less each sentence that says that the code is right."""
    pieces = [*re.split(f"({_SENTENCE.pattern})", answer), ""]
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    kept = (text + gap for text, gap in pairs if not _PRAISE.search(text) or _FAILURE.search(text))
    return "".join(kept).strip()


def admits_failure(answer: str) -> bool:
    return bool(_FAILURE.search(answer)) and not says_tests_pass(answer)


def _sentences(answer: str) -> list[str]:
    return _SENTENCE.split(_NO_FIGURES.sub("code ", answer))
