"""Downloading weights: resumable, interruptible, and verified before they get their name."""

import asyncio
import hashlib
import os
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import httpx
from filelock import FileLock, Timeout
from huggingface_hub import get_hf_file_metadata, get_token, hf_hub_url

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Emit, Event, Notice, Progress
from codegem_jupyter.folders import make_private
from codegem_jupyter.models import gemma
from codegem_jupyter.models.errors import BusyError
from codegem_jupyter.models.families import family_of
from codegem_jupyter.models.local.weights import Weights, find_weights
from codegem_jupyter.models.protocols.client import LOCAL_CONTEXT
from codegem_jupyter.models.providers import is_loopback
from codegem_jupyter.models.retry import Backoff
from codegem_jupyter.text import one_line

_BLOCK = 16 * 2**20
_SECONDS_BETWEEN_REPORTS = 0.2


async def download(name: str, emit: Emit) -> None:
    """Fetch a model, and say how to use it."""
    await fetch(weights := find_weights(name), emit)
    modelfile = shlex.quote(str(weights.path.with_name("Modelfile")))
    alias = Path(weights.name).name.lower().removesuffix(".gguf")
    ollama = f"ollama create {alias} -f {modelfile}"
    emit(
        Notice(
            f"{weights.path} is verified. Use it as embedded/{weights.name}, or give it to Ollama: {ollama}"
        )
    )


async def fetch(weights: Weights, emit: Emit) -> None:
    """See to it that `weights.path` exists."""
    try:
        make_private(weights.path.parent)
        with FileLock(weights.path.with_suffix(".lock"), timeout=0):
            if not weights.path.exists():
                await (_build if weights.sources else _obtain)(weights, emit)
            if not (modelfile := weights.path.with_name("Modelfile")).exists():
                modelfile.write_text(_modelfile(weights))
    except Timeout:
        raise ModelError(f"Another process is downloading {weights.name}. Wait for it to finish.") from None
    except OSError as error:
        raise ModelError(f"Cannot save {weights.path}: {error.strerror}. Check the disk.") from None


async def _obtain(weights: Weights, emit: Emit) -> None:
    weights = weights if weights.sha256 else await asyncio.to_thread(_described, weights)
    _check_room([weights])
    (partial := weights.path.with_suffix(".part")).touch()
    backoff, furthest = Backoff(), partial.stat().st_size
    while partial.stat().st_size < weights.size:
        try:
            await _receive(weights, partial, emit)
        except BusyError as error:
            if partial.stat().st_size > furthest:
                backoff, furthest = Backoff(), partial.stat().st_size
            await backoff.wait(error, emit)
    await _verify(weights, partial, emit)


async def _build(weights: Weights, emit: Emit) -> None:
    from codegem_jupyter.models.local.convert import convert

    missing = [source for source in weights.sources if not source.path.exists()]
    _check_room([weights, *missing])
    total = sum(source.size for source in weights.sources)
    done = total - sum(source.size for source in missing)

    def emit_for_all(event: Event) -> None:
        emit(replace(event, done=done + event.done, total=total) if isinstance(event, Progress) else event)

    for source in missing:
        await _obtain(source, emit_for_all)
        done += source.size
    steps = convert(weights.path.parent, partial := weights.path.with_suffix(".part"))
    while progress := await asyncio.to_thread(next, steps, None):
        emit(Progress(f"Converting {weights.name}", *progress))
    await asyncio.to_thread(_finish, partial, weights.path)
    for source in weights.sources:
        source.path.unlink()


def _described(weights: Weights) -> Weights:
    """With the commit, size and checksum that the Hub gives for it now."""
    try:
        facts = get_hf_file_metadata(_url(weights), timeout=60)
    except Exception as error:  # noqa: BLE001  # its kinds of error differ between versions
        raise ModelError(
            f"Hugging Face gives no {weights.file} of {weights.repository} ({one_line(str(error), 100)}). "
            "Check the name and your network, and set HF_TOKEN if its page asks you in."
        ) from None
    return replace(
        weights, revision=facts.commit_hash or "main", size=facts.size or 0, sha256=facts.etag or ""
    )


def _url(weights: Weights) -> str:
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    return hf_hub_url(weights.repository, weights.file, revision=weights.revision, endpoint=endpoint)


def _check_room(files: Sequence[Weights]) -> None:
    folder, partials = files[0].path.parent, {each.path.with_suffix(".part") for each in files}
    missing = sum(each.size for each in files) - sum(
        part.stat().st_size for part in partials if part.exists()
    )
    if missing > (free := shutil.disk_usage(folder).free):
        raise ModelError(
            f"{files[0].name} needs {missing / 1e9:.1f} GB more in {folder}, which has "
            f"{free / 1e9:.1f} GB free. Make room, or set CODEGEM_HOME to a folder on another disk."
        )


async def _receive(weights: Weights, partial: Path, emit: Emit) -> None:
    """One request, for what `partial` lacks. The Hub's own client cannot be interrupted from a loop."""
    url = _url(weights)
    headers = {"range": f"bytes={partial.stat().st_size}-", "accept-encoding": "identity"}
    if token := get_token():
        headers["authorization"] = f"Bearer {token}"  # httpx drops it on the redirect to another host
    try:
        async with (
            httpx.AsyncClient(follow_redirects=True, timeout=30, trust_env=not is_loopback(url)) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            await _save(response, weights, partial, emit)
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.UnsupportedProtocol) as error:
        raise ModelError(
            f"Cannot reach Hugging Face to download {weights.name} ({str(error) or 'timed out'}). "
            "Check your network and proxy; the download resumes where it stopped."
        ) from None
    except httpx.RequestError:
        pass  # what arrived is kept
    if partial.stat().st_size < weights.size:
        raise BusyError(f"The download of {weights.name} broke off.")


async def _save(response: httpx.Response, weights: Weights, partial: Path, emit: Emit) -> None:
    status = f"Hugging Face answered {response.status_code} for {weights.repository}."
    if response.status_code == 429 or response.is_server_error:
        raise BusyError(status)
    if not response.is_success:
        raise ModelError(
            f"{status} Check that you can open its page there, and set HF_TOKEN if it asks you in."
        )
    label, reported = f"Downloading {weights.name}", 0.0
    with partial.open("ab" if response.status_code == 206 else "wb") as file:
        async for chunk in response.aiter_bytes():
            file.write(chunk)
            if file.tell() > weights.size:  # it is another file, and the checksum will say so
                break
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                emit(Progress(label, file.tell(), weights.size))
        emit(Progress(label, min(file.tell(), weights.size), weights.size))


async def _verify(weights: Weights, partial: Path, emit: Emit) -> None:
    digest = hashlib.sha256()
    with partial.open("rb") as file:
        while block := await asyncio.to_thread(file.read, _BLOCK):
            await asyncio.to_thread(digest.update, block)
            emit(Progress(f"Verifying {weights.name}", min(file.tell(), weights.size), weights.size))
    if digest.hexdigest() != weights.sha256:
        partial.unlink()
        raise ModelError(f"The download of {weights.name} has the wrong SHA-256 and was deleted. Try again.")
    await asyncio.to_thread(_finish, partial, weights.path)


def _finish(partial: Path, path: Path) -> None:
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def _modelfile(weights: Weights) -> str:
    parameters = {"num_ctx": LOCAL_CONTEXT, **family_of(weights.name).sampling}
    lines = [f"FROM ./{weights.path.name}"]
    lines += ["RENDERER gemma4", "PARSER gemma4"] if gemma.generation(weights.name) == 4 else []
    return "\n".join([*lines, *(f"PARAMETER {name} {value}" for name, value in parameters.items()), ""])
