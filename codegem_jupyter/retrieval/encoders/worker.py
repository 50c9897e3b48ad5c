"""The encoder's process: `python -m … MODEL DEVICE DIMENSIONS`. It answers JSON lines."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from codegem_jupyter.retrieval.encoders.base import Batch, is_gemma, prompts

if TYPE_CHECKING:
    import torch

NICENESS = 10
LONGEST_TEXT = 512  # tokens
TOKENS_A_PASS = {"cpu": 256, "mps": 2048, "cuda": 4096}  # padding included

Encode = Callable[[Batch], Any]


def open_gemma(name: str, device: "torch.device", offline: bool) -> Encode:
    """Just the text tower: Sentence Transformers would build a video processor, which needs torchvision."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    # Never float16, in which Gemma overflows.
    processor: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    has_bfloat16 = {
        "cpu": processor.get("avx512_bf16"),
        "cuda": device.type == "cuda" and torch.cuda.is_bf16_supported(False),
    }
    dtype = torch.bfloat16 if has_bfloat16.get(device.type) else torch.float32
    tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=offline, split_special_tokens=True)
    parts: dict[str, Any] = {"vision_config": None, "audio_config": None}
    network = AutoModel.from_pretrained(name, local_files_only=offline, dtype=dtype, **parts).to(device)

    def encode(batch: Batch) -> Any:
        texts = tokenizer(prompts(batch, True), truncation=True, max_length=LONGEST_TEXT)["input_ids"]
        waiting = sorted(range(len(texts)), key=lambda at: -len(texts[at]))
        vectors: dict[int, torch.Tensor] = {}
        while waiting:
            count = max(TOKENS_A_PASS[device.type] // len(texts[waiting[0]]), 1)
            chosen, waiting = waiting[:count], waiting[count:]
            tokens = tokenizer.pad({"input_ids": [texts[at] for at in chosen]}, return_tensors="pt")
            with torch.inference_mode():
                states = network(**tokens.to(device)).last_hidden_state.float()
            states = states * tokens["attention_mask"].to(device)[..., None]
            vectors.update(zip(chosen, states.sum(1), strict=True))
        return torch.stack([vectors[at] for at in range(len(texts))])

    return encode


def open_other(name: str, device: "torch.device", offline: bool) -> Encode:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        name, device=str(device), local_files_only=offline, model_kwargs={"dtype": "float32"}
    )

    def encode(batch: Batch) -> Any:
        if is_gemma(name):
            return model.encode(prompts(batch, True), prompt="")
        return (model.encode_query if isinstance(batch[0], str) else model.encode_document)(
            prompts(batch, False)
        )

    return encode


def choose_device(name: str) -> "torch.device":
    import torch

    has = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind in has if has[kind])
    if not has.get(name.partition(":")[0]):
        raise ValueError(f"PyTorch has no device {name!r} here, but `auto` and `cpu` always work")
    return torch.device(name)


def load(name: str, device: "torch.device", may_download: bool) -> Encode:
    opener = open_gemma if "embeddinggemma-2" in name.lower() else open_other
    try:
        return opener(name, device, True)
    except (OSError, ValueError):
        if not may_download or Path(name).is_absolute():
            raise
    return opener(name, device, False)


def main(name: str, device: str, dimensions: str) -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)
    replies = os.fdopen(os.dup(1), "w")
    for stream in (1, 2):  # libraries print
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    model = None
    for request in map(json.loads, sys.stdin):
        try:
            model = model or load(name, choose_device(device), request["may_download"])
            batch = request["batch"]
            reply = {"vectors": model(batch)[:, : int(dimensions)].tolist() if batch else []}
        except Exception as error:  # noqa: BLE001 - the parent explains it to the user
            reply = {"error": (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
