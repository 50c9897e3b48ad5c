"""HTTP to one model server: a pooled client, and errors that name their cure."""

import json
import ssl
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from functools import cached_property
from typing import Any

import httpx

from codegem_jupyter.errors import ModelError
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.models.errors import BusyError, NotFoundError, UnreachableError, classify
from codegem_jupyter.models.protocols.streams import JSONStream
from codegem_jupyter.models.providers import Provider, is_loopback

MAX_RESPONSE_BYTES = 128 * 2**20

_QUICK = httpx.Timeout(20, connect=5)
_PATIENT = httpx.Timeout(20 * 60, connect=10)  # a CPU may read a long prompt for minutes before any token


class Connection:
    def __init__(self, provider: Provider, urls: Sequence[str], query: str = "") -> None:
        self.provider = provider
        self.urls = list(urls)  # narrowed to one when a server first answers
        self.query = query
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

    async def send(self, path: str, body: JSONObject | None = None, *, slow: bool = False) -> httpx.Response:
        """A successful GET, or POST of `body`, whose content is still to be read."""
        method, content = ("POST", to_json(body).encode(errors="replace")) if body else ("GET", None)
        timeout, response = _PATIENT if slow else _QUICK, None
        if self.query:
            path += f"{'&' if '?' in path else '?'}{self.query}"
        for url in self.urls:
            request = self._client.build_request(
                method, url + path, content=content, headers=self.headers, timeout=timeout
            )
            with self._reporting():
                try:
                    # llama.cpp closes a kept connection after a stream, which can race with the next request.
                    with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                        response = await self._client.send(request, stream=True)
                    response = response or await self._client.send(request, stream=True)
                except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                    cause = "" if is_loopback(url) else f" ({str(error) or 'timed out'})"
                    continue
            self.urls, self._has_answered = [url], True
            if response.is_success:
                return response
            delay = response.headers.get("retry-after", "")
            seconds = float(delay) if delay.isdecimal() else None
            raise classify(self.provider, response.status_code, await self._json(response), seconds)
        # A distant server that has answered before will be back; a local one has been stopped.
        failure = BusyError if self._has_answered and not is_loopback(url) else UnreachableError
        raise failure(f"{self.provider.title} does not answer at {self.address}{cause}. {self.provider.cure}")

    async def fetch(self, path: str, body: JSONObject | None = None, *, slow: bool = False) -> Any:
        return await self._json(await self.send(path, body, slow=slow))

    async def values(self, response: httpx.Response) -> AsyncGenerator[Any, None]:
        """The JSON values that it streams. Closing this drops the connection, which stops the model."""
        stream = JSONStream()
        async with aclosing(self._chunks(response)) as chunks:
            async for chunk in chunks:
                for value in stream.feed(chunk):
                    yield self._checked(value)
        try:
            rest = list(stream.finish())
        except ValueError:
            raise BusyError(f"{self.provider.title} sent a reply that is broken off, or no JSON.") from None
        for value in rest:
            yield self._checked(value)

    @contextmanager
    def understood(self) -> Iterator[None]:
        """Report JSON of an unexpected shape, which is what some other program at this address sends."""
        try:
            yield
        except (AttributeError, LookupError, TypeError) as error:
            raise NotFoundError(
                f"{self.provider.title} was expected at {self.address}, but the answer is in another form. "
                "Check base_url and the provider."
            ) from error

    async def aclose(self) -> None:
        if client := self.__dict__.pop("_client", None):
            await client.aclose()

    async def _json(self, response: httpx.Response) -> Any:
        """Or its text, if it is none."""
        content = b"".join([chunk async for chunk in self._chunks(response)])
        try:
            return json.loads(content)
        except ValueError:
            return content.decode(errors="replace")

    async def _chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        with self._reporting():
            async with aclosing(response):
                async for chunk in response.aiter_bytes():
                    if response.num_bytes_downloaded > MAX_RESPONSE_BYTES:
                        raise ModelError(f"{self.provider.title} sent over 128 MB at once. Check base_url.")
                    yield chunk

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException as error:
            seconds = error.request.extensions["timeout"]["read"]
            raise ModelError(
                f"{self.provider.title} at {self.address} was silent for {seconds:.0f} s. Check its log."
            ) from None
        except httpx.RequestError:
            raise BusyError(f"{self.provider.title} dropped the connection.") from None

    def _checked(self, value: Any) -> Any:
        """`value`, unless it is an error that came after the status 200."""
        event = value[0] if isinstance(value, list) and value else value
        if isinstance(event, dict) and (event.get("error") or event.get("object") == "error"):
            raise classify(self.provider, 200, event)
        return value


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
