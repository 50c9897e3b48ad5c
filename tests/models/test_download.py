import asyncio
import hashlib
import random
import shutil

import pytest
from support.children import until
from support.fake_hub import hub_with
from support.fake_server import Response, whole

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Notice, Progress
from codegem_jupyter.models.local.download import download

CONTENT = random.Random(0).randbytes(300_000)


@pytest.fixture
def hub(monkeypatch):
    with hub_with(CONTENT, monkeypatch) as server:
        yield server


async def run(name="gemma-4-e2b"):
    events = []
    await download(name, events.append)
    return events


async def test_a_download_is_verified_and_gets_a_modelfile_and_is_not_repeated(hub):
    *progress, notice = await run()
    assert hashlib.sha256(hub.weights.path.read_bytes()).hexdigest() == hub.weights.sha256
    assert Progress("Downloading gemma-4-e2b", len(CONTENT), len(CONTENT)) in progress
    assert "ollama create gemma-4-e2b -f" in notice.text
    assert hub.weights.path.with_name("Modelfile").read_text().startswith(f"FROM ./{hub.weights.file}\n")
    assert (
        hub.received[0].path == f"/{hub.weights.repository}/resolve/{hub.weights.revision}/{hub.weights.file}"
    )
    assert [type(event) for event in await run()] == [Notice]


async def test_an_interrupted_download_resumes_and_no_other_starts_meanwhile(hub):
    hub.mishaps = [Response([CONTENT[:1000]], then="hang")]
    events = []
    first = asyncio.create_task(download("gemma-4-e2b", events.append))
    await until(lambda: any(event.done for event in events))
    with pytest.raises(ModelError, match="Another process"):
        await run()
    first.cancel()
    await asyncio.wait([first])
    assert not hub.weights.path.exists()
    await run()
    assert hub.weights.path.read_bytes() == CONTENT
    assert hub.received[-1].headers["range"] == "bytes=1000-"


async def test_drops_busy_answers_and_a_server_that_ignores_ranges_are_survived(hub):
    hub.mishaps = [Response([CONTENT[:1000]], then="drop"), whole("busy", 503), Response([CONTENT])]
    await run()
    assert hub.weights.path.read_bytes() == CONTENT


@pytest.mark.parametrize("content", [bytes(len(CONTENT)), CONTENT * 2], ids=["altered", "too long"])
async def test_wrong_bytes_are_deleted_and_never_used(hub, content):
    hub.mishaps = [Response([content])]
    with pytest.raises(ModelError, match="wrong SHA-256"):
        await run()
    assert not list(hub.weights.path.parent.glob("*.[gp]*"))


async def test_a_full_disk_is_noticed_before_the_download(hub, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(ModelError, match="Make room"):
        await run()
    assert hub.received == []


async def test_a_refusal_and_no_network_are_explained(hub):
    hub.mishaps = [whole("gated", 403)]
    with pytest.raises(ModelError, match=r"403.*HF_TOKEN"):
        await run()
    hub.close()
    with pytest.raises(ModelError, match="Cannot reach Hugging Face"):
        await run()


async def test_any_file_on_the_hub_is_held_to_the_hubs_checksum(hub, home):
    name = "someone/model-GGUF/q4/model.gguf"
    hub.mishaps = [Response([bytes(len(CONTENT))])]
    with pytest.raises(ModelError, match="wrong SHA-256"):
        await run(name)
    await run(name)
    assert [path.read_bytes() for path in home.glob("models/*/model.gguf")] == [CONTENT]
    assert hub.received[-2].path == "/someone/model-GGUF/resolve/c0ffee/q4/model.gguf"
