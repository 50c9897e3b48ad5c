"""Finding the models that can be reached from here."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.models.errors import UnreachableError
from codegem_jupyter.models.families import family_of
from codegem_jupyter.models.local.weights import WEIGHTS
from codegem_jupyter.models.protocols.client import LOCAL_CONTEXT, ModelInfo
from codegem_jupyter.models.protocols.opening import open_client
from codegem_jupyter.models.providers import PROVIDERS, Provider, google_account, is_loopback
from codegem_jupyter.settings import Settings

SECONDS_TO_ANSWER = 15


@dataclass(frozen=True)
class ModelRow:
    model: str
    context: int
    tools: str  # how calls would travel: native, code or json
    thinking: bool
    vision: bool
    location: str


@dataclass(frozen=True)
class Survey:
    """What one service has to offer, or why it has nothing."""

    provider: Provider
    address: str = ""
    rows: list[ModelRow] = field(default_factory=list)
    best: ModelInfo | None = None
    error: CodeGemError | None = None


async def list_models(settings: Settings) -> list[ModelRow]:
    """The models of every server that answers and every account that has a key, then the embedded ones."""
    surveys = await survey(providers_in_use(settings), settings)
    embedded = [
        ModelRow(
            f"embedded/{weights.name}",
            settings.context or LOCAL_CONTEXT,
            tools=family_of(weights.name).tool_mode,
            thinking=True,
            vision=False,
            location="downloaded" if weights.path.exists() else f"a download of {weights.gigabytes}",
        )
        for weights in WEIGHTS.values()
    ]
    return [row for found in surveys for row in found.rows] + embedded


def providers_in_use(settings: Settings) -> list[Provider]:
    """Those that may be running here, and those that the user has set up."""
    return [it for it in PROVIDERS.values() if it.name == settings.provider or _is_set_up(it, settings)]


def _is_set_up(provider: Provider, settings: Settings) -> bool:
    if provider.hosted:
        return not settings.local_only and provider.name == google_account()
    return bool(provider.addresses) or any(map(os.environ.get, provider.address_variables))


async def survey(providers: Iterable[Provider], settings: Settings) -> list[Survey]:
    return await asyncio.gather(*(_survey(provider, settings) for provider in providers))


async def _survey(provider: Provider, settings: Settings) -> Survey:
    if provider.name != settings.provider:  # an address belongs to its provider
        settings = settings.updated({"base_url": ""})
    try:
        client = open_client(provider, settings)
    except CodeGemError as error:
        return Survey(provider, error=error)
    connection = client.connection
    try:
        with connection.understood():
            models = await asyncio.wait_for(client.models(), SECONDS_TO_ANSWER)
    except TimeoutError:
        return Survey(
            provider, error=UnreachableError(f"{provider.title} at {connection.address} is silent.")
        )
    except CodeGemError as error:
        return Survey(provider, error=error)
    finally:
        await connection.aclose()

    rows = []
    models = [info for info in models if not (settings.local_only and info.in_cloud)]
    for info in models:
        able = client.capabilities(info)
        here = is_loopback(connection.urls[0])
        location = "cloud" if provider.hosted or info.in_cloud else "local" if here else connection.address
        name = f"{provider.name}/{info.name}"
        rows.append(ModelRow(name, able.context, able.tool_mode, able.thinking, able.vision, location))
    return Survey(provider, connection.address, rows, client.best(models) if models else None)
