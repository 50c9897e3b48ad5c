"""The entries of the setting `mcp_servers`, checked."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from codegem_jupyter.errors import CodeGemError, unknown
from codegem_jupyter.models.providers import is_loopback
from codegem_jupyter.tools.urls import is_web_address

_KEYS = {"command": ("command", "args", "env", "tools"), "url": ("url", "headers", "auth", "tools")}


@dataclass(frozen=True)
class ServerConfig:
    name: str
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    auth: str = ""
    tools: list[str] | None = None  # None: all that the server has

    @classmethod
    def parse(cls, name: str, entry: Mapping[str, Any]) -> "ServerConfig":
        try:
            if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII)):
                raise CodeGemError("A server's name is a letter, then up to 31 letters, digits, `_` or `-`.")
            config = cls(name, **_values(entry))
            if config.url:
                _check_http(config)
        except CodeGemError as error:
            raise CodeGemError(f"In mcp_servers[{name!r}]: {error}") from None
        return config


def _values(entry: Mapping[str, Any]) -> dict[str, Any]:
    transports = [key for key in _KEYS if entry.get(key)]
    if len(transports) != 1:
        raise CodeGemError("Give either `command`, a program to start, or `url`, a server to connect to.")
    keys = _KEYS[transports[0]]
    if strangers := [key for key in entry if key not in keys]:
        raise CodeGemError(unknown("key", strangers[0], keys))
    readers = {"args": _list, "tools": _list, "env": _table, "headers": _table}
    return {key: readers.get(key, _text)(key, value) for key, value in entry.items()}


def _text(key: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise CodeGemError(f"`{key}` takes text, not {type(value).__name__}.")
    return str(os.fspath(value))


def _list(key: str, value: object) -> list[str]:
    if not isinstance(value, list | tuple):
        raise CodeGemError(f'`{key}` takes a list, such as ["a", "b"].')
    return [_text(key, item) for item in value]


def _table(key: str, value: object) -> dict[str, str]:
    """With `${NAME}` taken from the environment, so that no token has to be stored."""
    if not isinstance(value, Mapping):
        raise CodeGemError(f'`{key}` takes a table, such as {{"NAME": "value"}}.')
    return {
        _text(key, name): re.sub(r"\$\{(\w+)\}", _variable, _text(f"{key}.{name}", item))
        for name, item in value.items()
    }


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise CodeGemError(f"The environment variable {match[1]} is not set.")
    return os.environ[match[1]]


def _check_http(config: ServerConfig) -> None:
    if not is_web_address(config.url):
        raise CodeGemError("`url` takes an http:// or https:// address.")
    for name, value in config.headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not re.fullmatch(r"([!-~]+( +[!-~]+)*)?", value):
            raise CodeGemError(f"The header {name!r} must be one line of ASCII, with no space at either end.")
    if config.auth not in ("", "google"):
        raise CodeGemError(unknown("auth", config.auth, ["google"]))
    address = urlsplit(config.url)
    is_google = address.scheme == "https" and str(address.hostname).endswith(".googleapis.com")
    if config.auth and not (is_google or is_loopback(config.url)):
        raise CodeGemError("Google credentials are sent only to https://*.googleapis.com or to this machine.")
