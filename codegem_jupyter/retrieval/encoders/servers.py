"""Encoders that run in a server. Every chunk of the project goes there, so it must be on this machine."""

from typing import Any
from urllib.parse import urlsplit

import httpx
from numpy.typing import ArrayLike

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.models.providers import find_provider, is_cloud_tag, is_loopback
from codegem_jupyter.retrieval.encoders.base import Batch, Encoder, is_gemma, prompts
from codegem_jupyter.settings import Settings

TIMEOUT_SECONDS = 300  # a first request may wait for the server to load its model


class ServerEncoder(Encoder):
    def __init__(self, model: str, settings: Settings, provider: str) -> None:
        self._url = find_provider(provider).urls(settings.embedding_url)[0]
        address = urlsplit(self._url)
        self._address = address.netloc.rpartition("@")[2]  # without a password
        if not is_loopback(self._url):
            raise CodeGemError(
                f"The encoder at {self._address} is not on this machine, and would receive all your code. "
                "Set embedding_url to a loopback address, such as http://127.0.0.1:11434."
            )
        if is_cloud_tag(model):
            raise _in_a_cloud(model)
        # Some servers ignore the model's name, so the port tells their models apart.
        super().__init__(model, settings, provider if provider == "ollama" else f"port {address.port}")
        self._client: httpx.Client | None = None

    def close(self) -> None:
        super().close()
        if client := self._client:
            self._client = None
            client.close()

    def _post(self, path: str, **fields: object) -> Any:
        client = self._client = self._client or httpx.Client(trust_env=False, timeout=TIMEOUT_SECONDS)
        try:
            response = client.post(self._url + path, json={"model": self.model, **fields})
        except httpx.HTTPError as error:
            raise CodeGemError(
                f"The encoder at {self._address} does not answer ({error}). Start it, or set embedding_url."
            ) from None
        if not response.is_success:
            raise CodeGemError(
                f"The encoder at {self._address} answered {response.status_code}: "
                f"{response.text[:200].strip()} Check that it serves embeddings from {self.model}."
            )
        return response.json()


class OllamaEncoder(ServerEncoder):
    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__(model, settings, "ollama")
        self._is_known_local = False

    def _encode(self, batch: Batch) -> ArrayLike:
        if not self._is_known_local:
            if "remote_host" in self._post("/api/show"):
                raise _in_a_cloud(self.model)
            self._is_known_local = True
        return list(self._post("/api/embed", input=prompts(batch, is_gemma(self.model)))["embeddings"])


class CompatibleEncoder(ServerEncoder):
    """OpenAI's `/embeddings`, as llama.cpp, LM Studio and vLLM serve it."""

    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__(model, settings, "llamacpp")

    def _encode(self, batch: Batch) -> ArrayLike:
        rows = self._post("/embeddings", input=prompts(batch, is_gemma(self.model)))["data"]
        return [row["embedding"] for row in sorted(rows, key=lambda row: row["index"])]


def _in_a_cloud(model: str) -> CodeGemError:
    return CodeGemError(f"Ollama runs {model} in a cloud. Set embedding_model to a local one.")
