"""Models: one module a protocol, each imported on first use."""

from codegem_jupyter.models.base import Model
from codegem_jupyter.models.providers import find_provider
from codegem_jupyter.settings import Settings

__all__ = ["Model", "open_model"]


def open_model(settings: Settings) -> Model:
    """The model that `settings.model` names. Nothing is contacted before its `start`."""
    provider, _, name = settings.model.partition("/")
    if provider == "replay":
        from codegem_jupyter.models.replay import ReplayModel

        return ReplayModel(name)
    if provider == "embedded":
        from codegem_jupyter.models.local.embedded import EmbeddedModel

        return EmbeddedModel(name, settings)
    from codegem_jupyter.models.protocols.opening import open_client
    from codegem_jupyter.models.served import ServedModel

    return ServedModel(open_client(find_provider(provider), settings), name, settings)
