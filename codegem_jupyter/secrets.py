"""Finding secrets, and masking them. This prevents accidents; it is not a sandbox."""

import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from codegem_jupyter.errors import ToolError
from codegem_jupyter.folders import folders_between
from codegem_jupyter.settings import Settings

SHORTEST = 8
_PROVIDERS = ("GEMINI", "GOOGLE", "OPENAI", "OLLAMA", "LLAMA", "LLAMACPP", "LMSTUDIO", "VLLM")
KEY_VARIABLES = {*(f"{provider}_API_KEY" for provider in _PROVIDERS), "LM_API_TOKEN"}  # no child gets these
ENV_FILES = (".env", ".env.local", ".env.development", ".env.production", ".envrc")
MOST_LISTED = 1_000  # names in a folder, when looking for more such files

_MASK = re.compile(r"\[secret:[\w.-]+\]")
_SECRET_NAME = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRETS?|TOKEN|CREDENTIALS?|AUTHORIZATION|CONNECTION_?STRING"
    r"|(^|_|API|ACCESS|PRIVATE|SECRET)KEYS?|(^|_)(PASS|AUTH|PAT)|_PWD?)\d*(_|$)"
)
# Names with a secret-like word, whose values are ordinary: masking those would garble code and data.
_HARMLESS_NAME = re.compile(
    r"(^|_)(PUBLIC|PUBLISHABLE|SORT|PARTITION|PRIMARY|FOREIGN|CACHE|OBJECT|GPG|GIT_CONFIG)_KEY"
    r"|(^|_)(EOS|BOS|PAD|UNK|SEP|MASK)_TOKEN"
    r"|_(FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|EMAIL|TYPE|METHOD|MODE|PREFIX"
    r"|COLUMN|FIELD|TTL|EXPIRY|TIMEOUT|SECONDS|LENGTH|LIMIT|ENABLED|PROVIDER|BACKEND|ALGORITHM)$"
)
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=(?:[ \t]*"((?:\\.|[^"\\])*)"|[ \t]*'([^']*)'|(.*))""",
    re.MULTILINE,
)
# Digits and then a separator are a port, as in the row `http://host:80,ann@example.org`.
# What comes before `@sha256:` is the tag of a container image.
_URL_PASSWORD = re.compile(
    r"""://(?P<user>[^\s:/'"\[,<>|)]{0,256}):(?!\d+[,;?#|)\]>])(?P<secret>[^\s/'"]{1,4096})"""
    r"@(?!sha256:)(?P<host>[\w.-]*)"
)
# What stands where a secret would: `{password}`, `$TOKEN`, `%s`, `<key>`, `***`, a mask, a PEM heading.
_TEMPLATE = re.compile(
    r"""[$#]?\{[^",]*\}|\$[A-Z_]+|\$[a-z_]+|\$?\(.*\)|%(\(\w+\))?s|%\w+%|<.*>|\[[\w:.-]*\]|[*xX.…]+"""
    r"|\$[A-Z][A-Z\d]*(_[A-Z\d]+)+|(?i:your[_-][a-z_-]+)|-----[A-Z ]+-----"
)
_EXAMPLE_PASSWORD = re.compile(r"(your|my)?[_-]?(password|passwd|pass|pwd|pw|secret|token)", re.IGNORECASE)
_WORD_OR_NUMBER = re.compile(r"[A-Za-z][a-z]{,11}|\d{,12}")


class Span(NamedTuple):
    start: int
    end: int
    mask: str


def child_environment() -> dict[str, str]:
    """The current environment without the keys of model providers."""
    return {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES}


def is_env_file(name: str) -> bool:
    """Whether a file of this name holds real settings, as opposed to an example of them."""
    is_env = name == ".envrc" or name.startswith(".env.") or name.endswith(".env")
    return is_env and not any(word in name for word in ("example", "sample", "template", "dist"))


class Secrets:
    """The secret values that are known, each with the mask that stands for it."""

    def __init__(self, *folders: Path) -> None:
        self._env_files = list(dict.fromkeys(path for folder in folders for path in _env_files(folder)))
        self._masks: dict[str, str] = {}
        # A password such as `postgres` is also an ordinary word, so it is masked only in some places.
        self._names_of_word: dict[str, frozenset[str]] = {}

    @classmethod
    def find(cls, settings: Settings, root: Path, cwd: Path | None = None) -> "Secrets":
        """All that are known: in the environment, in `.env` files from `root` to `cwd`, and in `settings`."""
        secrets = cls(*folders_between(root, cwd or root))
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
        for path in self._env_files:
            with suppress(OSError):
                if path.is_file():
                    self.learn_file(path, path.read_text("utf-8-sig", "replace"))

    def learn_file(self, path: Path, *contents: str) -> None:
        """Add the secrets in what `path` holds or held, if it is a `.env` file."""
        if not is_env_file(path.name):
            return
        for name, double_quoted, single_quoted, bare in _ASSIGNMENT.findall("\n".join(contents)):
            value = double_quoted or single_quoted or re.split(r"\s#", bare)[0].strip()
            self.learn({name: value})
            self.learn({name: double_quoted.replace("\\n", "\n").replace('\\"', '"')})

    def learn(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if len(value) < SHORTEST:
                continue
            for url in _url_passwords(value):
                self._add(name, url["secret"])
                self._add(name, unquote(url["secret"]))
            if _is_secret_name(name) and not _names_a_file(value):
                # Line by line, so that a page or a search hit cannot show a part of a private key.
                for line in value.removeprefix("Bearer ").splitlines():
                    self._add(name, line.strip())

    def _add(self, name: str, value: str) -> None:
        if len(value) < SHORTEST or _TEMPLATE.fullmatch(value):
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
        for value, mask in list(self._masks.items()):  # a copy, as the index masks in another thread
            if value in text:
                yield from (Span(start, start + len(value), mask) for start in self._starts(value, text))
        for url in _url_passwords(text):
            # Named after the public part of the address: the same in every process, and no clue.
            account = zlib.crc32(f"{url['user']}@{url['host']}".encode(errors="replace"))
            yield Span(*url.span("secret"), f"[secret:url-{account:08x}]")

    def _starts(self, value: str, text: str) -> Iterator[int]:
        if value not in self._names_of_word:
            yield from (match.start() for match in re.finditer(re.escape(value), text))
            return
        places = _as_a_password(self._names_of_word[value], value)
        for rest_of_line in re.finditer(f"{value}.*", text):
            line_start = text.rfind("\n", 0, rest_of_line.start()) + 1
            for match in places.finditer(text, line_start, rest_of_line.end()):
                yield match.start(match.lastindex or 0)

    def mask(self, text: str) -> str:
        """`text` with `[secret:NAME]` for each secret. Its lines keep their numbers."""
        parts, position = [], 0
        for start, end, mask in self.spans(text):
            parts += [text[position:start], mask]
            position = end
        return "".join([*parts, text[position:]])

    def unmask(self, text: str, source: str) -> str:
        """Put back the secrets in `text`, which a model wrote after reading `source` masked."""
        if not _MASK.search(text):
            return text
        meanings: dict[str, set[str]] = {mask: {mask} for mask in _MASK.findall(source)}
        for start, end, mask in self.spans(source):
            meanings.setdefault(mask, set()).add(source[start:end])

        def meaning(mask: re.Match[str]) -> str:
            if len(values := meanings.get(mask[0], set())) != 1:
                raise ToolError(
                    f"{mask[0]} stands for a secret and cannot be written here. "
                    "Have the code read it from the environment, or ask the user to fill it in."
                )
            return next(iter(values))

        return _MASK.sub(meaning, text)

    def refuse_exposure(self, before: str, after: str) -> None:
        """Stop an edit that moves a password out of its URL, where alone it is recognised."""
        if not (passwords := {url["secret"] for url in _url_passwords(before)}):
            return
        shown = self.mask(before)
        newly_shown = "\n".join(set(self.mask(after).split("\n")) - set(shown.split("\n")))
        if any(password in newly_shown and password not in shown for password in passwords):
            raise ToolError("Nothing was changed: that would expose a password. Ask the user to move it.")


def _env_files(folder: Path) -> list[Path]:
    """Those that `folder` has or may get, and the `.env` of each folder in it."""
    names = set(ENV_FILES)
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, MOST_LISTED):
            if entry.is_dir(follow_symlinks=False) and os.access(f"{entry.path}/.env", os.R_OK):
                names.add(f"{entry.name}/.env")
            elif is_env_file(entry.name):
                names.add(entry.name)
    return [folder / name for name in sorted(names)]


def _is_secret_name(name: str) -> bool:
    name = name.upper().replace("-", "_").replace(".", "_")
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def _names_a_file(value: str) -> bool:
    looks_like_one = re.fullmatch(r"[\w./~ -]+\.(json|pem|key|p12)", value)
    return bool(looks_like_one) or (os.path.isabs(value) and os.path.exists(value))  # noqa: PTH110, PTH117


def _url_passwords(text: str) -> Iterator[re.Match[str]]:
    for url in _URL_PASSWORD.finditer(text):
        if not (_TEMPLATE.fullmatch(url["secret"]) or _EXAMPLE_PASSWORD.fullmatch(url["secret"])):
            yield url


def _as_a_password(names: Iterable[str], word: str) -> re.Pattern[str]:
    """Finds `word` after one of its `names`, set or quoted after a secret-like one, or alone on a line."""
    own_name = "|".join(map(re.escape, names))
    return re.compile(
        rf"""(?:{own_name})['"\]]*[ \t]*[:=][ \t]*['"]?({word})(?![\w:])"""
        rf"""|(?:PASSWORD|SECRET|TOKEN)(?:=|: +)({word})(?![\w:])"""
        rf"""|(?i:password|passwd|pwd|secret|token|api_?key)['"\]]*[ \t]*[:=][ \t]*['"]({word})['"]"""
        rf"""|^['"]?({word})['"]?\r?$""",
        re.MULTILINE,
    )
