"""Turning text into vectors, always on this machine."""

from codegem_jupyter.retrieval.encoders.base import Encoder
from codegem_jupyter.retrieval.encoders.process import ProcessEncoder
from codegem_jupyter.retrieval.encoders.servers import CompatibleEncoder, OllamaEncoder
from codegem_jupyter.settings import Settings

__all__ = ["Encoder", "open_encoder"]


def open_encoder(settings: Settings) -> Encoder | None:
    """The encoder that the settings name, if any. Nothing is started or contacted yet."""
    model = settings.embedding_model
    if model in ("", "none"):
        return None
    if model.startswith("ollama/"):
        return OllamaEncoder(model.removeprefix("ollama/"), settings)
    if settings.embedding_url:
        return CompatibleEncoder(model, settings)
    return ProcessEncoder(model, settings)
