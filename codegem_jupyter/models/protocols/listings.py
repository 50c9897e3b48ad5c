"""What each OpenAI-compatible server says of its models. The protocol itself gives only their names."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.errors import BadKeyError, NotFoundError, RefusedError, ServerError
from codegem_jupyter.models.protocols.client import LOCAL_CONTEXT, ModelInfo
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
        named = (info for model in chat_models for info in _from_lmstudio(model))
        return sorted(named, key=lambda info: info.dormant)
    answer = await connection.fetch("/models")
    listed = [
        _from_listing(model) for model in (answer if isinstance(answer, list) else answer["data"] or ())
    ]
    if provider.listing == "llamacpp" and len(listed) == 1:
        name = listed[0].name  # the file's path, unless the server was given an alias
        short = replace(listed[0], name=PurePath(name).name if name.endswith(".gguf") else name)
        return [_with_props(short, await _optional(connection, "/../props"))]
    return [info for info in listed if "embed" not in info.name.lower()]


async def describe(connection: Connection, name: str, context: int) -> ModelInfo:
    """`context` is the window that the user has set, or 0."""
    provider = connection.provider
    if provider.listing == "llamacpp":  # it takes any name, and as a router answers once that has loaded
        props = await _optional(connection, f"/../props?model={quote(name)}", slow=True)
        return _with_props(ModelInfo(name), props)
    try:
        listed = await list_models(connection)
    except (RefusedError, BadKeyError, ServerError) as error:
        if isinstance(error, BadKeyError) and not provider.is_generic:
            raise
        return ModelInfo(name)  # a key may be good for chat alone
    for info in listed:
        if _plain(info.name) != _plain(name):
            continue
        if provider.listing == "docker":  # it lists the packaged window, which is only a default
            info = replace(info, context=await _configured(connection, name) or context or info.context)
        return await _load(connection, info, context) if info.dormant else replace(info, name=name)
    if provider.lists_all:
        raise NotFoundError(f"{connection.provider.title} has no model {name!r}.")
    return ModelInfo(name)


def _plain(name: str) -> str:
    return name.lower().removeprefix("docker.io/").removeprefix("models/").removesuffix(":latest")


async def _configured(connection: Connection, name: str) -> int:
    """The window from `docker model configure --context-size`, or 0. Older runners do not tell."""
    with suppress(RefusedError), connection.understood():
        for entry in await connection.fetch("/../_configure") or ():
            if _plain(entry["Model"]) == _plain(name) and (size := _dig(entry, "Config", "context-size")):
                return max(0, int(size))
    return 0


async def _load(connection: Connection, info: ModelInfo, context: int) -> ModelInfo:
    """Have LM Studio load a model. Left to itself, it would allocate a few thousand tokens."""
    context = context or LOCAL_CONTEXT
    context = min(context, info.context or context)
    await connection.fetch(
        "/../api/v1/models/load", {"model": info.name, "context_length": context}, slow=True
    )
    return replace(info, context=context)


async def _optional(connection: Connection, path: str, *, slow: bool = False) -> JSONObject:
    """The answer of a route that older servers, and proxies in front of them, do not have."""
    try:
        answer = await connection.fetch(path, slow=slow)
    except RefusedError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _from_listing(model: JSONObject) -> ModelInfo:
    context = (
        model.get("max_model_len")  # vLLM
        or _dig(model, "meta", "n_ctx")  # llama.cpp
        or _dig(model, "dmr", "context_window")  # Docker
        or model.get("context_length")  # OpenRouter, Together
        or model.get("context_window")  # Groq
        or model.get("max_context_length")  # Mistral
    )
    output = _dig(model, "top_provider", "max_completion_tokens") or model.get("max_completion_tokens")
    inputs, parameters = _dig(model, "architecture", "input_modalities"), model.get("supported_parameters")
    return ModelInfo(
        model["id"],
        context or 0,
        output or 0,
        tools="tools" in parameters if parameters else _dig(model, "capabilities", "function_calling"),
        vision="image" in inputs if inputs else _dig(model, "capabilities", "vision"),
        family=model.get("root") or _dig(model, "dmr", "architecture") or "",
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


def _from_lmstudio(model: JSONObject) -> Iterator[ModelInfo]:
    """The model, and each instance that `lms load --identifier` has given a name of its own."""
    instances = model.get("loaded_instances") or ()
    allocated = [_dig(instance, "config", "context_length") for instance in instances]
    abilities = model.get("capabilities") or {}
    info = ModelInfo(
        model["key"],
        context=min(filter(None, allocated), default=model.get("max_context_length") or 0),
        tools=abilities.get("trained_for_tool_use"),
        thinking=bool(abilities.get("reasoning")),
        vision=abilities.get("vision"),
        family=model.get("architecture") or "",
        dormant=not allocated,
    )
    yield info
    for instance, context in zip(instances, allocated, strict=True):
        if (name := instance.get("id", info.name)) != info.name:
            yield replace(info, name=name, context=context or info.context, family=info.family or info.name)


def _dig(record: JSONObject, outer: str, inner: str) -> Any:
    return table.get(inner) if isinstance(table := record.get(outer), dict) else None
