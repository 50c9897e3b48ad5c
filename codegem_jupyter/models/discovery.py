"""Finding the models that can be reached from here."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.models.catalogue import CATALOGUE
from codegem_jupyter.models.failures import UnreachableError
from codegem_jupyter.models.families import family_of
from codegem_jupyter.models.protocols import open_wire
from codegem_jupyter.models.services import SERVICES, Service, google_account, is_loopback
from codegem_jupyter.models.wire import LOCAL_CONTEXT, Offer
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

    service: Service
    address: str = ""
    rows: list[ModelRow] = field(default_factory=list)
    best: Offer | None = None
    error: CodeGemError | None = None


async def list_models(settings: Settings) -> list[ModelRow]:
    """The models of every server that answers and every account that has a key, then the embedded ones."""
    surveys = await survey(services_in_use(settings), settings)
    embedded = [
        ModelRow(
            f"embedded/{weights.name}",
            settings.context or LOCAL_CONTEXT,
            tools=family_of(weights.name).tool_mode,
            thinking=True,
            vision=False,
            location="downloaded" if weights.path.exists() else f"a download of {weights.gigabytes}",
        )
        for weights in CATALOGUE.values()
    ]
    return [row for found in surveys for row in found.rows] + embedded


def services_in_use(settings: Settings) -> list[Service]:
    """Those that may be running here, and those that the user has set up."""
    return [it for it in SERVICES.values() if it.provider == settings.provider or _is_set_up(it, settings)]


def _is_set_up(service: Service, settings: Settings) -> bool:
    if service.hosted:
        return not settings.local_only and service.provider == google_account()
    return bool(service.addresses) or any(map(os.environ.get, service.address_variables))


async def survey(services: Iterable[Service], settings: Settings) -> list[Survey]:
    return await asyncio.gather(*(_survey(service, settings) for service in services))


async def _survey(service: Service, settings: Settings) -> Survey:
    if service.provider != settings.provider:  # an address belongs to its provider
        settings = settings.updated({"base_url": ""})
    try:
        wire = open_wire(service, settings)
    except CodeGemError as error:
        return Survey(service, error=error)
    connection = wire.connection
    try:
        with connection.understood():
            offers = await asyncio.wait_for(wire.offers(), SECONDS_TO_ANSWER)
    except TimeoutError:
        return Survey(service, error=UnreachableError(f"{service.title} at {connection.address} is silent."))
    except CodeGemError as error:
        return Survey(service, error=error)
    finally:
        await connection.aclose()

    rows = []
    offers = [offer for offer in offers if not (settings.local_only and offer.in_cloud)]
    for offer in offers:
        able = wire.capabilities(offer)
        here = is_loopback(connection.urls[0])
        location = "cloud" if service.hosted or offer.in_cloud else "local" if here else connection.address
        name = f"{service.provider}/{offer.name}"
        rows.append(ModelRow(name, able.context, able.tool_mode, able.thinking, able.vision, location))
    return Survey(service, connection.address, rows, wire.best(offers) if offers else None)
