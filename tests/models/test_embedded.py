"""The embedded server, which is real llama.cpp here, with the small model and no script."""

import asyncio
import subprocess
import sys
import time

import httpx
import psutil
import pytest
from support.fake_hub import hub_with

from codegem_jupyter.errors import ModelError
from codegem_jupyter.events import Progress, TextDelta
from codegem_jupyter.messages import Request

# It takes llama-server's arguments and variable, and serves with the same llama.cpp.
LLAMA_SERVER = f"""#!{sys.executable}
import os, sys, threading, xllamacpp
option = lambda name: sys.argv[sys.argv.index(name) + 1]
params = xllamacpp.CommonParams()
params.model.path, params.n_ctx, params.n_parallel = option("-m"), int(option("-c")), int(option("-np"))
params.hostnames, params.port = [option("--host")], int(option("--port"))
params.api_keys = [os.environ["LLAMA_API_KEY"]]
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
server = xllamacpp.Server(params)
threading.Event().wait()
"""

PARENT = """
import asyncio, os, sys, time
from codegem_jupyter.models import open_model
from codegem_jupyter.settings import Settings

async def main():
    settings = {"model": sys.argv[1], "llama_server": sys.argv[2], "context": 512}
    model = open_model(Settings().updated(settings))
    await model.start(lambda _: None)
    if fork := os.fork():  # it outlives the parent, as a worker of multiprocessing may
        print(fork, flush=True)
    time.sleep(120)

asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")


@pytest.fixture(params=["xllamacpp", "llama_server"])
def program(request, tmp_path):
    if request.param == "xllamacpp":
        return ""
    (path := tmp_path / "llama-server").write_text(LLAMA_SERVER)
    path.chmod(0o755)
    return str(path)


def servers():
    """The processes that embedded models of this test have started."""
    children = psutil.Process().children()
    started = [it for it in children if is_alive(it) and "embedded_server" in " ".join(it.cmdline())]
    return [each for child in started for each in (child, *child.children())]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until_ended(processes):
    async with asyncio.timeout(30):
        while any(map(is_alive, processes)):
            await asyncio.sleep(0.02)


async def test_the_default_is_downloaded_and_streams_an_answer(small_gguf, talk_to, monkeypatch):
    with hub_with(small_gguf.read_bytes(), monkeypatch):
        talk = talk_to(model="embedded", context=512)
        talk.tools = ()
        reply = await talk.ask("What is the capital of France?")
    assert [event.label.split()[0] for event in talk.seen(Progress)][-1] == "Loading"
    assert talk.seen(Progress)[0].label == "Downloading gemma-4-e2b"
    assert reply.model == talk.model.name == "embedded/gemma-4-e2b"
    assert reply.usage.output > 0


async def test_a_plain_prompt_streams_and_only_the_key_opens_the_server(
    small_gguf, talk_to, program, monkeypatch
):
    monkeypatch.setenv("GEMINI_API_KEY", "not-for-children")
    talk = talk_to(model=f"embedded/{small_gguf}", context=512, llama_server=program)
    talk.tools = ()
    reply = await talk.ask("What is the capital of France?")
    assert talk.seen(TextDelta)
    assert talk.streamed.endswith(reply.text)
    assert talk.model.capabilities.context == 512

    processes = servers()
    (listening,) = [it.laddr for it in processes[-1].net_connections() if it.status == psutil.CONN_LISTEN]
    assert listening.ip == "127.0.0.1"
    assert httpx.get(f"http://127.0.0.1:{listening.port}/props", trust_env=False).status_code == 401
    assert "GEMINI_API_KEY" not in processes[-1].environ()
    assert not any("key" in word.lower() for word in processes[-1].cmdline()[3:])

    await talk.model.aclose()
    await until_ended(processes)


async def test_the_server_ends_when_its_parent_is_killed(small_gguf, program):
    command = [sys.executable, "-c", PARENT, f"embedded/{small_gguf}", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        fork = psutil.Process(int(parent.stdout.readline()))
        started = [it for it in psutil.Process(parent.pid).children(recursive=True) if it != fork]
        parent.kill()
    try:
        assert len(started) == (2 if program else 1)
        await until_ended(started)
    finally:
        fork.kill()


async def test_a_server_that_died_is_reported_and_then_started_again(small_gguf, talk_to):
    talk = await talk_to(model=f"embedded/{small_gguf}", context=512).start()
    (first,) = servers()
    first.kill()
    await until_ended([first])
    await asyncio.sleep(0.1)
    await talk.start()
    assert [it != first for it in servers()] == [True]


async def test_conversations_share_one_server_until_the_last_has_left(small_gguf, talk_to):
    first, second = [await talk_to(model=f"embedded/{small_gguf}", context=512).start() for _ in range(2)]
    (server,) = servers()
    await first.model.aclose()
    second.tools = ()
    assert (await second.ask("What is the capital of France?")).text
    assert servers() == [server]
    await second.model.aclose()
    await until_ended([server])


async def test_what_was_read_ahead_outlasts_the_server(small_gguf, talk_to, home):
    def saved():
        return [(file.name, file.stat().st_size) for file in (home / "models" / "prompts").iterdir()]

    async def first_usage():
        talk = await talk_to(model=f"embedded/{small_gguf}", context=1024).start()
        talk.system, talk.tools = "Answer in a word. " * 60, ()
        await talk.model.prime(Request(talk.system, (), ()), talk.events.append)
        usage = (await talk.ask("What is the capital of France?")).usage
        await talk.model.aclose()
        return usage

    usage = await first_usage()
    assert usage.cached > 0.9 * usage.prompt
    (file,) = (home / "models" / "prompts").iterdir()
    whole = saved()
    assert (await first_usage()).cached == usage.cached
    file.write_bytes(b"cut off")
    assert (await first_usage()).cached == usage.cached
    assert saved() == whole


def test_a_kernel_has_the_instructions_read_before_the_first_prompt(small_gguf, start_kernel, home):
    start_kernel(model=f"embedded/{small_gguf}", context=4096).run("1")
    deadline = time.monotonic() + 90
    while not list(home.glob("models/servers/*/*.read")):
        assert time.monotonic() < deadline
        time.sleep(0.1)


async def test_cancelling_the_start_ends_the_child(small_gguf, talk_to):
    starting = asyncio.create_task(talk_to(model=f"embedded/{small_gguf}", context=512).start())
    while not (started := servers()):
        await asyncio.sleep(0.005)
    starting.cancel()
    await until_ended(started)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"<html>", "no GGUF file"),
        (b"GGUF\x03\0\0\0cut", "could not load the model: .*(error|fail)"),
    ],
)
async def test_a_bad_file_is_explained(talk_to, tmp_path, content, message):
    if content:
        (tmp_path / "m.gguf").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        await talk_to(model=f"embedded/{tmp_path}/m.gguf").start()
    assert servers() == []
