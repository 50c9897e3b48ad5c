"""Giving a job to a search tool, in a new process. A peer has an interpreter of its own, and no network."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.constants import HF_HOME

GEMMA = "google/embeddinggemma-2"


@dataclass(frozen=True)
class Peers:
    """The peers' interpreters; the figures of one that is None are left out."""

    superqode: str | None = None
    semble: str | None = None
    semble_model: str = "minishlab/potion-code-16M-v2"  # or an absolute folder


def run_job(tool: str, python: str, job: dict[str, Any], folder: Path) -> Any:
    if job["model"] != "none" and not Path(job["model"]).is_absolute():
        snapshot_download(job["model"])  # so that no tool's time includes it
    offline = ["unshare", "--map-root-user", "--net"] if tool != "ours" and shutil.which("unshare") else []
    driver = str(Path(__file__).with_name("search_subjects.py"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CODEGEM_")}
    environment |= {"CODEGEM_HOME": str(folder / "home"), "XDG_CACHE_HOME": str(folder / "cache")}
    environment |= {"HF_HOME": HF_HOME, "HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    done = subprocess.run(
        [*offline, python, "-P", driver, tool, json.dumps(job)],
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{tool} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])
