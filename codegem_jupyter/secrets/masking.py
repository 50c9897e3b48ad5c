"""Putting masks in the place of secrets, and secrets back in the place of masks."""

import hashlib
import json
import os
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from codegem_jupyter.errors import ToolError
from codegem_jupyter.folders import folders_between
from codegem_jupyter.secrets.credentials import env_variables, is_env_file, secret_files, secrets_by_format
from codegem_jupyter.secrets.positions import named_values, private_key_lines, url_passwords
from codegem_jupyter.secrets.shapes import shaped_values
from codegem_jupyter.secrets.values import (
    MASK,
    SHORTEST,
    SHORTEST_PASSWORD,
    TEMPLATE,
    is_secret,
    is_secret_variable,
    is_words,
)
from codegem_jupyter.settings import Settings

# Each value that is remembered costs one more pass over every text.
MOST_LEARNED = 256  # from files, cells and variables
MOST_SEEN = 32  # in whatever else was masked
LONGEST_LEARNED = 1_000_000  # characters of a file
MOST_CHECKED = 1_000  # secrets in one edit

_WORD_OR_NUMBER = re.compile(r"[A-Za-z][a-z]{,11}|\d{,12}")


class Span(NamedTuple):
    start: int
    end: int
    mask: str


class Secrets:
    """Masks what it recognises in a text, and the values that it knows from elsewhere."""

    def __init__(self, *folders: Path) -> None:
        self._files = list(dict.fromkeys(path for folder in folders for path in secret_files(folder)))
        self._masks: dict[str, str] = {}  # of variables in the environment, `.env` files and the settings
        # A password such as `postgres` is also an ordinary word, so it is masked only in some places.
        self._names_of_word: dict[str, frozenset[str]] = {}
        self._learned: deque[tuple[str, str]] = deque(maxlen=MOST_LEARNED)  # names and values
        self._seen: deque[str] = deque(maxlen=MOST_SEEN)

    @classmethod
    def find(cls, settings: Settings, root: Path, cwd: Path | None = None) -> "Secrets":
        """All that are known: in the environment, in files from `root` to `cwd`, and in `settings`."""
        secrets = cls(*folders_between(root, cwd or root))
        secrets._learned = _learned_in(root)
        secrets.refresh()
        for server in settings.mcp_servers.values():
            for table in (server, server.get("env"), server.get("headers")):
                if isinstance(table, Mapping):
                    secrets.learn({str(key): text for key, text in table.items() if isinstance(text, str)})
        return secrets

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secrets) and self._masks == other._masks

    def refresh(self) -> None:
        """Add the secrets that have appeared since, as a command may have made some."""
        self.learn(os.environ)
        for path in self._files:
            with suppress(OSError):
                if path.is_file():
                    with path.open(encoding="utf-8-sig", errors="replace") as file:
                        self.learn_file(path, file.read(LONGEST_LEARNED))

    def learn_file(self, path: Path, *contents: str) -> None:
        """Add the secrets in what `path` holds or held."""
        for text in contents:
            if is_env_file(path.name):
                for name, value in env_variables(text):
                    self.learn({name: value})
            self._remember(secrets_by_format(path, text[:LONGEST_LEARNED]))
            self.learn_text(text)

    def learn_text(self, text: str) -> None:
        """Add the secrets in a cell or a file, so that they are masked where they are printed bare."""
        text = text[:LONGEST_LEARNED]
        self._remember((name, text[start:end]) for name, start, end in _recognised(text))
        self._remember(("password", url["secret"]) for url in url_passwords(text))

    def learn_variables(self, variables: Mapping[str, object]) -> None:
        """Add the secrets among a kernel's variables and in its small dictionaries. No user's code runs."""
        tables = [value for value in variables.values() if type(value) is dict and len(value) <= 100]
        for table in (variables, *tables):
            for name, value in list(table.items()):
                if type(name) is str and type(value) is str and is_secret(name[-100:], value):
                    self._remember([(name, value)])

    def learn(self, variables: Mapping[str, str]) -> None:
        """Add the secrets among environment variables. Their masks bear their names."""
        for name, value in variables.items():
            if len(value) < SHORTEST:
                continue
            for url in url_passwords(value):
                self._add(name, url["secret"])
                self._add(name, unquote(url["secret"]))
            if is_secret_variable(name, value):
                # Line by line, so that a page or a search hit cannot show a part of a private key.
                for line in value.removeprefix("Bearer ").splitlines():
                    self._add(name, line.strip())

    def _add(self, name: str, value: str) -> None:
        if len(value) < SHORTEST or TEMPLATE.fullmatch(value):
            return
        if _WORD_OR_NUMBER.fullmatch(value):
            self._names_of_word[value] = self._names_of_word.get(value, frozenset()) | {name}
        label = re.sub(r"[^\w.-]", "_", name)
        for spelling in (value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(os.fsencode(value), "")):
            mask, number = f"[secret:{label}]", 1
            while spelling not in self._masks and mask in self._masks.values():
                number += 1
                mask = f"[secret:{label}-{number}]"
            self._masks.setdefault(spelling, mask)

    def _remember(self, named: Iterable[tuple[str, str]]) -> None:
        # Half at most, so that one file full of tokens does not push out all the others.
        for name, value in islice(named, MOST_LEARNED // 2):
            if len(value) >= SHORTEST_PASSWORD and "\n" not in value and value not in self._masks:
                entry = name if _is_common(value) else "", value
                with suppress(ValueError):
                    self._learned.remove(entry)
                self._learned.append(entry)

    def spans(self, text: str) -> list[Span]:
        """Where the secrets are in `text`, in order. Those that overlap are joined."""
        spans: list[Span] = []
        for span in sorted(self._occurrences(text), key=lambda span: (span.start, -span.end)):
            if spans and span.start < spans[-1].end:
                spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
            else:
                spans.append(span)
        return spans

    def _occurrences(self, text: str) -> Iterator[Span]:
        """Of two that cover the same stretch, the first gives the mask."""
        for value, mask in list(self._masks.items()):  # a copy, as the index masks in another thread
            yield from _places(value, mask, self._names_of_word.get(value, ()), text)
        for url in url_passwords(text):
            # Named after the public part of the address: the same in every process, and no clue.
            account = zlib.crc32(f"{url['user']}@{url['host']}".encode(errors="replace"))
            yield Span(*url.span("secret"), f"[secret:url-{account:08x}]")
        for _, start, end in _recognised(text):
            value = text[start:end]
            if value not in self._seen and not _is_common(value):
                self._seen.append(value)
            yield Span(start, end, self._masks.get(value) or _mask_of(value))
        for name, value in {*self._learned, *(("", value) for value in list(self._seen))}:
            if value in text:
                yield from _places(
                    value, self._masks.get(value) or _mask_of(value), filter(None, [name]), text
                )

    def mask(self, text: str) -> str:
        """`text` with `[secret:NAME]` for each secret. Its lines keep their numbers."""
        return _masked(text, self.spans(text))

    def unmask(self, text: str, source: str) -> str:
        """Put back the secrets in `text`, which a model wrote after reading `source` masked."""
        if not MASK.search(text):
            return text
        meanings: dict[str, set[str]] = {mask: {mask} for mask in MASK.findall(source)}
        for start, end, mask in self.spans(source):
            meanings.setdefault(mask, set()).add(source[start:end])

        def meaning(mask: re.Match[str]) -> str:
            if len(values := meanings.get(mask[0], set())) != 1:
                raise ToolError(
                    f"{mask[0]} stands for a secret and cannot be written here. "
                    "Have the code read it from the environment, or ask the user to fill it in."
                )
            return next(iter(values))

        return MASK.sub(meaning, text)

    def refuse_exposure(self, before: str, after: str) -> None:
        """Stop an edit that moves a secret out of the place where alone it is recognised."""
        if not (spans := self.spans(before)):
            return
        # What this process remembers, the next one will not know.
        if self._exposes(before, spans, after, self.spans(after)) or self._exposes(
            before, Secrets().spans(before), after, Secrets().spans(after)
        ):
            raise ToolError(
                "Nothing was changed: that would expose a password or a key. "
                "Leave it under its name, or ask the user to move it."
            )

    def _exposes(self, before: str, old: list[Span], after: str, new: list[Span]) -> bool:
        shown, still_hidden = _masked(before, old), {after[start:end] for start, end, _ in new}
        newly_shown = "\n".join(set(_masked(after, new).split("\n")) - set(shown.split("\n")))
        hidden = {before[start:end] for start, end, _ in old} - self._masks.keys()
        hidden |= {url["secret"] for url in url_passwords(before)} & self._names_of_word.keys()
        return any(
            value in newly_shown and value not in shown
            for value in sorted(hidden, key=still_hidden.__contains__)[:MOST_CHECKED]
        )


@lru_cache(maxsize=16)
def _learned_in(root: Path) -> deque[tuple[str, str]]:
    """Each turn finds its secrets afresh, but a key that one turn read may be printed in the next."""
    return deque(maxlen=MOST_LEARNED)


def _recognised(text: str) -> Iterator[tuple[str, int, int]]:
    unnamed = chain(shaped_values(text), private_key_lines(text))
    return chain(named_values(text), (("key", start, end) for start, end in unnamed))


def _mask_of(value: str) -> str:
    """The same wherever the value stands. If it could be guessed, the tag is too short to confirm a guess."""
    digits = 3 if len(value) < 20 or is_words(value) else 8
    return f"[secret:{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:digits]}]"


def _masked(text: str, spans: Iterable[Span]) -> str:
    parts, position = [], 0
    for start, end, mask in spans:
        parts += [text[position:start], mask]
        position = end
    return "".join([*parts, text[position:]])


def _is_common(value: str) -> bool:
    """Whether it may well turn up in code or data with another meaning."""
    is_name = is_words(value) and not re.search(r"\d", value)
    return len(value) < SHORTEST or is_name or bool(_WORD_OR_NUMBER.fullmatch(value))


def _places(value: str, mask: str, names: Iterable[str], text: str) -> Iterator[Span]:
    """Where `value` is. With `names` it is a common word, which counts only where it is a password."""
    if value not in text:
        return
    word = re.escape(value)
    if not (own_name := "|".join(map(re.escape, names))):
        yield from (Span(*match.span(), mask) for match in re.finditer(word, text))
        return
    as_a_password = re.compile(
        rf"""(?:{own_name})['"\]]*+(?:[ \t]*+[:=]|(?<=password)[ \t])[ \t]*+['"]?({word})(?![\w:])"""
        rf"""|(?:PASSWORD|SECRET|TOKEN)(?:=|: +)({word})(?![\w:])"""
        rf"""|(?i:password|passwd|pwd|secret|token|api_?key)['"\]]*[ \t]*[:=][ \t]*['"]({word})['"]"""
        rf"""|^['"]?({word})['"]?\r?$""",
        re.MULTILINE,
    )
    for rest_of_line in re.finditer(f"{word}.*", text):
        line_start = text.rfind("\n", 0, rest_of_line.start()) + 1
        for match in as_a_password.finditer(text, line_start, rest_of_line.end()):
            yield Span(*match.span(match.lastindex or 0), mask)
