import subprocess
import sys
from dataclasses import replace

import pytest

from codegem_jupyter.errors import ModelError
from codegem_jupyter.models import gemma, open_model
from codegem_jupyter.models.providers import PROVIDERS
from codegem_jupyter.settings import Settings


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("0.0.0.0:8000", "http://127.0.0.1:8000"),
        (":8000", "http://127.0.0.1:8000"),
        (' "box" ', "http://box:11434"),
        ("http://box", "http://box"),
        ("https://box/ollama/", "https://box/ollama"),
        ("box:81/ollama", "http://box:81/ollama"),
        ("::", "http://[::1]:11434"),
        ("[::]:8000", "http://[::1]:8000"),
        ("fe80::1", "http://[fe80::1]:11434"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, value, url):
    monkeypatch.setenv("OLLAMA_HOST", value)
    assert PROVIDERS["ollama"].urls() == (url,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "olama/gemma4"}, "Did you mean 'ollama'"),
        ({"model": "gemma4:12b"}, "provider/name"),
        ({"model": "/gemma4"}, "No provider"),
        ({"model": "embedded/gemma4:e2b"}, "Did you mean 'gemma-4-e2b'"),
        ({"model": "replay"}, "Name the recording"),
        ({"model": "openai/any"}, "Set base_url"),
        ({"model": "vertex"}, "GOOGLE_CLOUD_PROJECT"),
        ({"model": "ollama/x", "base_url": "ftp://box"}, "base_url is not an HTTP address"),
        ({"model": "ollama/x", "base_url": "box:port"}, "base_url is not an HTTP address"),
        ({"model": "ollama/x", "base_url": "http://999.1.1.1"}, "base_url is not an HTTP address"),
        ({"model": "gemini", "local_only": True}, "local_only"),
        ({"model": "vllm/x", "base_url": "http://localhost.invalid", "local_only": True}, "local_only"),
        ({"model": "vllm/x", "base_url": "http://localhost@box.invalid", "local_only": True}, "local_only"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_is_contacted(settings, message):
    with pytest.raises(ModelError, match=message):
        open_model(Settings().updated(settings))


async def test_the_usual_addresses_are_tried_in_turn(fake_openai, talk_to, nowhere, monkeypatch):
    monkeypatch.delenv("LLAMACPP_HOST")
    usual = replace(PROVIDERS["llamacpp"], addresses=(f"{nowhere}/v1", f"{fake_openai.root}/v1"))
    monkeypatch.setitem(PROVIDERS, "llamacpp", usual)
    assert (await talk_to(model="llamacpp").start()).model.name == "llamacpp/gemma4:12b"


def test_gemmas_generation_is_read_from_its_many_names():
    names = ["gemma4:e2b", "google/gemma-4-31B-it", "ai/gemma3n", "gemma-2b", "gemma2:2b", "/gemma/qwen.gguf"]
    assert [gemma.generation(name) for name in names] == [4, 4, 3, 1, 2, 0]


def test_importing_the_package_loads_no_http_library():
    code = "import sys; import codegem_jupyter.models.setup.choice; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
