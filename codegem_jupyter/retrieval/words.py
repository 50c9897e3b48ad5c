"""Code and queries as the words that full-text search matches."""

import re

MAX_TERMS = 32

# Chinese, Japanese and Thai put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_IDENTIFIER = re.compile(rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+")
_SEAM = re.compile(
    rf"_+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{{2}})|(?<=[a-z]{{3}})(?=\d)|(?<=[{_UNSPACED}])"
)
_FILLERS = frozenset(
    """a an and are as at be been by can code did do does done for from how i if in into is it its me my of on
    or our should that the their then there these this to was we what when where which who why will with
    """.split()  # noqa: SIM905
)


def words(text: str) -> str:
    """Each identifier whole, and then in parts: `max_retryCount` gives `maxretrycount max retry count`."""
    return " ".join(map(_spelled_out, _IDENTIFIER.findall(text)))


def query_terms(query: str) -> list[str]:
    """The distinct words that are worth looking for. They hold only letters and digits, so no syntax."""
    terms = dict.fromkeys(words(query).split())
    return ([term for term in terms if term not in _FILLERS] or list(terms))[:MAX_TERMS]


def query_identifiers(query: str) -> list[str]:
    """The words that look like names in code: a word alone, or one with an underscore or a capital."""
    names = re.findall(r"\w+", query)
    marked = [name for at, name in enumerate(names) if "_" in name or re.search("[A-Z]", name[not at :])]
    return list(dict.fromkeys(names if len(names) == 1 else marked))[:MAX_TERMS]


def name_parts(name: str) -> list[str]:
    return [part.lower() for word in _IDENTIFIER.findall(name) for part in _SEAM.split(word) if part]


def _spelled_out(identifier: str) -> str:
    parts = name_parts(identifier)
    return " ".join(["".join(parts), *parts] if len(parts) > 1 else parts)
