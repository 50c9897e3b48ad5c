"""Opening the wire to a service."""

from codegem_jupyter.errors import ModelError
from codegem_jupyter.models.connection import Connection
from codegem_jupyter.models.services import Service, is_loopback
from codegem_jupyter.models.wire import Wire
from codegem_jupyter.settings import Settings


def open_wire(service: Service, settings: Settings) -> Wire:
    """The wire to `service`, at `settings.base_url` if that is set. It contacts nothing yet."""
    urls = service.urls(settings.base_url)
    if not urls:
        raise ModelError("Set base_url or OPENAI_BASE_URL to the server's address, ending in /v1.")
    if settings.local_only and (service.hosted or not all(map(is_loopback, urls))):
        raise ModelError(
            f"{service.title} is not on this machine, and local_only is on. Choose a local model."
        )
    match service.protocol:
        case "gemini":
            from codegem_jupyter.models.gemini import GeminiWire

            return GeminiWire(Connection(service, urls), settings)
        case "vertex":
            from codegem_jupyter.models.vertex import VertexWire

            return VertexWire(Connection(service, urls), settings)
        case "ollama":
            from codegem_jupyter.models.ollama import OllamaWire

            return OllamaWire(Connection(service, urls), settings)
        case "openai":
            from codegem_jupyter.models.openai import OpenAIWire

            return OpenAIWire(Connection(service, urls), settings)
