"""The encoder's process: `python -m … PARENT MODEL DEVICE DIMENSIONS`. It answers JSON lines."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from codegem_jupyter.retrieval.encoders.base import Batch, is_gemma, prompts

if TYPE_CHECKING:
    import torch

NICENESS = 10


class Model:
    def __init__(self, name: str, device: "torch.device", offline: bool) -> None:
        import torch
        from sentence_transformers import SentenceTransformer

        from codegem_jupyter.retrieval.encoders import gemma
        from codegem_jupyter.retrieval.encoders.linear import fastest_dtype

        if folder := gemma.find_folder(name, offline):
            tower = gemma.TextTower(folder, device, fastest_dtype(device))
            self._model = SentenceTransformer(modules=[tower], device=str(device))
        else:
            self._model = SentenceTransformer(
                name, device=str(device), local_files_only=offline, model_kwargs={"dtype": torch.float32}
            )
        self._is_gemma = bool(folder) or is_gemma(name)

    def encode(self, batch: Batch) -> Any:
        texts = prompts(batch, self._is_gemma)
        if self._is_gemma:
            return self._model.encode(texts, prompt="", batch_size=len(texts))
        encode = self._model.encode_query if isinstance(batch[0], str) else self._model.encode_document
        return encode(texts)


def choose_device(name: str) -> "torch.device":
    import torch

    has = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind in has if has[kind])
    if not has.get(name.partition(":")[0]):
        raise ValueError(f"PyTorch has no device {name!r} here, but `auto` and `cpu` always work")
    return torch.device(name)


def load(name: str, device: "torch.device", may_download: bool) -> Model:
    try:
        return Model(name, device, offline=True)
    except OSError:
        if not may_download or Path(name).is_absolute():
            raise
    return Model(name, device, offline=False)


def exit_with_parent(parent: int) -> None:
    """The end of the input is not enough: it is not read during work, and the parent's forks keep it open."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def main(parent: str, name: str, device: str, dimensions: str) -> None:
    if sys.platform != "win32":
        threading.Thread(target=exit_with_parent, args=[int(parent)], daemon=True).start()
        os.nice(NICENESS)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    model = None
    for request in map(json.loads, sys.stdin):
        try:
            model = model or load(name, choose_device(device), request["may_download"])
            batch = request["batch"]
            reply = {"vectors": model.encode(batch)[:, : int(dimensions)].tolist() if batch else []}
        except Exception as error:  # noqa: BLE001 - the parent explains it to the user
            reply = {"error": (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
