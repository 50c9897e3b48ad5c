"""Google's application default credentials, for its remote MCP servers such as BigQuery's."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import httpx2

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.models.protocols.vertex import refreshed_credentials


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
        if renew or not (self._credentials and self._credentials.valid):
            try:
                self._credentials = refreshed_credentials(self._credentials)
            except CodeGemError as error:
                raise CredentialsError(str(error)) from None
        headers: dict[str, str] = {}
        self._credentials.apply(headers)  # the token, and the project that pays
        return headers
