"""A model that needs no server of the user's: llama.cpp in a process of its own, started on first use."""

import hashlib
import shutil
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Emit, Progress
from codegem_jupyter.messages import Request
from codegem_jupyter.models.errors import UnreachableError
from codegem_jupyter.models.local.shared_server import SharedServer
from codegem_jupyter.models.local.weights import DEFAULT, find_weights, on_the_hub
from codegem_jupyter.models.protocols.client import LOCAL_CONTEXT
from codegem_jupyter.models.protocols.connection import Connection
from codegem_jupyter.models.protocols.openai import OpenAIClient
from codegem_jupyter.models.providers import EMBEDDED
from codegem_jupyter.models.served import ServedModel, Tries
from codegem_jupyter.settings import Settings

PROMPTS_KEPT = 4  # each takes about 50 MB


class EmbeddedModel(ServedModel):
    def __init__(self, name: str, settings: Settings) -> None:
        is_file = name.lower().endswith(".gguf") or Path(name).is_absolute()
        self._weights = on_the_hub(name) if is_file else find_weights(name or DEFAULT)
        self.path = self._weights.path if self._weights else Path(name).expanduser().absolute()
        self._server: SharedServer | None = None
        client = OpenAIClient(Connection(EMBEDDED, []), settings)
        super().__init__(client, self._weights.name if self._weights else name, settings)

    @property
    def needs_download(self) -> bool:
        return self._weights is not None and not self.path.exists()

    async def start(self, emit: Emit) -> None:
        if self._server and self._server.is_running:
            return
        await self.aclose()
        program = find_program(self._settings)
        if self._weights and self.needs_download:
            from codegem_jupyter.models.local.download import fetch

            await fetch(self._weights, emit)
        check_gguf(self.path)
        emit(Progress(f"Loading {self.path.name}"))
        server = self._server = SharedServer(self.path, self._settings.context or LOCAL_CONTEXT, program)
        try:
            await server.join()
            self._client.connection.urls, self._started = [f"{server.address}/v1"], False
            self._client.authorize(server.key)
            await super().start(emit)
        except BaseException as error:
            await self.aclose()
            if isinstance(error, UnreachableError):
                raise server.failure("could not load the model") from None
            raise

    async def prime(self, request: Request, emit: Emit) -> None:
        """Have the server read the instructions and tools, or load what it made of them last time."""
        assert self._server
        server, sameness = self._server, (self._server.folder.name, request, self.capabilities)
        saved = server.prompts / hashlib.sha256(repr(sameness).encode()).hexdigest()[:16]
        if (mark := server.folder / f"{saved.name}.read").exists():
            return
        emit(Progress("Reading the instructions"))
        async with server.locked("reading"):
            if not mark.exists():
                with suppress(ModelError, OSError):  # the request itself then reads them
                    await self._read_or_restore(request, saved)
                    mark.touch()

    async def aclose(self) -> None:
        server, self._server = self._server, None
        if server:
            await server.leave()
        await super().aclose()

    async def _read_or_restore(self, request: Request, saved: Path) -> None:
        connection, slot = self._client.connection, {"filename": saved.name}
        if saved.exists():
            with suppress(ModelError):  # another llama.cpp wrote it, or it was cut off
                await connection.fetch("/../slots/0?action=restore", slot, slow=True)
        usage = await self.read_ahead(request)
        if usage.cached < usage.prompt / 2 or not saved.exists():
            await connection.fetch("/../slots/0?action=save", slot, slow=True)
        saved.touch()
        for old in sorted(saved.parent.iterdir(), key=lambda file: file.stat().st_mtime)[:-PROMPTS_KEPT]:
            old.unlink()

    async def _recover(self, error: ModelError, request: Request, tries: Tries, emit: Emit) -> None:
        if isinstance(error, UnreachableError) and self._server:
            raise self._server.failure("stopped") from None
        await super()._recover(error, request, tries, emit)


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
