"""Real models: EmbeddingGemma 2 and MiniLM in the worker process, and MiniLM in Ollama."""

import hashlib
import inspect
import os
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import httpx
import psutil
import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from support.children import is_alive
from support.lab import eventually
from support.needs import need_module

from codegem_jupyter import CodeGemError
from codegem_jupyter.retrieval import embedder

GEMMA = "google/embeddinggemma-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

SHOP = {
    "a.py": "def pause(attempt):\n    time.sleep(min(60, 2**attempt) + random.random())\n",
    "b.py": "def check(user, password):\n    return bcrypt.checkpw(password, user.hashed)\n",
    "c.js": "function draw(rows) {\n  return new Chart(canvas, {type: 'bar', data: rows});\n}\n",
    "d.py": "def total(basket):\n    return sum(item.price for item in basket) * (1 - DISCOUNT)\n",
}
# No query shares a word with its answer.
QUESTIONS = {"exponential backoff": "a.py", "login authentication": "b.py", "plot graph": "c.js"}
QUESTIONS |= {"shopping cart cost": "d.py"}


@pytest.fixture(autouse=True)
def _semantic_extra(monkeypatch):
    need_module("sentence_transformers", "semantic")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests run beside these


def answers(index):
    return {query: index.find(query).hits[0].path for query in QUESTIONS}


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [
        child for child in children if is_alive(child.pid) and "encoders.worker" in " ".join(child.cmdline())
    ]


def test_embeddinggemma_builds_then_searches_offline_and_leaves_when_idle(open_index, write, monkeypatch):
    write(SHOP)
    with open_index(embedding_model=GEMMA) as index:
        assert index.build().embedded.sum() == 4
        [worker] = workers()
        assert worker.nice() > os.nice(0) or worker.nice() == 19
    assert not workers()

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    write({"e.py": "def resize(picture):\n    return picture.thumbnail((64, 64))\n"})
    assert answers(index) == QUESTIONS
    eventually(lambda: index.coverage().embedded == 5)

    monkeypatch.setattr(embedder, "IDLE_SECONDS", 0.1)
    assert index.find("shrink an image").hits[0].path == "e.py"
    eventually(lambda: not workers())


def test_a_texts_vector_does_not_depend_on_its_batch():
    import torch

    from codegem_jupyter.retrieval.encoders.worker import open_gemma

    encode = open_gemma(GEMMA, torch.device("cpu"), False)
    texts = [*SHOP.values(), "損失 <eos> backoff", inspect.getsource(inspect.Signature)]
    alone = torch.cat([encode([text]) for text in texts])
    assert torch.cosine_similarity(encode(texts), alone).min() >= 0.999


def test_another_sentence_transformers_model(open_index, write):
    write(SHOP)
    index = open_index(embedding_model=MINILM, embedding_dimensions=512)
    index.update()
    assert answers(index) == QUESTIONS


def test_a_missing_device_is_explained(open_index, write):
    write(SHOP)
    with pytest.raises(CodeGemError, match="no device 'abacus'"):
        open_index(embedding_model=GEMMA, embedding_device="abacus").update()
    assert not workers()


def test_cancelling_a_build_ends_a_worker_that_is_loading(open_index, write):
    write(SHOP)
    cancel = threading.Event()
    with pytest.raises(CancelledError):
        open_index(embedding_model=GEMMA).update(lambda _: workers() and cancel.set(), cancel)
    assert not workers()


def test_closing_straight_after_a_search_leaves_no_worker(open_index, write):
    hf_hub_download(GEMMA, "model.safetensors")
    write(SHOP)
    for _ in range(10):
        with open_index(embedding_model=GEMMA) as index:
            assert index.find("basket").coverage.note.endswith("The rest are being embedded.")
        assert not workers()


def test_the_worker_ends_with_a_killed_parent(write):
    write(SHOP)
    script = "import codegem_jupyter; codegem_jupyter.CodeIndex().update()"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        eventually(lambda: workers(parent.pid))
        [worker] = workers(parent.pid)
        parent.kill()
    eventually(lambda: not is_alive(worker.pid))


@pytest.fixture(scope="session")
def ollama_with_minilm(real_ollama):
    """Ollama converts the model from its Hugging Face files."""
    wanted = ["model.safetensors", "*.json"]
    folder = Path(snapshot_download(MINILM, allow_patterns=wanted))
    files = {}
    with httpx.Client(base_url=real_ollama.root, trust_env=False, timeout=120) as ollama:
        for path in (path for pattern in wanted for path in folder.rglob(pattern)):
            digest = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
            ollama.post(f"/api/blobs/{digest}", content=path.read_bytes()).raise_for_status()
            files[path.relative_to(folder).as_posix()] = digest
        request = {"model": "minilm", "files": files, "parameters": {"num_thread": 1}, "stream": False}
        assert ollama.post("/api/create", json=request).json() == {"status": "success"}
    return real_ollama.root


@pytest.mark.parametrize(("model", "path"), [("ollama/minilm", ""), ("minilm", "/v1")])
def test_ollama_as_the_encoder_natively_and_as_a_compatible_server(
    open_index, write, ollama_with_minilm, model, path
):
    write(SHOP | {"long.py": "# " + "x1, " * 370})
    index = open_index(
        embedding_model=model, embedding_url=ollama_with_minilm + path, embedding_dimensions=512
    )
    assert index.build().embedded.sum() == 5
    assert answers(index) == QUESTIONS


def test_a_model_that_ollama_lacks_is_named(open_index, write, real_ollama):
    write(SHOP)
    with pytest.raises(CodeGemError, match=r"404.*absent"):
        open_index(embedding_model="ollama/absent", embedding_url=real_ollama.root).update()
