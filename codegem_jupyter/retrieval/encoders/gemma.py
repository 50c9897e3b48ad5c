"""EmbeddingGemma 2's text tower as a Sentence Transformers module, tuned for speed and memory.

The stock module builds a video processor, which needs torchvision, and pads each batch to its longest text.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from sentence_transformers.base.modules import InputModule
from tokenizers import Tokenizer

from codegem_jupyter.retrieval.encoders.gemma_network import MAX_TOKENS, Checkpoint, Network

TOKENS_A_PASS = {"cpu": 512, "mps": 2048, "cuda": 4096}


def find_folder(model: str, offline: bool) -> Path | None:
    """The folder with the model's files, if it is EmbeddingGemma 2."""

    def fetch(name: str) -> Path:
        if Path(model).is_absolute():
            return Path(model, name)
        return Path(hf_hub_download(model, name, local_files_only=offline))

    try:
        if json.loads(fetch("config.json").read_bytes()).get("model_type") != "embedding_gemma2":
            return None
    except EntryNotFoundError:  # not every Sentence Transformers model has this file
        return None
    fetch("tokenizer.json")
    return fetch("model.safetensors").parent


class TextTower(InputModule):
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.vocabulary = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.vocabulary.no_padding()
        self.vocabulary.enable_truncation(MAX_TOKENS)
        self.vocabulary.encode_special_tokens = True  # `<eos>` in someone's code is text
        self.network = Network(Checkpoint(folder, device, dtype))
        self.device = device

    def preprocess(self, inputs: Sequence[Any], prompt: str | None = None, **_: Any) -> dict[str, Any]:
        return {"token_ids": [self.vocabulary.encode(text).ids for text in inputs]}

    def forward(self, features: dict[str, Any], **_: Any) -> dict[str, Any]:
        passes = _passes(features["token_ids"], TOKENS_A_PASS[self.device.type])
        return {"sentence_embedding": torch.cat([self.network(texts) for texts in passes])}

    def save(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("The tuned weights are for inference only.")


def _passes(texts: list[list[int]], most_tokens: int) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for ids in texts:
        if batch and sum(map(len, batch)) + len(ids) > most_tokens:
            yield batch
            batch = []
        batch.append(ids)
    yield batch
