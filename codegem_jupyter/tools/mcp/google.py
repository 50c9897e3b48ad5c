"""Google's application default credentials, for its remote MCP servers such as BigQuery's."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import httpx2

from codegem_jupyter.errors import CodeGemError, missing_extra

SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class CredentialsError(CodeGemError, httpx2.RequestError):
    """A `RequestError` fails one call; any other would make the SDK close the connection without a reason."""


class GoogleAuth(httpx2.Auth):
    """Signs each request with a token, which is renewed as it expires or when the server refuses it."""

    def __init__(self) -> None:
        self._credentials: Any = None

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        for renew in (False, True):
            request.headers.update(await asyncio.to_thread(self._headers, renew))
            response = yield request
            if response.status_code != httpx2.codes.UNAUTHORIZED:
                return

    def _headers(self, renew: bool) -> dict[str, str]:
        try:
            import google.auth
            from google.auth.exceptions import GoogleAuthError
            from google.auth.transport.requests import Request
        except ImportError:
            raise missing_extra('`auth = "google"`', "vertex") from None
        try:
            self._credentials = self._credentials or google.auth.default(scopes=[SCOPE])[0]
            if renew or not self._credentials.valid:
                self._credentials.refresh(Request())
        except GoogleAuthError as error:
            raise CredentialsError(
                f"No usable Google credentials ({error.args[0]}). Run: gcloud auth application-default login"
            ) from None
        headers: dict[str, str] = {}
        self._credentials.apply(headers)  # the token, and the project that pays
        return headers
