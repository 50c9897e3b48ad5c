"""HTTP to one model server: a pooled client, and errors that name their cure."""

import json
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from typing import Any

import httpx

from codegem_jupyter.errors import ModelError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.failures import BusyError, NotFoundError, UnreachableError, classify
from codegem_jupyter.models.services import Service, is_loopback
from codegem_jupyter.models.streams import JSONStream

MAX_RESPONSE_BYTES = 128 * 2**20

_QUICK = httpx.Timeout(20, connect=5)
_PATIENT = httpx.Timeout(20 * 60, connect=10)  # a CPU may read a long prompt for minutes before any token


class Connection:
    def __init__(self, service: Service, urls: Sequence[str]) -> None:
        self.service = service
        self.urls = list(urls)  # narrowed to one when a server first answers
        self.headers = {"content-type": "application/json"}
        self._has_answered = False

    @property
    def address(self) -> str:
        """For the user's eyes, so without a password."""
        return " or ".join(str(httpx.URL(url).copy_with(userinfo=b"")) for url in self.urls)

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        url = self.urls[0]
        try:
            return httpx.AsyncClient(
                # Loading the certificates is slow, and plain HTTP has no use for them.
                verify=url.startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=not is_loopback(url),  # a proxy cannot reach this machine's loopback
                limits=httpx.Limits(keepalive_expiry=120),
            )
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise ModelError(
                f"Cannot set up HTTP: {error}. Check the proxy and SSL_CERT variables."
            ) from None

    async def fetch(self, path: str, body: JSONObject | None = None, *, slow: bool = False) -> Any:
        """The JSON that a GET gives, or a POST of `body`."""
        async with self._respond(path, body, _PATIENT if slow else _QUICK) as response:
            return _decode(await self._read(response))

    async def stream(self, path: str, body: JSONObject) -> AsyncGenerator[Any, None]:
        """The values that a POST streams. Closing it drops the connection, which stops the model."""
        async with self._respond(path, body, _PATIENT) as response:
            values = JSONStream()
            async for chunk in response.aiter_bytes():
                self._check_size(response)
                for value in values.feed(chunk):
                    yield self._checked(value)
            try:
                rest = list(values.finish())
            except ValueError:
                raise BusyError(
                    f"{self.service.title} sent a reply that is broken off, or no JSON."
                ) from None
            for value in rest:
                yield self._checked(value)

    @contextmanager
    def understood(self) -> Iterator[None]:
        """Report JSON of an unexpected shape, which is what some other program at this address sends."""
        try:
            yield
        except (AttributeError, LookupError, TypeError) as error:
            raise NotFoundError(
                f"{self.service.title} was expected at {self.address}, but the answer is in another form. "
                "Check base_url and the provider."
            ) from error

    async def aclose(self) -> None:
        if client := self.__dict__.pop("_client", None):
            await client.aclose()

    @asynccontextmanager
    async def _respond(
        self, path: str, body: JSONObject | None, limit: httpx.Timeout
    ) -> AsyncIterator[httpx.Response]:
        try:
            response = await self._send(path, body, limit)
            try:
                if not response.is_success:
                    delay = response.headers.get("retry-after", "")
                    complaint = _decode(await self._read(response))
                    seconds = float(delay) if delay.isdecimal() else None
                    raise classify(self.service, response.status_code, complaint, seconds)
                yield response
            finally:
                await response.aclose()
        except httpx.TimeoutException:
            raise ModelError(
                f"{self.service.title} at {self.address} was silent for {limit.read:.0f} s. Check its log."
            ) from None
        except httpx.RequestError:
            raise BusyError(f"{self.service.title} dropped the connection.") from None

    async def _send(self, path: str, body: JSONObject | None, limit: httpx.Timeout) -> httpx.Response:
        method, content = ("POST", to_json(body).encode(errors="replace")) if body else ("GET", None)
        for url in self.urls:
            request = self._client.build_request(
                method, url + path, content=content, headers=self.headers, timeout=limit
            )
            try:
                response = await self._deliver(request)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                cause = "" if is_loopback(url) else f" ({str(error) or 'timed out'})"
                continue
            self.urls, self._has_answered = [url], True
            return response
        # A distant server that has answered before will be back; a local one has been stopped.
        failure = BusyError if self._has_answered and not is_loopback(url) else UnreachableError
        raise failure(f"{self.service.title} does not answer at {self.address}{cause}. {self.service.cure}")

    async def _deliver(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._client.send(request, stream=True)
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
            # llama.cpp closes a kept connection after a stream, and a quick next request can race with that.
            return await self._client.send(request, stream=True)

    async def _read(self, response: httpx.Response) -> bytes:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            self._check_size(response)
            content += chunk
        return bytes(content)

    def _check_size(self, response: httpx.Response) -> None:
        if response.num_bytes_downloaded > MAX_RESPONSE_BYTES:
            raise ModelError(f"{self.service.title} sent over 128 MB in one reply. Check base_url.")

    def _checked(self, value: Any) -> Any:
        """`value`, unless it is an error that came after the status 200."""
        event = value[0] if isinstance(value, list) and value else value
        if isinstance(event, dict) and (event.get("error") or event.get("object") == "error"):
            raise classify(self.service, 200, event)
        return value


def _decode(content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        return content.decode(errors="replace")


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
