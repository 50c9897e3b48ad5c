"""The providers of models: how to find each, and its traits."""

import ipaddress
import os
import re
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import urlsplit

from codegem_jupyter.errors import ModelError, unknown

_API_VERSION = re.compile(r"/v\d+((alpha|beta)\d*)?$")


@dataclass(frozen=True)
class Provider:
    name: str
    title: str
    protocol: Literal["gemini", "vertex", "ollama", "openai"]
    addresses: tuple[str, ...]  # the usual ones, tried in order
    address_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    cure: str  # for a server that does not answer
    hosted: bool = False
    thinking_switch: bool = False  # it passes `enable_thinking` on to the chat template
    reasoning_field: str = ""  # where it expects the thinking of earlier replies
    reports_progress: bool = False  # through the prompt, if asked
    grammars: bool = False  # it can hold a reply to a grammar
    truncates: bool = False  # some of its versions shorten a long prompt without a word
    listing: Literal["standard", "llamacpp", "lmstudio", "docker"] = "standard"  # how it describes models
    lists_all: bool = False  # it answers to no name that it does not list
    ignores_thinking: bool = False
    is_generic: bool = False  # it may be anyone's, so only the standard's fields are sent
    cache_cure: str = ""  # for a Gemma whose prompt it reads anew at each step

    def key(self) -> str:
        variable, key = _first_set(self.key_variables)
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"{variable} holds characters that no key has. Copy the key again.")
        return key

    def urls(self, base_url: str = "") -> tuple[str, ...]:
        """Where to look for the server: at `base_url`, else where its variable says, else as usual."""
        origin, address = ("base_url", base_url) if base_url else _first_set(self.address_variables)
        if not address:
            return self.addresses
        try:
            return (self._complete(address.strip(" \"'")),)
        except ValueError:
            example = next(iter(self.addresses), "http://127.0.0.1:8000/v1")
            raise ModelError(f"{origin} is not an HTTP address. It should look like {example}.") from None

    def query(self, base_url: str = "") -> str:
        """What the address has after its `?`, such as Azure's `api-version`. Every request carries it."""
        address = base_url or _first_set(self.address_variables)[1]
        return address.strip(" \"'").partition("#")[0].partition("?")[2]

    def _complete(self, address: str) -> str:
        """A URL from what may be a bare host, a bare port, or an address to listen on."""
        usual = urlsplit(next(iter(self.addresses), "http://host/v1"))
        has_scheme = "://" in address
        if not has_scheme and address.count(":") > 1 and "[" not in address and "@" not in address:
            address = f"[{address}]"
        url = urlsplit(address if has_scheme else f"{usual.scheme}://{address}")
        if url.scheme not in ("http", "https") or " " in address or not address.isprintable():
            raise ValueError(address)
        host = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.hostname, url.hostname or "")
        if host.replace(".", "").isdecimal():
            ipaddress.ip_address(host)
        host.encode("idna")
        port = url.port or (None if has_scheme else usual.port)
        login = "".join(url.netloc.rpartition("@")[:2])
        authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        path = url.path.rstrip("/").removesuffix("/chat/completions")  # consoles show the whole route
        if self.protocol in ("gemini", "vertex") and not _API_VERSION.search(path):
            path += usual.path  # as Google's SDK does
        return f"{url.scheme}://{login}{authority}{path or usual.path}"


_TABLE = (
    Provider(
        "ollama",
        "Ollama",
        "ollama",
        ("http://127.0.0.1:11434",),
        ("OLLAMA_HOST",),
        ("OLLAMA_API_KEY",),
        "Start it with `ollama serve`.",
        truncates=True,
    ),
    Provider(
        "llamacpp",
        "llama.cpp",
        "openai",
        ("http://127.0.0.1:9931/v1", "http://127.0.0.1:8080/v1"),
        ("LLAMACPP_HOST",),
        ("LLAMA_API_KEY", "LLAMACPP_API_KEY"),
        "Start it with `llama-server -m MODEL.gguf`.",
        grammars=True,
        reports_progress=True,
        listing="llamacpp",
        cache_cure="Start it with --swa-full.",
        thinking_switch=True,
        reasoning_field="reasoning_content",
    ),
    Provider(
        "lmstudio",
        "LM Studio",
        "openai",
        ("http://127.0.0.1:1234/v1",),
        ("LMSTUDIO_HOST",),
        ("LM_API_TOKEN", "LMSTUDIO_API_KEY"),
        "Start it with `lms server start`.",
        reasoning_field="reasoning_content",
        truncates=True,
        listing="lmstudio",
        lists_all=True,
        ignores_thinking=True,
    ),
    Provider(
        "docker",
        "Docker Model Runner",
        "openai",
        ("http://127.0.0.1:12434/engines/v1",),
        ("MODEL_RUNNER_HOST",),
        (),
        "Turn it on with `docker desktop enable model-runner --tcp 12434`.",
        listing="docker",
        thinking_switch=True,
        reasoning_field="reasoning_content",
    ),
    Provider(
        "vllm",
        "vLLM",
        "openai",
        ("http://127.0.0.1:8000/v1",),
        ("VLLM_BASE_URL",),
        ("VLLM_API_KEY",),
        "Start it with `vllm serve MODEL`.",
        thinking_switch=True,
        reasoning_field="reasoning",
        lists_all=True,
    ),
    Provider(
        "openai",
        "The OpenAI-compatible server",
        "openai",
        (),
        ("OPENAI_BASE_URL",),
        ("OPENAI_API_KEY",),
        "Check that it runs, and that base_url ends in /v1.",
        is_generic=True,
    ),
    Provider(
        "gemini",
        "The Gemini API",
        "gemini",
        ("https://generativelanguage.googleapis.com/v1beta",),
        ("GOOGLE_GEMINI_BASE_URL",),
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "Check your network and proxy.",
        hosted=True,
    ),
    Provider(
        "vertex",
        "Vertex AI",
        "vertex",
        ("https://aiplatform.googleapis.com/v1beta1",),
        ("GOOGLE_VERTEX_BASE_URL",),
        ("GOOGLE_API_KEY",),
        "Check your network and proxy.",
        hosted=True,
    ),
)

PROVIDERS = {provider.name: provider for provider in _TABLE}
EMBEDDED = replace(
    PROVIDERS["llamacpp"], name="embedded", title="The embedded server", key_variables=(), cache_cure=""
)


def find_provider(provider: str) -> Provider:
    if provider in PROVIDERS:
        return PROVIDERS[provider]
    hint = "A model is named provider/name, as in ollama/gemma4:e4b or gemini/gemini-4-hydrogen."
    if not provider:
        raise ModelError(f"No provider is named. {hint}")
    raise ModelError(f"{unknown('provider', provider, [*PROVIDERS, 'embedded', 'replay'])} {hint}")


def google_account() -> str:
    """The provider that the environment is set up for, by the rules of Google's SDK; or nothing."""
    _, switch = _first_set(("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI"))
    if switch.lower() in ("true", "1"):
        return "vertex"
    return "gemini" if any(_first_set(PROVIDERS["gemini"].key_variables)) else ""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_cloud_tag(name: str) -> bool:
    """Whether Ollama, although it runs here, passes the requests for this model on to its cloud."""
    return name.lower().endswith((":cloud", "-cloud"))


def _first_set(variables: tuple[str, ...]) -> tuple[str, str]:
    values = ((name, os.environ.get(name, "").strip()) for name in variables)
    return next(((name, value) for name, value in values if value), ("", ""))
