"""Secrets that are known by where they stand: after a name, in a URL, or in a private key.

Every pattern starts at a fixed word and reads a bounded or unshared stretch, so time stays linear.
"""

import re
from collections.abc import Iterator

from codegem_jupyter.secrets.values import LONGEST, TEMPLATE, is_secret, is_words, kind_of, looks_random

LONGEST_NAME = 60

# Searched in lower case: the end of a secret-like name, and what joins it to a value.
_NAME_END = re.compile(
    rb"""(?:pass|pwd|secret|token|key|auth|credential|_pw|_pat)[\w.-]{0,30}+
        (?P<joint> (?:\\?["'])?\]?[ \t]{0,40}+
                   (?: :[ ]?[\w.\[\]]{1,30}+(?:[ ]\|[ ]none)?[ ]=(?=[ ]) | := | => | <- | [!=]== ? | [:=] )
                 | ["'],(?=[ ]?["']) | [ ](?=[^\s=:]) | > )""",
    re.VERBOSE,
)
_MASK_END = re.compile(r"secret:[\w.-]{1,200}+\]")  # a piece of output may begin within a mask
_NAME_START = re.compile(r"[\w.-]*", re.ASCII)  # matched backwards
_QUOTED = re.compile(
    rf"""[ \t]{{0,40}}+(?:(?:SecretStr)?\(\s{{0,80}}+)?[bru]?
        (?: \\"(?:Bearer[ ]|Basic[ ]|Token[ ])?([^"\\\n]{{1,{LONGEST}}}+)\\"  # code within JSON
          | "(?:"")?(?:Bearer[ ]|Basic[ ]|Token[ ])?((?:[^"\\\n]|\\.){{1,{LONGEST}}}+)"
          | '(?:'')?(?:Bearer[ ]|Basic[ ]|Token[ ])?((?:[^'\\\n]|\\.){{1,{LONGEST}}}+)' )""",
    re.VERBOSE,
)
_BARE = re.compile(
    r"""[ \t]{0,40}+(?:(?:Bearer|Basic|[Tt]oken) )?((?:[^\s'"`\\,;&<>()\[\]{}]|[;&](?![\w ]{1,30}=)\b)++)"""
)
_REST_OF_LINE = re.compile(r"""[ \t]{0,40}+([^\s'"]++)(?=[ \t]{0,40}+(?:\r?\n|\Z)|[ \t]{1,40}+#)""")
_LINE_START = re.compile(r"(?:\A|\n)[ \t#;-]*(?:export |%env |ENV )?\Z")
_CODE = re.compile(r"[-*&!@:$]{,2}[A-Za-z_][\w.]*+(?:[(\[].*)?[)\]}:,;.]*|[(\[{].*|-?[\d.]{,5}[,)]?")
_VARIABLE = re.compile(r"(?i)pass|pw|secret|token|key|[._]")
# `grep` and `cat -n` put a place before the line.
_INI_SETTING = re.compile(
    r"""^(?:[\w./-]{1,200}\.(?:ini|cfg|cnf|conf|properties)[:-])?(?:[ ]{,6}\d{1,6}[\t:-])?(?:[;#][ ]?)?
        ([\w.-]{1,60}+)[ \t]{,40}+=[ \t]{,40}+(?!await[ ])
        ([A-Za-z]{1,40}+(?:[ ](?!if[ ]|or[ ])[A-Za-z]{1,40}+){,9}+)[ \t]{,40}+(?:[;#]|\r?$)""",
    re.VERBOSE | re.MULTILINE,
)
_INI_SECTION = re.compile(r"""^\[[A-Za-z][\w .:"/-]{,80}+\]\r?\n((?:[ \t]++[^\n]*+\n?)++)""", re.MULTILINE)

# Digits and then a separator are a port, as in the row `http://host:80,ann@example.org`.
# What comes before `@sha256:` is the tag of a container image.
_URL_PASSWORD = re.compile(
    r"""://(?P<user>[^\s:/'"\[,<>|)]{0,256}):(?!\d+[,;?#|)\]>])(?P<secret>[^\s/'"]{1,4096})"""
    r"@(?!sha256:)(?P<host>[\w.-]*)"
)
_EXAMPLE_PASSWORD = re.compile(r"(your|my)?[_-]?(password|passwd|pass|pwd|pw|secret|token)", re.IGNORECASE)
_OTHER_PLACES = {
    re.compile(r"Bearer ([\w.~+/=-]{16,}+)"): "token",
    re.compile(r"sig=(?<=[?&]sig=)([\w%+/=]{40,}+)"): "token",  # a signed Azure address
    re.compile(r"hooks\.slack\.com/services/\w++/\w++/(\w++)"): "token",
    re.compile(r"""username["']: ?["'][\w.-]++["'],\s{,40}+["']key["']: ?["'](\w++)"""): "token",  # Kaggle
    re.compile(r"/api/webhooks/\d++/([\w-]++)"): "token",
    re.compile(r"""uth=?\((?:"[^"\n]{,80}"|'[^'\n]{,80}'), ?["']([^"'\n]{1,200})["']\)"""): "password",
}

_KEY_HEADING = re.compile(r"-----BEGIN [A-Z\d ]{,30}PRIVATE KEY(?: BLOCK)?-----")
# The lines may be parted by escapes, quotes or comment signs, and some may have been masked already.
_KEY_LINE = re.compile(
    r"""(?:[\s"',#>]|\\+[nr]|\\|\+\s|b(?=["'])){,200}+
        (?: (?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{,200}+ | \[secret:[\w.-]++\]
          | ([A-Za-z\d+/=]{16,}+ | [A-Za-z\d+/=]++(?=[\s"',\\nr#>+]{1,200}+-----END|\s+=)) )""",
    re.VERBOSE,
)


def url_passwords(text: str) -> Iterator[re.Match[str]]:
    for url in _URL_PASSWORD.finditer(text):
        if not (TEMPLATE.fullmatch(url["secret"]) or _EXAMPLE_PASSWORD.fullmatch(url["secret"])):
            yield url


def private_key_lines(text: str) -> Iterator[tuple[int, int]]:
    """Line by line, so that the lines of a file keep their numbers."""
    position = 0
    while heading := _KEY_HEADING.search(text, position):
        position = heading.end()
        while line := _KEY_LINE.match(text, position):
            position = line.end()
            if line[1]:
                yield line.span(1)


def named_values(text: str) -> Iterator[tuple[str, int, int]]:
    """Each secret that follows a name: that name, and the secret's start and end."""
    lowered, position = text.encode("ascii", "replace").lower(), 0  # one byte for each character
    while found := _NAME_END.search(lowered, position):
        position, word = found.end(), found.start()
        start = word - len(_NAME_START.findall(text[max(word - LONGEST_NAME, 0) : word][::-1])[0])
        name, joint = text[start : found.start("joint")], text[found.start("joint") : position]
        is_data = name.lower() == "key" and joint[0] in "\"'"  # a record's key, however random
        is_mask = _MASK_END.match(text, start) or text.endswith("[secret:", 0, start)
        if is_data or is_mask or not kind_of(name):
            continue
        if value := _QUOTED.match(text, position):
            span = value.span(value.lastindex or 0)
            is_found = _is_quoted_secret(name, joint, text[slice(*span)])
        elif value := _unquoted(text, start, position):
            span = value.span(1)
            is_found = _is_bare_secret(name, joint, value, text[start - 1 : start])
            position = span[1] if span[1] - span[0] > LONGEST_NAME else position  # or it is read again
        if value and is_found:
            position = span[1]
            yield name.lstrip("-").rpartition(".")[2], *span
    if b"pass" in lowered or b"pw" in lowered:
        yield from _plain_words(text)
    for pattern, name in _OTHER_PLACES.items():
        yield from ((name, *match.span(1)) for match in pattern.finditer(text) if is_secret(name, match[1]))


def _plain_words(text: str) -> Iterator[tuple[str, int, int]]:
    """As in an INI file's `password = sunshine`, at the margin or below a heading. Indented, it is code."""
    settings = [(0, found) for found in _INI_SETTING.finditer(text)]
    for section in _INI_SECTION.finditer(text):
        lines = re.finditer(r"\S.*", section[1])
        settings += [
            (section.start(1) + it.start(), found) for it in lines if (found := _INI_SETTING.match(it[0]))
        ]
    for offset, found in settings:
        name, value = found.groups()
        if kind_of(name) == "password" and is_secret(name, value):
            yield name.rpartition(".")[2], offset + found.start(2), offset + found.end(2)


def _is_quoted_secret(name: str, joint: str, value: str) -> bool:
    # `getenv("API_KEY", "…")` and `%env API_KEY "…"` look like any list or sentence.
    is_loose = joint.endswith((",", " ", ">")) and not joint.endswith("=>")
    return is_secret(name, value) and (not is_loose or name.startswith("--") or looks_random(value))


def _unquoted(text: str, name_start: int, position: int) -> re.Match[str] | None:
    """A password on a line of its own may hold any sign; elsewhere a comma or a bracket ends it."""
    value = _BARE.match(text, position)
    if not value or not _LINE_START.search(text[max(name_start - 80, 0) : name_start]):
        return value
    line = _REST_OF_LINE.match(text, position)
    return line if line and not re.search(r"[;&,][\w ]{1,30}=|[,;]$|\\n", line[1]) else value


def _is_bare_secret(name: str, joint: str, match: re.Match[str], before: str) -> bool:
    """Without quotes, the value may as well be a variable, a type or the next word of a sentence."""
    value, after = match[1], match.string[match.end() : match.end() + 2]
    if not is_secret(name, value) or after[:1] in ("(", "["):
        return False
    if joint == ">":
        return before == "<" and after == "</"
    if joint == " " and not name.startswith("--"):
        return looks_random(value) and (name.isupper() or kind_of(name) == "password")
    if joint.strip("\"'] \t") not in ("=", ":", "") or value[0] in "=:":
        return False
    if not _CODE.fullmatch(value):
        return looks_random(value) or (value.isascii() and not is_words(value.strip("*`!?")))
    if looks_random(value):
        return not re.search(r"[(\[]", value) and not is_words(value.partition(".")[0])
    return _is_setting(name, joint, match, before, after)


def _is_setting(name: str, joint: str, match: re.Match[str], before: str, after: str) -> bool:
    """Whether a value that could be a variable's name stands where configuration would, and code not."""
    value = match[1]
    is_word = is_words(value) and not (kind_of(name) == "password" and re.search(r"\d", value))
    if not re.fullmatch(r"[A-Za-z][\w.]*", value) or (is_word and kind_of(name) != "password"):
        return False
    if name.startswith("--"):
        return not is_word or joint == "=" or after in ("", " -") or after[0] in "\r\n"
    if joint == "=" and (name.isupper() or before in (";", "?", "&") or after[:1] in (";", "&")):
        return not is_word or not _VARIABLE.search(value)  # the environment, or a connection string
    if joint == ":" and match.re is _REST_OF_LINE:  # YAML, unless it is a type
        return "." not in value and (not is_word or (value.isalpha() and value.islower()))
    return not is_word and not _VARIABLE.search(value)
