"""Which model to use where the user has set none."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path

from codegem_jupyter.errors import ModelError, refuse_newer
from codegem_jupyter.folders import state_folder, write_state
from codegem_jupyter.models.local.weights import DEFAULT, WEIGHTS
from codegem_jupyter.models.providers import google_account
from codegem_jupyter.settings import Settings

VERSION = 1

Ask = Callable[[str, list[str]], Awaitable[str | None]]


async def choose_model(settings: Settings, root: Path, ask: Ask) -> str:
    """The model that is set, else the project's last, else a running local Gemma, else the user's pick.

    `ask` gets a question and its options, and returns one of them, or `None` where nobody answers.
    """
    if chosen := settings.model or remembered_model(root):
        return chosen
    chosen = await _running_gemma(settings) or await _ask_for_one(_options(settings), ask)
    remember_model(root, chosen)
    return chosen


async def first_available(settings: Settings, root: Path) -> str:
    """The same rule, taking its first option without asking or remembering."""
    chosen = settings.model or remembered_model(root) or await _running_gemma(settings)
    return chosen or next(iter(_options(settings)))


def remember_model(root: Path, name: str) -> None:
    remembered_model(root)  # refuses a newer file
    write_state(_choice_file(root), json.dumps({"version": VERSION, "model": name}).encode())


def remembered_model(root: Path) -> str:
    """The project's last choice, or nothing."""
    path = _choice_file(root)
    try:
        choice = json.loads(path.read_bytes())
        refuse_newer(path, choice["version"], VERSION)
        return str(choice["model"])
    except (OSError, ValueError, LookupError, TypeError):
        return ""  # choosing again is safe: it takes a local model, or asks


def _choice_file(root: Path) -> Path:
    return state_folder(root) / "model.json"


async def _running_gemma(settings: Settings) -> str:
    from codegem_jupyter.models.setup.discovery import providers_in_use, survey

    if settings.base_url:
        raise ModelError(
            "base_url is set, but no model. Name one too, such as llamacpp or ollama/gemma4:e4b."
        )
    # As if under `local_only`: nothing is to leave the machine before the user has chosen.
    here = settings.updated({"local_only": True})
    surveys = await survey(providers_in_use(here), here)
    found = [(it.provider.name, it.best) for it in surveys if it.best and it.best.gemma]
    if not found:
        return ""
    provider, info = max(found, key=lambda pair: pair[1].gemma)
    return f"{provider}/{info.name}"


def _options(settings: Settings) -> dict[str, str]:
    """The models to offer, each with what choosing it means."""
    options = {f"embedded/{it.name}": "runs here" for it in WEIGHTS.values() if it.path.exists()}
    if not settings.local_only and (provider := google_account()):
        options[provider] = "uses your key, and sends project content to Google"
    options.setdefault(f"embedded/{DEFAULT}", f"runs here, after a download of {WEIGHTS[DEFAULT].gigabytes}")
    return options


async def _ask_for_one(options: dict[str, str], ask: Ask) -> str:
    described = {f"{name} ({meaning})": name for name, meaning in options.items()}
    situation = "No model is set, and no local server has Gemma."
    answer = await ask(f"{situation} Which one should CodeGem use?", [*described, "Cancel"])
    if answer not in described:
        raise ModelError(f"{situation} Name one with --model or CODEGEM_MODEL: {'; or '.join(described)}.")
    return described[answer]
