"""A Sentence Transformers model in a worker process, which keeps torch and its memory out of the kernel."""

import json
import os
import sys
from importlib.util import find_spec
from io import TextIOWrapper
from pathlib import Path
from subprocess import PIPE
from typing import Any

from numpy.typing import ArrayLike

from codegem_jupyter.errors import CodeGemError, missing_extra
from codegem_jupyter.folders import data_folder, make_private
from codegem_jupyter.processes.process import Process
from codegem_jupyter.retrieval.encoders.base import Batch, Encoder
from codegem_jupyter.secrets import child_environment
from codegem_jupyter.settings import Settings

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
# On a busy machine, OpenMP's threads would otherwise spend their turns spinning for one another.
WORKER_VARIABLES = {"HF_HUB_DISABLE_TELEMETRY": "1", "GOMP_SPINCOUNT": "10000"}


class ProcessEncoder(Encoder):
    def __init__(self, model: str, settings: Settings) -> None:
        full_name = model if "/" in model or os.sep in model else f"sentence-transformers/{model}"
        super().__init__(os.path.expanduser(full_name), settings)  # noqa: PTH111
        self._device = settings.embedding_device
        self._worker: Process | None = None

    def check_installed(self) -> None:
        if not (find_spec("sentence_transformers") and find_spec("torch")):
            raise missing_extra("Search by meaning", "semantic")

    def is_downloaded(self) -> bool:
        if Path(self.model).is_absolute():
            return True
        from huggingface_hub import try_to_load_from_cache

        try:
            return any(isinstance(try_to_load_from_cache(self.model, name), str) for name in WEIGHT_FILES)
        except ValueError:
            raise CodeGemError(
                f"{self.model!r} names no encoder. Set embedding_model to a Hugging Face name, "
                "an absolute folder or ollama/NAME."
            ) from None

    def load(self) -> None:
        self._ask({"batch": [], "may_download": True})

    def _encode(self, batch: Batch) -> ArrayLike:
        return list(self._ask({"batch": batch, "may_download": False}))

    def close(self) -> None:
        super().close()
        if worker := self._worker:
            self._worker = None
            worker.end()

    def _ask(self, request: object) -> Any:
        if self._worker and not self._worker.is_running:
            self.close()
        self._worker = self._worker or self._start()
        try:
            print(json.dumps(request), file=self._requests, flush=True)
            reply = json.loads(self._replies.readline())
        except (OSError, ValueError):
            reply = {"error": "its process ended, perhaps for lack of memory"}
        if "error" in reply:
            self.close()
            raise CodeGemError(
                f"The encoder {self.model} failed: {reply['error']}. "
                "Check embedding_model and embedding_device."
            )
        return reply["vectors"]

    def _start(self) -> Process:
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", self.model, self._device]
        folder = make_private(data_folder())  # in the project, a folder could pose as the model
        environment = WORKER_VARIABLES | child_environment() | hub_timeout()
        worker = Process([*command, str(self.dimensions)], folder, environment, stdin=PIPE)
        self._requests, self._replies = TextIOWrapper(worker.stdin), TextIOWrapper(worker.stdout)
        return worker


def hub_timeout() -> dict[str, str]:
    """Those behind a mirror set this to decades, which overflows the timer of the Hub's client."""
    seconds = int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 10))
    return {"HF_HUB_ETAG_TIMEOUT": str(min(seconds, 86_400))}
