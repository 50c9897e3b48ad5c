"""Making a GGUF file from a publisher's safetensors, for SmolLM2 and SmolLM3, which have no official one."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray

ROWS_AT_ONCE = 2_048  # so that memory stays small, and a stop is quick
# By `model_type`: llama.cpp's architecture, and its name for the way that text is split into words.
_ARCHITECTURES = {
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
}


def convert(folder: Path, target: Path, quantization: str = "Q4_0") -> Generator[tuple[int, int], None, None]:
    """Write `target` piece by piece, and yield how many of how many weights are done."""
    config = json.loads((folder / "config.json").read_bytes())
    architecture, splitter = _ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = dict(_tensors(folder))
    kinds = {name: _kind(name, weights, Kind[quantization]) for name, weights in tensors.items()}
    with closing(gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])) as writer:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_shape(writer, config)
        _add_tokenizer(writer, folder, config, splitter)
        for name, weights in tensors.items():
            size = np.prod(gguf.quant_shape_to_byte_shape(weights.shape, kinds[name]))
            new_name = f"{names.get_name(name.removesuffix('.weight'))}.weight"
            writer.add_tensor_info(new_name, weights.shape, np.dtype("f4"), int(size), kinds[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done, total = 0, sum(weights.size for weights in tensors.values())
        for name, weights in tensors.items():
            pieces = []
            for rows in np.array_split(
                _in_rope_order(name, weights, config), len(weights) // ROWS_AT_ONCE + 1
            ):
                # bfloat16 is the upper half of a float32.
                pieces.append(gguf.quantize((rows.astype("<u4") << 16).view("<f4"), kinds[name]))
                yield (done := done + rows.size), total
            writer.write_tensor_data(np.concatenate(pieces))


def _tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    for shard in sorted(folder.glob("*.safetensors")):
        data = np.asarray(np.memmap(shard, np.uint8, "r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if name != "__metadata__":
                first, last = entry["data_offsets"]
                yield name, data[start + first : start + last].view("<u2").reshape(entry["shape"])


def _kind(name: str, weights: NDArray[np.uint16], usual: Kind) -> Kind:
    """The embeddings and the attention's values suffer most from rounding."""
    if weights.ndim == 1:
        return Kind.F32
    return Kind.Q8_0 if "embed" in name or "v_proj" in name else usual


def _in_rope_order(name: str, weights: NDArray[np.uint16], config: dict[str, Any]) -> NDArray[np.uint16]:
    """llama.cpp interleaves the two halves of each head that RoPE rotates."""
    key = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}.get(name.split(".")[-2])
    if key is None:
        return weights
    return weights.reshape(config[key], 2, -1, weights.shape[-1]).swapaxes(1, 2).reshape(weights.shape)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], splitter: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    types = {
        it["id"]: gguf.TokenType.CONTROL if it["special"] else gguf.TokenType.USER_DEFINED for it in added
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([types.get(number, gguf.TokenType.NORMAL) for number in range(len(ids))])
    writer.add_token_merges(
        [it if isinstance(it, str) else " ".join(it) for it in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if (file := folder / "chat_template.jinja").exists():
        writer.add_chat_template(file.read_text("utf-8").replace("[:]", ""))  # llama.cpp has no such slice
    else:
        writer.add_chat_template(json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"])
