"""What each OpenAI-compatible server says of its models. The protocol itself gives only their names."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.connection import Connection
from codegem_jupyter.models.failures import NotFoundError, RefusedError
from codegem_jupyter.models.wire import Offer

_FAMILY_MARKERS = {
    "<|turn>": "gemma4",
    "<start_of_turn>": "gemma3",
    "named SmolLM, trained by Hugging Face. Your role": "smollm3",
}


async def offers(connection: Connection) -> list[Offer]:
    provider = connection.service.provider
    if provider == "lmstudio" and (
        models := (await _optional(connection, "/../api/v1/models")).get("models")
    ):
        chat_models = (model for model in models if model.get("type") != "embedding")
        loaded_first = sorted(chat_models, key=lambda model: not model.get("loaded_instances"))
        return [_from_lmstudio(model) for model in loaded_first]
    listed = [_from_listing(model) for model in (await connection.fetch("/models"))["data"] or ()]
    if provider == "llamacpp" and len(listed) == 1:
        name = listed[0].name  # the file's path, unless the server was given an alias
        short = replace(listed[0], name=PurePath(name).name if name.endswith(".gguf") else name)
        return [_with_props(short, await _optional(connection, "/../props"))]
    return [offer for offer in listed if "embed" not in offer.name.lower()]


async def describe(connection: Connection, name: str, context: int) -> Offer:
    provider = connection.service.provider
    if provider in ("llamacpp", "embedded"):  # these take any name
        return _with_props(Offer(name), await _optional(connection, f"/../props?model={quote(name)}"))
    try:
        listed = await offers(connection)
    except RefusedError:  # a key may be good for chat alone
        return Offer(name)
    for offer in listed:
        if offer.name.removeprefix("docker.io/").lower() in (name.lower(), f"{name.lower()}:latest"):
            return await _load(connection, offer, context) if offer.dormant else replace(offer, name=name)
    if provider in ("lmstudio", "vllm"):  # the others also answer to names that they do not list
        raise NotFoundError(f"{connection.service.title} has no model {name!r}.")
    return Offer(name)


async def _load(connection: Connection, offer: Offer, context: int) -> Offer:
    """Have LM Studio load a model. Left to itself, it would allocate a few thousand tokens."""
    context = min(context, offer.context or context)
    await connection.fetch(
        "/../api/v1/models/load", {"model": offer.name, "context_length": context}, slow=True
    )
    return replace(offer, context=context)


async def _optional(connection: Connection, path: str) -> JSONObject:
    """The answer of a route that older servers, and proxies in front of them, do not have."""
    try:
        answer = await connection.fetch(path)
    except RefusedError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _from_listing(model: JSONObject) -> Offer:
    context = (
        model.get("max_model_len")  # vLLM
        or _dig(model, "meta", "n_ctx")  # llama.cpp
        or _dig(model, "dmr", "context_window")  # Docker
        or model.get("context_length")
    )
    return Offer(
        model["id"], context or 0, family=model.get("root") or _dig(model, "dmr", "architecture") or ""
    )


def _with_props(offer: Offer, props: JSONObject) -> Offer:
    """llama.cpp drops tools without a word where the template has none, so only this tells."""
    template = props.get("chat_template")
    abilities = props.get("chat_template_caps") or {}
    families = (family for marker, family in _FAMILY_MARKERS.items() if marker in (template or ""))
    return replace(
        offer,
        context=_dig(props, "default_generation_settings", "n_ctx") or offer.context,
        tools=abilities.get("supports_tool_calls", "tool" in template if template else None),
        thinking="think" in template if template else None,
        vision=_dig(props, "modalities", "vision"),
        family=next(families, ""),
    )


def _from_lmstudio(model: JSONObject) -> Offer:
    allocated = [
        _dig(instance, "config", "context_length") for instance in model.get("loaded_instances") or ()
    ]
    abilities = model.get("capabilities") or {}
    return Offer(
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
