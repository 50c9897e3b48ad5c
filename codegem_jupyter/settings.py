"""Every setting, defined once. No file in a project changes one, since it may have come with a clone."""

import json
import os
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from codegem_jupyter.errors import CodeGemError, unknown
from codegem_jupyter.folders import config_file

Mode = Literal["sandbox", "ask", "auto", "read-only"]
ToolMode = Literal["native", "code", "json"]
Thinking = Literal["auto", "off", "on", "minimal", "low", "medium", "high", "xhigh"]

_SWITCH = {"true": True, "on": True, "yes": True, "1": True}
_SWITCH |= {"false": False, "off": False, "no": False, "0": False}


def _setting(default: Any, doc: str, *, least: int = 0, most: float = float("inf")) -> Any:
    return field(default_factory=lambda: default, metadata={"doc": doc, "least": least, "most": most})


@dataclass(frozen=True)
class Settings:
    model: str = _setting("", "`provider/name`. Unset: the project's last choice, or a local Gemma.")
    completion_model: str = _setting("", "The model that suggests code as you type. Unset: none does.")
    base_url: str = _setting("", "The model server's address. Unset: the provider's usual one.")
    mode: Mode = _setting("sandbox", "What runs unasked. Where there is no sandbox, `sandbox` is `ask`.")
    readable: tuple[str, ...] = _setting((), "Folders outside the project that the agent may read unasked.")
    context: int = _setting(0, "The window in tokens. 0: the model's own, or up to 32,768 locally.")
    thinking: Thinking = _setting("auto", "How hard the model thinks. `auto` is off for small local ones.")
    tool_mode: Literal["auto", ToolMode] = _setting("auto", "How tool calls travel.")
    temperature: float | None = _setting(None, "How freely tokens are drawn. Unset: the publisher's.", most=2)
    top_p: float | None = _setting(None, "The likeliest share to draw from. Unset: the publisher's.", most=1)
    seed: int | None = _setting(None, "Makes the draws repeatable. Unset: a new one each time.", most=2**30)
    max_steps: int = _setting(100, "The most model replies in one turn.", least=1)
    instructions: str = _setting("", "Your own text for the system prompt.")
    local_only: bool = _setting(False, "Refuse to send project content off this machine.")
    share_values: bool = _setting(True, "Let `@name`, `python` and cell outputs show values to the model.")
    command_timeout: int = _setting(60, "Seconds that a command or other tool gets by default.", least=1)
    max_command_timeout: int = _setting(300, "The most seconds that the model may ask for.", least=1)
    llama_server: str = _setting("", "A `llama-server` program for `embedded` models, in place of xllamacpp.")
    toolsets: tuple[Literal["web"], ...] = _setting((), "Further tools to offer.")
    mcp_servers: Mapping[str, Mapping[str, Any]] = _setting({}, "MCP servers whose tools to offer, by name.")
    searxng_url: str = _setting("", "Your SearXNG server, for `web_search` in place of ddgs.")
    browser: str = _setting("", "The Chromium program for the `browser` tool. Unset: the one found.")
    embedding_model: str = _setting("google/embeddinggemma-2", "The search encoder; `none` for words alone.")
    embedding_url: str = _setting("", "The loopback address of an encoder that runs in a server.")
    embedding_dimensions: Literal[128, 256, 512, 768] = _setting(256, "The length of each vector.")
    embedding_device: str = _setting("auto", "`cuda`, `mps` or `cpu`; `auto` tries them in that order.")
    scope: tuple[str, ...] = _setting((), "The files and folders to index. Unset: the whole project.")

    @classmethod
    def load(cls, *overrides: Mapping[str, object]) -> "Settings":
        """`config.toml`, then the `CODEGEM_` variables, then each of `overrides`; the later one wins."""
        settings = cls().updated(_from_file(), f"In {config_file()}: ")
        settings = settings.updated(_from_environment(), "In the CODEGEM_ variables: ")
        for layer in overrides:
            settings = settings.updated(layer)
        return settings

    def updated(self, values: Mapping[str, object], origin: str = "") -> "Settings":
        """A copy with `values` checked and applied. `None` leaves a setting as it is."""
        try:
            changes = {name: _checked(name, value) for name, value in values.items() if value is not None}
        except CodeGemError as error:
            raise CodeGemError(f"{origin}{error}") from None
        updated = replace(self, **changes)
        if self.model and updated.provider != self.provider and "base_url" not in changes:
            # An address belongs to its provider: another's key and prompts must not go there.
            return replace(updated, base_url="")
        return updated

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]


FIELDS: dict[str, Field[Any]] = {setting.name: setting for setting in fields(Settings)}


def set_model(layer: dict[str, object], model: str) -> None:
    """Change the model in one layer of settings, whose address goes if it was another provider's."""
    if Settings.load(layer).provider not in ("", model.partition("/")[0]):
        layer.pop("base_url", None)
    layer["model"] = model


def _from_file() -> dict[str, Any]:
    path = config_file()
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise CodeGemError(f"Cannot read {path}: {error}. Save it as TOML in UTF-8, or remove it.") from None


def _from_environment() -> dict[str, str]:
    return {
        name.removeprefix("CODEGEM_").lower(): value
        for name, value in os.environ.items()
        if name.startswith("CODEGEM_") and name != "CODEGEM_HOME" and value
    }


def _checked(name: str, value: object) -> Any:
    if name not in FIELDS:
        raise CodeGemError(unknown("setting", name, FIELDS))
    kind, limits = FIELDS[name].type, FIELDS[name].metadata
    converted = _convert(name, get_args(kind)[0] if isinstance(kind, UnionType) else kind, value)
    if isinstance(converted, int | float) and not limits["least"] <= converted <= limits["most"]:
        bound = f"at least {limits['least']}" if converted < limits["least"] else f"at most {limits['most']}"
        raise CodeGemError(f"The setting {name} must be {bound}, not {value!r}.")
    return converted


def _convert(name: str, kind: Any, value: object) -> Any:
    """`value` as the type `kind`; variables and flags give everything as text."""
    if get_origin(kind) is Literal:
        return _one_of(name, {str(choice): choice for choice in get_args(kind)}, value)
    if kind is bool:
        return _one_of(name, _SWITCH, value)
    if kind is int and str(value).removeprefix("-").isdecimal():
        return int(str(value))
    if kind is float and str(value).removeprefix("-").replace(".", "", 1).isdecimal():
        return float(str(value))
    if kind is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if get_origin(kind) is tuple and isinstance(value, str | list | tuple):
        items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
        return tuple(_convert(name, get_args(kind)[0], item) for item in items if item)
    if get_origin(kind) is Mapping and (table := _table_of_tables(value)) is not None:
        return table
    wanted = {int: "a whole number", float: "a number", str: "text", tuple: "a list"}
    raise CodeGemError(
        f"The setting {name} takes {wanted.get(get_origin(kind) or kind, 'a table of tables')}."
    )


def _one_of(name: str, choices: Mapping[str, object], value: object) -> object:
    if (spelled := str(value).lower()) not in choices:
        raise CodeGemError(unknown(name, value, choices))
    return choices[spelled]


def _table_of_tables(value: object) -> Mapping[str, Any] | None:
    try:
        table = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return None
    if isinstance(table, Mapping) and all(isinstance(row, Mapping) for row in table.values()):
        return table
    return None
