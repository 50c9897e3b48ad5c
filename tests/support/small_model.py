"""SmolLM2-135M-Instruct as a GGUF file: a real model that is small enough for any machine's tests."""

import json
from pathlib import Path

import pytest

from support.needs import missing, need_module

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


@pytest.fixture(scope="session")
def small_gguf():
    """Converted once, and kept in the user's cache folder."""
    import platformdirs
    from filelock import FileLock

    need_module("gguf", "dev")
    folder = platformdirs.user_cache_path("codegem-tests", ensure_exists=True)
    target = folder / "smollm2-135m-q8_0.gguf"
    with FileLock(folder / "lock"):
        if not target.exists():
            _convert(_download(), target.with_suffix(".part"))
            target.with_suffix(".part").replace(target)
    return target


def _download():
    from huggingface_hub import hf_hub_download

    try:
        return {name: Path(hf_hub_download(REPOSITORY, name)) for name in FILES}
    except OSError as error:
        missing(f"{REPOSITORY} cannot be downloaded: {error}")


def _convert(files, target):
    import gguf

    config, tokenizer, chat = (json.loads(files[name].read_bytes()) for name in FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_shape(writer, config)
    _add_vocabulary(writer, tokenizer, config)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _read_bfloat16(files["model.safetensors"]):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the halves that RoPE rotates
            weights = weights.reshape(count, 2, -1, weights.shape[-1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        name = f"{names.get_name(name.removesuffix('.weight'))}.weight"
        writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer, config):
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[key])


def _add_vocabulary(writer, tokenizer, config):
    from gguf import TokenType

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {added["content"] for added in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([TokenType.CONTROL if token in special else TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _read_bfloat16(path):
    """The tensors of a safetensors file as float32, of which bfloat16 is the upper half."""
    import numpy as np

    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.fromfile(file, "<u2")
    header.pop("__metadata__", None)
    for name, tensor in header.items():
        start, end = (offset // 2 for offset in tensor["data_offsets"])
        yield name, (data[start:end].astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
