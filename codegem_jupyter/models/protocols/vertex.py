"""Vertex AI: Gemini's protocol under a project, with Google Cloud's sign-in or with a key."""

import asyncio
import os
import re
from typing import Any
from urllib.parse import quote

from codegem_jupyter.errors import ModelError, missing_extra
from codegem_jupyter.models.errors import RefusedError
from codegem_jupyter.models.protocols.client import ModelInfo
from codegem_jupyter.models.protocols.connection import Connection
from codegem_jupyter.models.protocols.gemini import PREFERRED, GeminiClient, for_code
from codegem_jupyter.settings import Settings

_MODELS = "/publishers/google/models"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class VertexClient(GeminiClient):
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._project = os.environ.get("GOOGLE_CLOUD_PROJECT", "").strip()
        self._location = os.environ.get("GOOGLE_CLOUD_LOCATION", "").strip() or "global"
        self._credentials: Any = None
        if not re.fullmatch(r"[a-z0-9-]+", self._location):
            raise ModelError("GOOGLE_CLOUD_LOCATION is no location. Use global, us, eu or one like us-east4.")
        if self._project and connection.urls == list(connection.provider.addresses):
            connection.urls = [f"https://{host(self._location)}/v1beta1"]
        super().__init__(connection, settings)

    def authorize(self, key: str) -> None:
        if not self._project and not key:
            raise ModelError("For Vertex AI, set GOOGLE_CLOUD_PROJECT and sign in, or set GOOGLE_API_KEY.")
        if not self._project:
            super().authorize(key)

    async def models(self) -> list[ModelInfo]:
        if not self._project:  # a key may not list models
            return [ModelInfo(PREFERRED[0])]
        await self._sign_in()
        try:
            models = await self._pages(f"{_MODELS}?pageSize=300", "publisherModels")
        except RefusedError:  # nor may every role
            return [ModelInfo(PREFERRED[0])]
        names = (model["name"].rpartition("/")[2] for model in models)
        return for_code([ModelInfo(name) for name in names if name.startswith("gemini")])

    async def describe(self, name: str) -> ModelInfo:
        await self._sign_in()
        return ModelInfo(name)  # Vertex gives no limits

    async def _resource(self, name: str) -> str:
        await self._sign_in()
        owner = (
            f"/projects/{quote(self._project, safe='')}/locations/{self._location}" if self._project else ""
        )
        return f"{owner}{_MODELS}/{quote(name, safe='@')}"

    async def _sign_in(self) -> None:
        """Get a token, or a fresh one: each lasts an hour."""
        if not self._project or (self._credentials and self._credentials.valid):
            return
        self._credentials = await asyncio.to_thread(refreshed_credentials, self._credentials)
        self._credentials.apply(self.connection.headers)  # the token, and the project that pays


def host(location: str) -> str:
    if location == "global":
        return "aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return f"{location}-aiplatform.googleapis.com"


def refreshed_credentials(credentials: Any) -> Any:
    """`credentials` with a new token; Google Cloud's default ones, for `None`. It blocks."""
    try:
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request
    except ImportError:
        raise missing_extra("Signing in to Google Cloud", "vertex") from None
    try:
        credentials = credentials or google.auth.default(scopes=[_SCOPE])[0]
        credentials.refresh(Request())
    except GoogleAuthError as error:
        raise ModelError(
            f"Cannot sign in to Google Cloud: {error.args[0]} Run `gcloud auth application-default login`."
        ) from None
    return credentials
