"""Turning text into vectors, always on this machine."""

from codegem_jupyter.retrieval.encoders.base import Encoder
from codegem_jupyter.retrieval.encoders.process import ProcessEncoder
from codegem_jupyter.settings import Settings

__all__ = ["Encoder", "open_encoder"]


def open_encoder(settings: Settings) -> Encoder | None:
    """The encoder that the settings name, if any. Nothing is started or contacted yet."""
    model = settings.embedding_model
    if model in ("", "none"):
        return None
    if not (model.startswith("ollama/") or settings.embedding_url):
        return ProcessEncoder(model, settings)
    from codegem_jupyter.retrieval.encoders.servers import CompatibleEncoder, OllamaEncoder

    kind = OllamaEncoder if model.startswith("ollama/") else CompatibleEncoder
    return kind(model.removeprefix("ollama/"), settings)
