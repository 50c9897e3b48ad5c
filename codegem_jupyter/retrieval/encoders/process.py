"""A Sentence Transformers model in a worker process, which keeps torch and its memory out of the kernel."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from codegem_jupyter.errors import CodeGemError, missing_extra
from codegem_jupyter.folders import data_folder, make_private
from codegem_jupyter.retrieval.encoders.base import Batch, Encoder
from codegem_jupyter.settings import Settings
from codegem_jupyter.workspace.secrets import child_environment

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
WORKER_VARIABLES = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # On a busy machine, OpenMP's threads would otherwise spend their turns spinning for one another.
    "GOMP_SPINCOUNT": "10000",
    # Every batch has a size of its own. Without these, kernels and freed blocks of each size pile up.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "32",  # PyTorch's own cache of oneDNN's kernels
    "MALLOC_MMAP_THRESHOLD_": str(5 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}


class ProcessEncoder(Encoder):
    def __init__(self, model: str, settings: Settings) -> None:
        full_name = model if "/" in model or os.sep in model else f"sentence-transformers/{model}"
        super().__init__(os.path.expanduser(full_name), settings)  # noqa: PTH111
        self._device = settings.embedding_device
        self._worker: subprocess.Popen[bytes] | None = None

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
            worker.kill()
            with suppress(OSError), worker:  # closes the pipes, and waits
                pass

    def _ask(self, request: object) -> Any:
        if self._worker and self._worker.poll() is not None:
            self.close()
        worker = self._worker = self._worker or self._start()
        assert worker.stdin and worker.stdout  # noqa: PT018
        try:
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.flush()
            reply = json.loads(worker.stdout.readline())
        except (OSError, ValueError):
            reply = {"error": "its process ended, perhaps for lack of memory"}
        if "error" in reply:
            self.close()
            raise CodeGemError(
                f"The encoder {self.model} failed: {reply['error']}. "
                "Check embedding_model and embedding_device."
            )
        return reply["vectors"]

    def _start(self) -> "subprocess.Popen[bytes]":
        arguments = (os.getpid(), self.model, self._device, self.dimensions)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "codegem_jupyter.retrieval.encoders.worker", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=make_private(data_folder()),  # in the project, a folder could pose as the model
            env=WORKER_VARIABLES | child_environment(),
            process_group=0 if os.name == "posix" else None,  # out of reach of the kernel's interrupts
        )
