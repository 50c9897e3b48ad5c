"""Whether a value is a secret, given its name. The vaguer the name, the more random the value must look."""

import os
import re
from functools import lru_cache
from typing import Literal

SHORTEST = 8
SHORTEST_PASSWORD = 4
LONGEST = 4_096

Kind = Literal["password", "secret", "token", "vague"]
MASK = re.compile(r"\[secret:[\w.-]+\]")

# Names with a secret-like word, whose values are ordinary: masking those would garble code and data.
_HARMLESS_NAME = re.compile(
    r"(^|_)(PUBLIC|PUB|PUBLISHABLE|SORT|PARTITION|PRIMARY|FOREIGN|CACHE|OBJECT|GPG|GIT_CONFIG|JOIN|MERGE|GROUP"
    r"|INDEX|ROW|UNIQUE|IDEMPOTENCY|ROUTING|S3|HOST|(SPREAD)?SHEET|SOCKET)_?KEY"
    r"|(^|_)(EOS|BOS|PAD|UNK|SEP|MASK|CLS|PAGE|NEXT|CONTINUATION)_TOKEN"
    r"|_(FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|EMAIL|TYPE|METHOD|MODE|PREFIX"
    r"|COLUMN|COL|FIELD|TTL|EXPIRY|TIMEOUT|SECONDS|LENGTH|LIMIT|ENABLED|PROVIDER|BACKEND|ALGORITHM|REGION"
    r"|HASH|DIGEST|FINGERPRINT|ARN|VERSION)$|(?<!ACCESS_KEY)(?<!SECRET)_ID$"
)
_KINDS: dict[Kind, re.Pattern[str]] = {
    "password": re.compile(
        r"(PASS_?(WORD|WD|PHRASE)|_PWD?|(^|_)(DB|SQL|PG|SMTP|MAIL|USER|ADMIN)_?PASS)_?\d*$"
    ),
    "secret": re.compile(r"(SECRET|(API|ACCESS|PRIVATE|SECRET|ACCOUNT|ENCRYPTION)_?KEYS?)_?\d*$"),
    "token": re.compile(
        r"(TOKEN|CREDENTIALS?|AUTHORIZATION|AUTH_?KEY|CONNECTION_?STRING|_PAT|(^|_)PASS)_?\d*$"
    ),
    "vague": re.compile(
        r"(PASSWORD|PASSWD|SECRETS?|TOKEN|CREDENTIALS?|(^|_|API)KEYS?|(^|_)(PASS|AUTH|PAT)|_PWD?)\d*(_|$)"
    ),
}
# What stands where a secret would: `{password}`, `$TOKEN`, `%s`, `<key>`, `***`, a mask, a PEM heading.
TEMPLATE = re.compile(
    r"""[$#]?\{[^",]*\}|\$[A-Z_]+|\$[a-z_]+|\$?\(.*\)|%(\(\w+\))?s|%\w+%|<.*>|\[[\w:.-]*\]|[*xX.…]+"""
    r"|\$[A-Z][A-Z\d]*(_[A-Z\d]+)+|(?i:your[_-][a-z_-]+)|-----[A-Z ]+-----"
)
_INCOMPLETE = re.compile(
    r"\[secret:|\{[\w. ]*+\}|\{\{|\$[{(]|%\(\w++\)s|<[\w |/-]++>|\.\.\.|\*\*\*|(?i:xxxx)|://|-----"
    r"|^[\s,)]|\s$|^\+[\w.]*\+$"  # between two strings, as in `"password: " + word + "!"`
)
# Words by which a value speaks of a secret, as a label, an example or the name of a variable does.
_ABOUT_A_SECRET = re.compile(
    r"(?i)pass|pwd|secret|token|(?<![a-z])(api)?key|credential|your|example|dummy|fake|change.?(me|it)"
    r"|placeholder|redacted"
    r"|(?<![a-z])(none|null|true|false|empty|test|foo|bar|todo|str(ing)?|bytes|bool(ean)?|object|required"
    r"|optional|default|hidden|unknown|undefined|ollama|lm-studio|needed|unused)(?![a-z])"
)
_WORD = re.compile(
    r"(?:[a-z]{1,16}+|[A-Z]{1,16}+|[a-z]{,12}+(?:[A-Z]{1,5}+[a-z]{2,14}+){1,12}[A-Z]{,4})?(?:\d\d?|(?:19|20)\d\d)?"
)
_CONSONANTS = re.compile(r"(?i)[b-df-hj-np-tv-xz]{6}")
_UUID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_HASH = re.compile(r"(?i)(?:[a-z_]++[-:]){,9}[\da-f-]++")
_DOTTED_NAME = re.compile(r"[A-Za-z_]++([.:][A-Za-z_]++){2,}")
_FILE = re.compile(r"[\w./~ -]+\.(json|pem|key|p12|txt|ya?ml|py)|(~|\.\.?)/.*")


@lru_cache(maxsize=1024)
def kind_of(name: str) -> Kind | None:
    """What a name says of its value; None if nothing secret."""
    if name in ("pwd", "Pwd"):  # `PWD` is the working directory
        return "password"
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()
    if _HARMLESS_NAME.search(name):
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(name)), None)


def is_secret_variable(name: str, value: str) -> bool:
    """For the environment and `.env` files. They hold no examples or labels, so the name mostly decides."""
    if not (kind := kind_of(name)) or _names_a_file(value):
        return False
    return kind != "vague" or not is_words(value)


def is_secret(name: str, value: str) -> bool:
    """For a literal in code or output, or a variable in the kernel."""
    kind = kind_of(name)
    if not kind or not (SHORTEST_PASSWORD if kind == "password" else SHORTEST) <= len(value) <= LONGEST:
        return False
    if TEMPLATE.fullmatch(value) or _INCOMPLETE.search(value) or _names_a_file(value):
        return False
    if kind == "vague":  # `row_key` holds a hash, and `WEATHER_KEY` a key that looks like one
        return looks_random(value) and (name.isupper() or not _HASH.fullmatch(value))
    if kind == "token":
        is_qualified = name.lower() not in ("token", "pass") and re.fullmatch(r"[\w.+/=:-]+", value, re.ASCII)
        return looks_random(value) or bool(is_qualified and re.search(r"\d", value) and not is_words(value))
    if " " in value:  # a passphrase, or else a message
        return kind == "password" and value.isascii() and not _ABOUT_A_SECRET.search(value)
    if _DOTTED_NAME.fullmatch(value) and is_words(value):
        return False
    if not is_words(value):
        return True
    has_number = kind == "password" and bool(re.search(r"\d", value))
    return has_number or not (_ABOUT_A_SECRET.search(value) or (value.isupper() and "_" in value))


def is_words(value: str) -> bool:
    """Whether it reads like `customer_id`, `us-east-1` or `orderDate`."""
    return all(map(_WORD.fullmatch, re.split(r"[-_./:, ]+", value))) and not _CONSONANTS.search(value)


def looks_random(value: str) -> bool:
    """Whether it has a long stretch that no one would choose as a name."""
    if not re.fullmatch(r"[\w.+/=:~%|-]+…?", value, re.ASCII):
        return False
    stretches = re.findall(r"[A-Za-z\d]{12,}" if len(value) < 28 else r"[A-Za-z\d]{9,}", value)
    return bool(_UUID.fullmatch(value)) or any(map(_is_jumbled, stretches))


def _is_jumbled(stretch: str) -> bool:
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", stretch)
    is_choppy = len(pieces) >= 4 and len(stretch) < 3.5 * len(pieces)
    is_unspeakable = len(stretch) >= 20 and bool(_CONSONANTS.search(stretch))
    return (is_choppy or is_unspeakable or sum(map(str.isdigit, pieces)) >= 3) and not is_words(stretch)


def _names_a_file(value: str) -> bool:
    if _FILE.fullmatch(value):
        return True
    return os.path.isabs(value) and (is_words(value) or os.path.exists(value))  # noqa: PTH110, PTH117
