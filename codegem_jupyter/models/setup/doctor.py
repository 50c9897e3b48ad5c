"""Checking the set-up of models, and naming the cure for what is wrong."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

from codegem_jupyter.errors import CodeGemError, ModelError
from codegem_jupyter.events import Event, Progress
from codegem_jupyter.models import open_model
from codegem_jupyter.models.local.embedded import EmbeddedModel, check_gguf, find_program
from codegem_jupyter.models.setup.discovery import Survey, providers_in_use, survey
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import counted

LEAST_CONTEXT = 16_384
State = Literal["problem", "ok", "not in use"]  # in the order of listing


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    detail: str  # with the cure, for a problem


async def diagnose(settings: Settings) -> list[Finding]:
    """Check `settings.model` and every provider. It downloads nothing, and asks no model anything."""
    surveys = await survey(providers_in_use(settings), settings)
    return [
        *[finding async for finding in _check_model(settings)],
        *(_check_provider(found, settings) for found in surveys),
        _check_embedded(settings),
    ]


async def _check_model(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.model:
        yield Finding("model", "ok", "None is set: the first prompt takes a local Gemma, or asks.")
        return
    try:
        async with aclosing(open_model(settings)) as model:
            if isinstance(model, EmbeddedModel):
                yield _check_weights(model)
                return
            await model.start(_refuse_to_wait)
    except CodeGemError as error:
        yield Finding("model", "problem", str(error))
        return
    able = model.capabilities
    tools = "native tools" if able.tool_mode == "native" else f"tools as {able.tool_mode}"
    abilities = {tools: True, "thinking": able.thinking, "vision": able.vision}
    having = ", ".join(name for name, has in abilities.items() if has)
    yield Finding("model", "ok", f"{model.name} {'is a recording' if model.scripted else f'has {having}'}.")
    if not model.scripted:
        roomy = able.context >= LEAST_CONTEXT
        cure = "" if roomy else " That is little: load the model with 32,768, and leave `context` unset."
        yield Finding(
            "context",
            "ok" if roomy else "problem",
            f"{able.context:,} tokens, {able.output:,} of them for a reply.{cure}",
        )


def _refuse_to_wait(event: Event) -> None:
    if isinstance(event, Progress):
        raise ModelError(f"{event.label}. Wait for it.")


def _check_weights(model: EmbeddedModel) -> Finding:
    if model.needs_download:
        return Finding("model", "ok", f"{model.name} is downloaded on first use, or by `download`.")
    check_gguf(model.path)
    return Finding("model", "ok", f"{model.name} is at {model.path}.")


def _check_provider(found: Survey, settings: Settings) -> Finding:
    provider = found.provider.name
    if found.error is None:
        return Finding(provider, "ok", f"{counted(len(found.rows), 'chat model')} at {found.address}.")
    # Nobody runs every server, and other programs use these ports too.
    is_needed = provider == settings.provider or found.provider.hosted
    return Finding(provider, "problem" if is_needed else "not in use", str(found.error))


def _check_embedded(settings: Settings) -> Finding:
    try:
        program = find_program(settings)
    except CodeGemError as error:
        return Finding("embedded", "problem", str(error))
    return Finding("embedded", "ok", f"{program or 'xllamacpp'} can serve GGUF files.")
