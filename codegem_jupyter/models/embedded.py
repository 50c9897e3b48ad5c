"""A model that needs no server of the user's: llama.cpp in a child process, started on first use."""

import asyncio
import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Event, Progress
from codegem_jupyter.messages import Request
from codegem_jupyter.models import embedded_server
from codegem_jupyter.models.base import Capabilities
from codegem_jupyter.models.catalogue import DEFAULT, find_weights
from codegem_jupyter.models.connection import Connection
from codegem_jupyter.models.failures import UnreachableError
from codegem_jupyter.models.openai import OpenAIWire
from codegem_jupyter.models.served import ServedModel
from codegem_jupyter.models.services import KEY_VARIABLES, SERVICES
from codegem_jupyter.models.wire import LOCAL_CONTEXT, LOCAL_OUTPUT
from codegem_jupyter.settings import Settings

_SERVICE = replace(SERVICES["llamacpp"], provider="embedded", title="The embedded server", key_variables=())


class EmbeddedModel:
    scripted = False

    def __init__(self, name: str, settings: Settings) -> None:
        is_file = name.lower().endswith(".gguf") or Path(name).is_absolute()
        self._weights = None if is_file else find_weights(name or DEFAULT)
        self.path = self._weights.path if self._weights else Path(name).expanduser().absolute()
        self.name = f"embedded/{self._weights.name if self._weights else name}"
        self.capabilities = Capabilities(LOCAL_CONTEXT, LOCAL_OUTPUT)
        self._settings = settings
        self._child: _Child | None = None
        self._served: ServedModel | None = None

    @property
    def needs_download(self) -> bool:
        return self._weights is not None and not self.path.exists()

    async def start(self) -> AsyncGenerator[Event, None]:
        if self._served and self._child and self._child.is_running:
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
        try:
            async for event in self._launch(program):
                yield event
        except BaseException:
            await self.aclose()
            raise

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        if not (self._served and self._child):
            raise ModelError(f"{self.name} has been closed. Send the prompt again.")
        try:
            async with aclosing(self._served.stream(request)) as events:
                async for event in events:
                    yield event
        except UnreachableError:
            raise self._child.failure("stopped") from None

    async def aclose(self) -> None:
        served, child, self._served, self._child = self._served, self._child, None, None
        if child:
            await child.end()
        if served:
            await served.aclose()

    async def _launch(self, program: str) -> AsyncGenerator[Event, None]:
        key = secrets.token_urlsafe(32)
        context = self._settings.context or LOCAL_CONTEXT
        self._child = await _Child.spawn()
        address = await self._child.order(path=str(self.path), context=context, key=key, program=program)
        wire = OpenAIWire(Connection(_SERVICE, [f"{address}/v1"]), self._settings)
        wire.authorize(key)
        self._served = ServedModel(wire, self.name.removeprefix("embedded/"), self._settings)
        try:
            async for event in self._served.start():
                yield event
        except UnreachableError:
            raise self._child.failure("could not load the model") from None
        self.capabilities = self._served.capabilities


class _Child:
    """The process that runs `embedded_server`."""

    def __init__(self, process: asyncio.subprocess.Process, log: IO[bytes]) -> None:
        self._process = process
        self._log = log

    @classmethod
    async def spawn(cls) -> "_Child":
        log = tempfile.TemporaryFile()  # noqa: SIM115
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", embedded_server.__file__),  # -P: no module of the project is imported
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env={name: value for name, value in os.environ.items() if name not in KEY_VARIABLES},
            start_new_session=True,  # an interrupt of the kernel is to stop the reply, not the server
        )
        return cls(process, log)

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    async def order(self, **order: object) -> str:
        """Have the server started, and return its address."""
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        if address := (await self._process.stdout.readline()).decode().strip():
            return address
        raise self.failure("could not load the model")

    def failure(self, what: str) -> ModelError:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()[-200:]
        cause = next(
            (line for line in lines if "error" in line.lower()), lines[-1] if lines else "no message"
        )
        return ModelError(
            f"The embedded server {what}: {cause.strip()[:300]}. "
            "Check the file and the free memory; a smaller `context` needs less."
        )

    async def end(self) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                embedded_server.end(self._process.pid)
        await self._process.communicate(b"")
        self._log.close()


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
