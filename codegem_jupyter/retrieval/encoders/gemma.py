"""EmbeddingGemma 2's text tower as a Sentence Transformers module, tuned for speed and memory.

The stock module builds a video processor, which needs torchvision, and pads each batch to its longest text.
Here texts are laid end to end, and only attention takes them one by one.
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import safe_open
from sentence_transformers.base.modules import InputModule
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AttentionInterface, AutoConfig, AutoModel

# The sliding window spans 512 tokens each way, so up to here no layer needs a mask.
MAX_TOKENS = 512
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


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Never float16, in which this model overflows."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class TextTower(InputModule):
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.folder, self.device, self.dtype = folder, device, dtype
        self.vocabulary = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.vocabulary.no_padding()
        self.vocabulary.enable_truncation(MAX_TOKENS)
        self.vocabulary.encode_special_tokens = True  # `<eos>` in someone's code is text
        self.layers = _tuned_layers(folder, device, dtype)

    def preprocess(self, inputs: Sequence[Any], prompt: str | None = None, **_: Any) -> dict[str, Any]:
        return {"token_ids": [self.vocabulary.encode(text).ids for text in inputs]}

    def forward(self, features: dict[str, Any], **_: Any) -> dict[str, Any]:
        passes = _passes(features["token_ids"], TOKENS_A_PASS[self.device.type])
        return {"sentence_embedding": torch.cat([self._embed(texts) for texts in passes])}

    def save(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("The tuned weights are for inference only.")

    def _embed(self, texts: list[list[int]]) -> Tensor:
        lengths = [len(ids) for ids in texts]
        rows = self._look_up([token for ids in texts for token in ids])
        states = self.layers(
            inputs_embeds=rows.to(self.device, self.dtype)[None],
            position_ids=torch.cat([torch.arange(length) for length in lengths]).to(self.device)[None],
            attention_mask={"full_attention": None, "sliding_attention": None},
            lengths=lengths,
        ).last_hidden_state[0]
        return torch.stack([text.float().mean(0) for text in torch.split(states, lengths)])

    def _look_up(self, tokens: list[int]) -> Tensor:
        """Half of the weights are this table. Few of its rows are ever needed, so it stays on disk."""
        rows = _weight(self.folder, "embed_tokens.weight")[tokens].float()
        return rows * math.sqrt(rows.shape[1])


def _passes(texts: list[list[int]], most_tokens: int) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for ids in texts:
        if batch and sum(map(len, batch)) + len(ids) > most_tokens:
            yield batch
            batch = []
        batch.append(ids)
    yield batch


def _weight(folder: Path, name: str) -> Tensor:
    """A view of the checkpoint. Each has a mapping of its own, so the pages that it touches go with it."""
    with safe_open(folder / "model.safetensors", "pt") as weights:
        weight: Tensor = weights.get_tensor(f"language_model.{name}")
    return weight


def _tuned_layers(folder: Path, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """The text model without its token table."""
    AttentionInterface.register("text_by_text", _attend_text_by_text)
    config = AutoConfig.from_pretrained(folder).text_config
    with torch.device("meta"):
        layers: Any = AutoModel.from_config(config, attn_implementation="text_by_text")  # type: ignore[no-untyped-call]
    del layers.embed_tokens
    layers.rotary_emb = type(layers.rotary_emb)(config).to(device)  # computed, and in float32 always
    linear = _fastest_linear(device, dtype)
    for name, module in list(layers.named_modules()):
        if linear and isinstance(module, nn.Linear):
            layers.set_submodule(name, linear(_weight(folder, f"{name}.weight").to(dtype)))
    rest = {name: _weight(folder, name).to(device, dtype, copy=True) for name in layers.state_dict()}
    layers.load_state_dict(rest, assign=True)
    return cast(nn.Module, layers)


def _fastest_linear(device: torch.device, dtype: torch.dtype) -> Callable[[Tensor], nn.Module] | None:
    """A replacement for `nn.Linear` on x86. Elsewhere the plain product is the tuned one."""
    if device.type != "cpu" or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return None
    if dtype == torch.bfloat16:
        return _PackedLinear if torch.ops.mkldnn._is_mkldnn_bf16_supported() else None
    return _CompactLinear if torch.backends.quantized.engine in ("x86", "fbgemm") else None


class _PackedLinear(nn.Module):
    """bfloat16, with the weights put in oneDNN's layout once and not at every call."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, 256)

    def forward(self, states: Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(states, self.packed, None, "none", [], "")


class _CompactLinear(nn.Module):
    """float32 arithmetic on weights kept in 16 bits. Reading them is most of a query's time."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.packed = torch.ops.quantized.linear_prepack_fp16(weight.float(), None)

    def forward(self, states: Tensor) -> Any:
        return torch.ops.quantized.linear_dynamic_fp16(states, self.packed)


def _attend_text_by_text(
    _module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _mask: None, **options: Any
) -> tuple[Tensor, None]:
    """Attention within each text. The tensors are (1, heads, tokens, width)."""

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # With no mask, heads that share their keys can be one longer head, which every backend supports.
        grouped = query.reshape(1, key.shape[1], -1, query.shape[3])
        output = nn.functional.scaled_dot_product_attention(grouped, key, value, scale=options["scaling"])
        return output.reshape(query.shape).transpose(1, 2)

    by_text = (torch.split(part, options["lengths"], dim=2) for part in (query, key, value))
    return torch.cat(list(map(attend, *by_text)), dim=1), None
