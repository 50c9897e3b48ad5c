"""A model that needs no server of the user's: llama.cpp in a process of its own, started on first use."""

import hashlib
import shutil
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Event, Progress
from codegem_jupyter.messages import Request
from codegem_jupyter.models.base import Capabilities
from codegem_jupyter.models.catalogue import DEFAULT, find_weights, on_the_hub
from codegem_jupyter.models.connection import Connection
from codegem_jupyter.models.failures import UnreachableError
from codegem_jupyter.models.openai import OpenAIWire
from codegem_jupyter.models.served import ServedModel
from codegem_jupyter.models.services import SERVICES
from codegem_jupyter.models.shared_server import SharedServer
from codegem_jupyter.models.wire import LOCAL_CONTEXT, LOCAL_OUTPUT
from codegem_jupyter.settings import Settings

PROMPTS_KEPT = 4  # each takes about 50 MB
_SERVICE = replace(SERVICES["llamacpp"], provider="embedded", title="The embedded server", key_variables=())


class EmbeddedModel:
    scripted = False

    def __init__(self, name: str, settings: Settings) -> None:
        is_file = name.lower().endswith(".gguf") or Path(name).is_absolute()
        self._weights = on_the_hub(name) if is_file else find_weights(name or DEFAULT)
        self.path = self._weights.path if self._weights else Path(name).expanduser().absolute()
        self.name = f"embedded/{self._weights.name if self._weights else name}"
        self.capabilities = Capabilities(LOCAL_CONTEXT, LOCAL_OUTPUT)
        self._settings = settings
        self._server: SharedServer | None = None
        self._served: ServedModel | None = None

    @property
    def needs_download(self) -> bool:
        return self._weights is not None and not self.path.exists()

    async def start(self) -> AsyncGenerator[Event, None]:
        if self._served and self._server and self._server.is_running:
            return
        await self.aclose()
        program = find_program(self._settings)
        if self._weights and self.needs_download:
            from codegem_jupyter.models.download import fetch

            async with aclosing(fetch(self._weights)) as events:
                async for event in events:
                    yield event
        check_gguf(self.path)
        yield Progress(f"Loading {self.path.name}")
        self._server = SharedServer(self.path, self._settings.context or LOCAL_CONTEXT, program)
        try:
            async for event in self._connect(self._server):
                yield event
        except BaseException:
            await self.aclose()
            raise

    async def prime(self, request: Request) -> AsyncGenerator[Event, None]:
        """Have the server read the instructions and tools, or load what it made of them last time."""
        assert self._server
        assert self._served
        server, sameness = self._server, (self._server.folder.name, request, self.capabilities)
        saved = server.prompts / hashlib.sha256(repr(sameness).encode()).hexdigest()[:16]
        if (mark := server.folder / f"{saved.name}.read").exists():
            return
        yield Progress("Reading the instructions")
        async with server.locked("reading"):
            if not mark.exists():
                with suppress(ModelError, OSError):  # the request itself then reads them
                    await self._read_or_restore(self._served, request, saved)
                    mark.touch()

    async def _read_or_restore(self, served: ServedModel, request: Request, saved: Path) -> None:
        slot = {"filename": saved.name}
        if saved.exists():
            with suppress(ModelError):  # another llama.cpp wrote it, or it was cut off
                await self._connection.fetch("/../slots/0?action=restore", slot, slow=True)
        usage = await served.read_ahead(request)
        if usage.cached < usage.prompt / 2 or not saved.exists():
            await self._connection.fetch("/../slots/0?action=save", slot, slow=True)
        saved.touch()
        for old in sorted(saved.parent.iterdir(), key=lambda file: file.stat().st_mtime)[:-PROMPTS_KEPT]:
            old.unlink()

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        if not (self._served and self._server):
            raise ModelError(f"{self.name} has been closed. Send the prompt again.")
        try:
            async with aclosing(self._served.stream(request)) as events:
                async for event in events:
                    yield event
        except UnreachableError:
            raise self._server.failure("stopped") from None

    async def aclose(self) -> None:
        served, server, self._served, self._server = self._served, self._server, None, None
        if server:
            await server.leave()
        if served:
            await served.aclose()

    async def _connect(self, server: SharedServer) -> AsyncGenerator[Event, None]:
        await server.join()
        self._connection = Connection(_SERVICE, [f"{server.address}/v1"])
        wire = OpenAIWire(self._connection, self._settings)
        wire.authorize(server.key)
        self._served = ServedModel(wire, self.name.removeprefix("embedded/"), self._settings)
        try:
            async for event in self._served.start():
                yield event
        except UnreachableError:
            raise server.failure("could not load the model") from None
        self.capabilities = self._served.capabilities


def find_program(settings: Settings) -> str:
    """The user's `llama-server`, or nothing where xllamacpp is to serve."""
    if not settings.llama_server:
        if find_spec("xllamacpp"):
            return ""
        raise ModelError("Embedded models need `pip install xllamacpp`, or the setting llama_server.")
    if program := shutil.which(str(Path(settings.llama_server).expanduser())):
        return program
    raise ModelError(
        f"The setting llama_server names {settings.llama_server}, which is no program. Correct it."
    )


def check_gguf(path: Path) -> None:
    try:
        with path.open("rb") as file:
            is_gguf = file.read(4) == b"GGUF"
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Name a GGUF file, or {DEFAULT}.") from None
    if not is_gguf:
        raise ModelError(f"{path} is no GGUF file. Download the model again.")
