"""The variables and files that exist to hold secrets, and what such files say."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from codegem_jupyter.secrets.values import is_secret, looks_random

_PROVIDERS = ("GEMINI", "GOOGLE", "OPENAI", "OLLAMA", "LLAMA", "LLAMACPP", "LMSTUDIO", "VLLM")
KEY_VARIABLES = {*(f"{provider}_API_KEY" for provider in _PROVIDERS), "LM_API_TOKEN"}  # no child gets these
ENV_FILES = (".env", ".env.local", ".env.development", ".env.production", ".envrc")
MOST_LISTED = 1_000  # names in a folder, when looking for more such files

_CREDENTIALS_NAME = re.compile(
    r"""[._]netrc | \.(pypirc|npmrc|pgpass|my\.cnf|git-credentials|databrickscfg|s3cfg|boto|htpasswd)
      | \.(vault-token|renviron) | pgpass\.conf | rclone\.conf | kubeconfig | \.?credentials
      | id_(rsa|dsa|ecdsa|ed25519)([_-]\w+)? | (kaggle|token|keyfile|(sa|gcp|api)[_-]?key)\.json
      | .*\.(key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx) | (?!.*(cert|chain|pub|bundle)|ca\.).*\.pem
      | (.*[._-])?(secrets?|credentials|creds)(\.\w+)?\.(toml|ya?ml|json|ini|cfg)
      | (.*service[_-]?account|client_secret|.*-adminsdk-).*\.json
      | .*-\d{6}-[\da-f]{12}\.json  # as Google Cloud names a downloaded key
    """,
    re.VERBOSE,
)
_CREDENTIALS_PLACE = re.compile(
    r"""/(?: \.ssh/(?!config$|known_hosts|authorized_keys|.*\.pub$) | \.gnupg/ | \.aws/(sso|cli)/cache/
           | (\.kube/config|\.docker/config\.json|gh/hosts\.yml|huggingface/(stored_)?tokens?)$
           | (gcloud|\.azure)/[^/]*(token|credential) )""",
    re.VERBOSE,
)
_EXAMPLE = re.compile("example|sample|template|dist")
_ENV_LINE = re.compile(
    r"""^[ \t]*+(?:export[ \t]+)?([\w.-]++)[ \t]*+=(?:[ \t]*"((?:\\.|[^"\\])*+)"|[ \t]*'([^']*+)'|(.*))""",
    re.MULTILINE,
)
_INI_KINDS = (".cfg", ".cnf", ".conf", ".ini", ".properties")
_SETTINGS_KINDS = (*_INI_KINDS, ".yaml", ".yml")
_BARE_SETTING = re.compile(r"""^[ \t#;-]*+([\w.-]++)[ \t]*+[:=][ \t]*+([^\s'"&*!|>\[{#].*)""", re.MULTILINE)
_NETRC_PASSWORD = re.compile(r"(?<!\S)password[ \t]+(\S+)")


def child_environment() -> dict[str, str]:
    """The current environment without the keys of model providers."""
    return {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES}


def is_env_file(name: str) -> bool:
    """Whether a file of this name holds real settings, as opposed to an example of them."""
    is_env = name == ".envrc" or name.startswith(".env.") or name.endswith(".env")
    return is_env and not _EXAMPLE.search(name)


def is_credentials_file(path: Path | str) -> bool:
    """Whether its name and folder say that `path` holds a login or a private key. Nothing is opened."""
    whole = "/" + str(path).replace(os.sep, "/").lower()
    name = whole.rpartition("/")[2]
    if _CREDENTIALS_NAME.fullmatch(name):
        return not re.search(rf"(?<![a-z])(?:{_EXAMPLE.pattern})(?![a-z])", name)
    return bool(_CREDENTIALS_PLACE.search(whole))


def secret_files(folder: Path) -> list[Path]:
    """Those that `folder` has or may get, and the `.env` of each folder in it."""
    names = {*ENV_FILES, ".streamlit/secrets.toml", ".aws/credentials", ".kaggle/kaggle.json"}
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, MOST_LISTED):
            if entry.is_dir(follow_symlinks=False) and os.access(f"{entry.path}/.env", os.R_OK):
                names.add(f"{entry.name}/.env")
            elif (
                is_env_file(entry.name) or is_credentials_file(entry.name) or entry.name.endswith(_INI_KINDS)
            ):
                names.add(entry.name)
    return [folder / name for name in sorted(names)]


def env_variables(text: str) -> Iterator[tuple[str, str]]:
    """The names and values in a `.env` file, and then those that are commented out."""
    comments = re.findall(r"^[ \t]*+#+(.*)", text, re.MULTILINE)
    for part in (text, *comments):
        for name, double_quoted, single_quoted, bare in _ENV_LINE.findall(part):
            yield name, double_quoted or single_quoted or _without_comment(bare)
            yield name, double_quoted.replace("\\n", "\n").replace('\\"', '"')


def secrets_by_format(path: Path, text: str) -> Iterator[tuple[str, str]]:
    """The names and secrets that only the kind of file gives away: in code, `password = word` is none."""
    is_credentials = is_credentials_file(path)
    if is_credentials or path.suffix.lower() in _SETTINGS_KINDS:
        for name, bare in _BARE_SETTING.findall(text):
            if is_secret(name, value := _without_comment(bare)):
                yield name, value
    if is_credentials:
        yield from (("key", word) for word in re.findall(r"[\w+/-]{20,}=*", text) if looks_random(word))
    if path.name.endswith("netrc"):
        yield from (("password", word) for word in _NETRC_PASSWORD.findall(text))
    if "pgpass" in path.name:
        rows = (line.split(":", 4) for line in text.splitlines())
        yield from (("password", row[4]) for row in rows if len(row) == 5)


def _without_comment(value: str) -> str:
    return re.split(r"\s#", value, maxsplit=1)[0].strip()
