"""Opening the client for a provider."""

from importlib import import_module

from codegem_jupyter.errors import ModelError
from codegem_jupyter.models.protocols.client import Client
from codegem_jupyter.models.protocols.connection import Connection
from codegem_jupyter.models.providers import Provider, is_loopback
from codegem_jupyter.settings import Settings

_CLIENTS = {
    "gemini": "GeminiClient",
    "vertex": "VertexClient",
    "ollama": "OllamaClient",
    "openai": "OpenAIClient",
}


def open_client(provider: Provider, settings: Settings) -> Client:
    """The client for `provider`, at `settings.base_url` if that is set. It contacts nothing yet."""
    urls = provider.urls(settings.base_url)
    if not urls:
        raise ModelError("Set base_url or OPENAI_BASE_URL to the server's address, ending in /v1.")
    if settings.local_only and (provider.hosted or not all(map(is_loopback, urls))):
        raise ModelError(
            f"{provider.title} is not on this machine, and local_only is on. Choose a local model."
        )
    # Each protocol is imported on first use.
    module = import_module(f"{__package__}.{provider.protocol}")
    connection = Connection(provider, urls, provider.query(settings.base_url))
    client: Client = getattr(module, _CLIENTS[provider.protocol])(connection, settings)
    return client
