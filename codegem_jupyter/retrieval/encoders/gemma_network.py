"""The arithmetic of EmbeddingGemma 2's text tower, for inference on short texts.

Texts are laid end to end with no padding, and only attention takes them one by one. Products are made in
the chosen type; sums and norms stay in float32. A query is so short that each operation costs more than its
arithmetic, so whatever can be is worked into the weights. A test holds the result to the stock model's.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from codegem_jupyter.retrieval.encoders.linear import Linear, fastest_linear

# The sliding window spans 512 tokens each way, so up to here no layer needs a mask.
MAX_TOKENS = 512


class Checkpoint:
    """The model's files, and where their weights are to go."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.folder, self.device, self.dtype = folder, device, dtype
        self.config = json.loads((folder / "config.json").read_bytes())["text_config"]

    def view(self, name: str) -> Tensor:
        """Each has a mapping of its own, so the pages that it touches are let go with it."""
        with safe_open(self.folder / "model.safetensors", "pt") as weights:
            weight: Tensor = weights.get_tensor(f"language_model.{name}")
        return weight

    def weight(self, module: str) -> Tensor:
        return self.view(f"{module}.weight")

    def linear(self, weight: Tensor, gains: Tensor | None = None) -> Linear:
        """A layer that also scales its inputs by `gains`, the weights of the norm before it."""
        weight = weight if gains is None else weight.float() * gains
        return fastest_linear(self.device, self.dtype)(weight.to(self.device, self.dtype))

    def gains(self, norm: str) -> Tensor:
        """What turns the result of `unit` into that of the RMS norm of this name."""
        weight = self.weight(norm)
        return weight.float() * math.sqrt(len(weight))


def unit(states: Tensor) -> Tensor:
    """Each vector at length 1, in float32. The model's epsilon is left out: no vector comes near it."""
    states = states.float()
    lengths: Tensor = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
    return states / lengths


@dataclass(frozen=True)
class Texts:
    """What every layer is told of one pass."""

    embeddings: Tensor
    lengths: list[int]
    rotations: dict[str, Tensor]  # for each kind of layer


class Network:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._device, self._dtype = checkpoint.device, checkpoint.dtype
        # Half of the weights are this table. Few of its rows are ever needed, so it stays on disk.
        self._embeddings = checkpoint.weight("embed_tokens")
        self._layers = [Layer(checkpoint, number) for number in range(checkpoint.config["num_hidden_layers"])]
        widths = {layer.attention.kind: layer.attention.width for layer in self._layers}
        self._rotations = {kind: _rotations(checkpoint, kind, width) for kind, width in widths.items()}
        projection = checkpoint.weight("embedding_projection") * checkpoint.gains("norm")
        self._projection = projection.to(self._device)

    def __call__(self, token_ids: list[list[int]]) -> Tensor:
        """A vector for each text."""
        lengths = [len(ids) for ids in token_ids]
        rows = self._embeddings[[token for ids in token_ids for token in ids]]
        states = rows.to(self._device, torch.float32) * math.sqrt(rows.shape[1])
        positions = torch.cat([torch.arange(length) for length in lengths])
        rotations = {kind: turns[positions] for kind, turns in self._rotations.items()}
        texts = Texts(states.to(self._dtype, copy=True), lengths, rotations)
        for layer in self._layers:
            layer.update(states, texts)
        means = torch.stack([text.mean(0) for text in torch.split(unit(states), lengths)])
        return means @ self._projection.T


class Layer:
    """Attention, a gated feed-forward block, and a block that mixes the tokens' embeddings back in."""

    def __init__(self, checkpoint: Checkpoint, number: int) -> None:
        def linear(name: str, gains: Tensor | None = None) -> Linear:
            return checkpoint.linear(checkpoint.weight(f"layers.{number}.{name}"), gains)

        def gains(norm: str) -> Tensor:
            return checkpoint.gains(f"layers.{number}.{norm}")

        self._dtype = checkpoint.dtype
        self.attention = Attention(checkpoint, number)
        self._attention_gains = gains("post_attention_layernorm").to(checkpoint.device)

        before_feed = gains("pre_feedforward_layernorm")
        self._gate, self._up = linear("mlp.gate_proj", before_feed), linear("mlp.up_proj", before_feed)
        self._down = linear("mlp.down_proj")
        self._feed_gains = gains("post_feedforward_layernorm").to(checkpoint.device)

        shares = checkpoint.weight("ple.per_layer_model_projection")
        self._share = checkpoint.linear(shares.chunk(checkpoint.config["num_hidden_layers"])[number])
        self._mix_gate = linear("ple_block.per_layer_input_gate")
        self._mix = linear(
            "ple_block.per_layer_projection", checkpoint.gains("ple.per_layer_projection_norm")
        )
        self._mix_gains = gains("ple_block.post_per_layer_input_norm").to(checkpoint.device)

        self._scale = checkpoint.view(f"layers.{number}.layer_scalar").item()

    def update(self, states: Tensor, texts: Texts) -> None:
        """The stock model also calls `unit` on attention's input and on the share; later calls undo it."""
        attended = self.attention(states.to(self._dtype), texts)
        states.addcmul_(unit(attended), self._attention_gains)

        fed = unit(states).to(self._dtype)
        fed = self._down(self._gate.then_gelu(fed).mul_(self._up(fed)))
        states.addcmul_(unit(fed), self._feed_gains)

        share = self._share(texts.embeddings)
        mixed = self._mix(self._mix_gate.then_gelu(states.to(self._dtype)).mul_(share))
        states.addcmul_(unit(mixed), self._mix_gains)

        states *= self._scale


class Attention:
    def __init__(self, checkpoint: Checkpoint, number: int) -> None:
        name = f"layers.{number}.self_attn"
        self.kind: str = checkpoint.config["layer_types"][number]
        self.width = len(checkpoint.weight(f"{name}.q_norm"))
        queries, keys, values = (
            torch.unflatten(checkpoint.weight(f"{name}.{part}_proj"), 0, (-1, self.width)) for part in "qkv"
        )
        self._heads = [len(queries), len(keys), len(values)]
        # The two numbers that rotate together are put side by side, so that they make one complex number.
        paired = torch.arange(self.width).view(2, -1).T.flatten()
        projection = torch.cat([queries[:, paired], keys[:, paired], values]).flatten(0, 1)
        self._project = checkpoint.linear(projection, checkpoint.gains(f"layers.{number}.input_layernorm"))
        gains = [checkpoint.gains(f"{name}.{part}_norm")[paired] for part in "qk"]
        by_part = torch.stack([*gains, torch.full([self.width], math.sqrt(self.width))])
        self._gains = by_part.repeat_interleave(torch.tensor(self._heads), dim=0).to(checkpoint.device)
        self._output = checkpoint.linear(checkpoint.weight(f"{name}.o_proj"))

    def __call__(self, states: Tensor, texts: Texts) -> Tensor:
        heads = unit(self._project(states).view(-1, *self._gains.shape)).mul_(self._gains)
        turning = heads.view(torch.complex64)[:, : -self._heads[-1]]  # values are not rotated
        turning.mul_(texts.rotations[self.kind])
        by_text = heads.to(states.dtype).transpose(0, 1).split_with_sizes(texts.lengths, dim=1)
        return self._output(torch.cat([self._attend(text) for text in by_text]).flatten(1))

    def _attend(self, heads: Tensor) -> Tensor:
        """Within one text. On a CPU in bfloat16, this is three times as fast as PyTorch's fused kernel."""
        queries, keys, values = heads.contiguous().split_with_sizes(self._heads)
        grouped = queries.view(keys.shape[0], -1, self.width)  # heads that share keys are one longer head
        return grouped.bmm(keys.mT).softmax(-1).bmm(values).view(queries.shape).transpose(0, 1)


def _rotations(checkpoint: Checkpoint, kind: str, width: int) -> Tensor:
    """The rotary embedding of each position as complex numbers, shaped (position, 1, width / 2)."""
    base = checkpoint.config["rope_parameters"][kind]["rope_theta"]
    angles = torch.arange(MAX_TOKENS)[:, None, None] / base ** (torch.arange(0, width, 2) / width)
    return torch.complex(angles.cos(), angles.sin()).to(checkpoint.device)
