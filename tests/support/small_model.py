"""SmolLM2-135M-Instruct as a GGUF file: a real model that is small enough for any machine's tests."""

from pathlib import Path

import pytest

from support.needs import missing

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


@pytest.fixture(scope="session")
def small_gguf():
    """Converted once, and kept in the user's cache folder."""
    import platformdirs
    from filelock import FileLock

    from codegem_jupyter.models.local.convert import convert

    folder = platformdirs.user_cache_path("codegem-tests", ensure_exists=True)
    target = folder / "smollm2-135m-q8_0.gguf"
    with FileLock(folder / "lock"):
        if not target.exists():
            list(convert(_download(), target.with_suffix(".part"), "Q8_0"))
            target.with_suffix(".part").replace(target)
    return target


def _download():
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(REPOSITORY, allow_patterns=list(FILES)))
    except OSError as error:
        missing(f"{REPOSITORY} cannot be downloaded: {error}")
