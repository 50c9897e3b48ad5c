"""Models: one module a protocol, each imported on first use."""

from codegem_jupyter.models.base import Model
from codegem_jupyter.models.services import find_service
from codegem_jupyter.settings import Settings

__all__ = ["Model", "open_model"]


def open_model(settings: Settings) -> Model:
    """The model that `settings.model` names. Nothing is contacted before its `start`."""
    provider, _, name = settings.model.partition("/")
    if provider == "replay":
        from codegem_jupyter.models.replay import ReplayModel

        return ReplayModel(name)
    if provider == "embedded":
        from codegem_jupyter.models.embedded import EmbeddedModel

        return EmbeddedModel(name, settings)
    service = find_service(provider)
    from codegem_jupyter.models.protocols import open_wire
    from codegem_jupyter.models.served import ServedModel

    return ServedModel(open_wire(service, settings), name, settings)
