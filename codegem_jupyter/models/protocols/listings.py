"""What each OpenAI-compatible server says of its models. The protocol itself gives only their names."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.errors import NotFoundError, RefusedError
from codegem_jupyter.models.protocols.client import ModelInfo
from codegem_jupyter.models.protocols.connection import Connection

_FAMILY_MARKERS = {
    "<|turn>": "gemma4",
    "<start_of_turn>": "gemma3",
    "named SmolLM, trained by Hugging Face. Your role": "smollm3",
}


async def list_models(connection: Connection) -> list[ModelInfo]:
    provider = connection.provider
    own = await _optional(connection, "/../api/v1/models") if provider.listing == "lmstudio" else {}
    if chat_models := [model for model in own.get("models") or () if model.get("type") != "embedding"]:
        return sorted(map(_from_lmstudio, chat_models), key=lambda info: info.dormant)
    listed = [_from_listing(model) for model in (await connection.fetch("/models"))["data"] or ()]
    if provider.listing == "llamacpp" and len(listed) == 1:
        name = listed[0].name  # the file's path, unless the server was given an alias
        short = replace(listed[0], name=PurePath(name).name if name.endswith(".gguf") else name)
        return [_with_props(short, await _optional(connection, "/../props"))]
    return [info for info in listed if "embed" not in info.name.lower()]


async def describe(connection: Connection, name: str, context: int) -> ModelInfo:
    provider = connection.provider
    if provider.listing == "llamacpp":  # it takes any name
        return _with_props(ModelInfo(name), await _optional(connection, f"/../props?model={quote(name)}"))
    try:
        listed = await list_models(connection)
    except RefusedError:  # a key may be good for chat alone
        return ModelInfo(name)
    for info in listed:
        if info.name.removeprefix("docker.io/").lower() in (name.lower(), f"{name.lower()}:latest"):
            return await _load(connection, info, context) if info.dormant else replace(info, name=name)
    if provider.lists_all:
        raise NotFoundError(f"{connection.provider.title} has no model {name!r}.")
    return ModelInfo(name)


async def _load(connection: Connection, info: ModelInfo, context: int) -> ModelInfo:
    """Have LM Studio load a model. Left to itself, it would allocate a few thousand tokens."""
    context = min(context, info.context or context)
    await connection.fetch(
        "/../api/v1/models/load", {"model": info.name, "context_length": context}, slow=True
    )
    return replace(info, context=context)


async def _optional(connection: Connection, path: str) -> JSONObject:
    """The answer of a route that older servers, and proxies in front of them, do not have."""
    try:
        answer = await connection.fetch(path)
    except RefusedError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _from_listing(model: JSONObject) -> ModelInfo:
    context = (
        model.get("max_model_len")  # vLLM
        or _dig(model, "meta", "n_ctx")  # llama.cpp
        or _dig(model, "dmr", "context_window")  # Docker
        or model.get("context_length")
    )
    return ModelInfo(
        model["id"], context or 0, family=model.get("root") or _dig(model, "dmr", "architecture") or ""
    )


def _with_props(info: ModelInfo, props: JSONObject) -> ModelInfo:
    """llama.cpp drops tools without a word where the template has none, so only this tells."""
    template = props.get("chat_template")
    abilities = props.get("chat_template_caps") or {}
    families = (family for marker, family in _FAMILY_MARKERS.items() if marker in (template or ""))
    return replace(
        info,
        context=_dig(props, "default_generation_settings", "n_ctx") or info.context,
        tools=abilities.get("supports_tool_calls", "tool" in template if template else None),
        thinking="think" in template if template else None,
        vision=_dig(props, "modalities", "vision"),
        family=next(families, ""),
    )


def _from_lmstudio(model: JSONObject) -> ModelInfo:
    allocated = [
        _dig(instance, "config", "context_length") for instance in model.get("loaded_instances") or ()
    ]
    abilities = model.get("capabilities") or {}
    return ModelInfo(
        model["key"],
        context=min(filter(None, allocated), default=model.get("max_context_length") or 0),
        tools=abilities.get("trained_for_tool_use"),
        thinking=bool(abilities.get("reasoning")),
        vision=abilities.get("vision"),
        family=model.get("architecture") or "",
        dormant=not allocated,
    )


def _dig(record: JSONObject, outer: str, inner: str) -> Any:
    return (record.get(outer) or {}).get(inner)
