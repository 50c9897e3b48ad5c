"""The arithmetic of EmbeddingGemma 2's text tower, for inference on short texts.

Texts are laid end to end with no padding, and only attention takes them one by one. Products are made in
the chosen type; sums and norms stay in float32. A test holds the result to that of the stock model.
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

    def linear(self, weight: Tensor) -> Linear:
        return fastest_linear(self.device, self.dtype)(weight.to(self.device, self.dtype))

    def norm(self, weight: Tensor) -> "Norm":
        width = weight.shape[-1]
        floor = torch.tensor(math.sqrt(width * self.config["rms_norm_eps"]), device=self.device)
        return Norm(weight.to(self.device).float() * math.sqrt(width), floor)


@dataclass(frozen=True)
class Norm:
    """RMS norm, by way of a vector's length, which PyTorch finds in one pass."""

    weight: Tensor
    floor: Tensor

    def __call__(self, states: Tensor) -> Tensor:
        states = states.to(torch.float32, copy=True)
        lengths = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        return states.div_(torch.hypot(lengths, self.floor)).mul_(self.weight)


@dataclass(frozen=True)
class Texts:
    """What every layer is told of one pass."""

    embeddings: Tensor
    lengths: list[int]
    rotations: dict[str, tuple[Tensor, Tensor]]  # cosines and signed sines, for each kind of layer


class Network:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._layers = [Layer(checkpoint, number) for number in range(checkpoint.config["num_hidden_layers"])]
        widths = {layer.attention.kind: layer.attention.width for layer in self._layers}
        self._rotations = {kind: _rotations(checkpoint, kind, width) for kind, width in widths.items()}
        self._norm = checkpoint.norm(checkpoint.weight("norm"))
        self._projection = checkpoint.weight("embedding_projection").to(checkpoint.device, torch.float32)

    def __call__(self, token_ids: list[list[int]]) -> Tensor:
        """A vector for each text."""
        checkpoint, lengths = self._checkpoint, [len(ids) for ids in token_ids]
        # Half of the weights are this table. Few of its rows are ever needed, so it stays on disk.
        rows = checkpoint.weight("embed_tokens")[[token for ids in token_ids for token in ids]]
        states = rows.to(checkpoint.device, torch.float32) * math.sqrt(rows.shape[1])
        positions = torch.cat([torch.arange(length) for length in lengths])
        rotations = {kind: (cos[positions], sin[positions]) for kind, (cos, sin) in self._rotations.items()}
        texts = Texts(states.to(checkpoint.dtype, copy=True), lengths, rotations)
        for layer in self._layers:
            layer.update(states, texts)
        means = torch.stack([text.mean(0) for text in torch.split(self._norm(states), lengths)])
        return means @ self._projection.T


class Layer:
    """Attention, a gated feed-forward block, and a block that mixes the tokens' embeddings back in."""

    def __init__(self, checkpoint: Checkpoint, number: int) -> None:
        def linear(name: str) -> Linear:
            return checkpoint.linear(checkpoint.weight(f"layers.{number}.{name}"))

        def norm(name: str) -> Norm:
            return checkpoint.norm(checkpoint.weight(f"layers.{number}.{name}"))

        self._dtype = checkpoint.dtype
        self.attention = Attention(checkpoint, number)
        self._before_attention = norm("input_layernorm")
        self._after_attention = norm("post_attention_layernorm")

        self._before_feed = norm("pre_feedforward_layernorm")
        self._gate, self._up, self._down = (linear(f"mlp.{part}_proj") for part in ("gate", "up", "down"))
        self._after_feed = norm("post_feedforward_layernorm")

        shares = checkpoint.weight("ple.per_layer_model_projection")
        self._share = checkpoint.linear(shares.chunk(checkpoint.config["num_hidden_layers"])[number])
        self._share_scale = shares.shape[1] ** -0.5
        self._share_norm = checkpoint.norm(checkpoint.weight("ple.per_layer_projection_norm"))
        self._mix_gate = linear("ple_block.per_layer_input_gate")
        self._mix = linear("ple_block.per_layer_projection")
        self._after_mix = norm("ple_block.post_per_layer_input_norm")

        self._scale = checkpoint.view(f"layers.{number}.layer_scalar").item()

    def update(self, states: Tensor, texts: Texts) -> None:
        attended = self.attention(self._before_attention(states).to(self._dtype), texts)
        states += self._after_attention(attended)

        fed = self._before_feed(states).to(self._dtype)
        states += self._after_feed(self._down(self._gate.then_gelu(fed).mul_(self._up(fed))))

        share = self._share_norm(self._share(texts.embeddings).mul_(self._share_scale))
        gated = self._mix_gate.then_gelu(states.to(self._dtype)).mul_(share.to(self._dtype))
        states += self._after_mix(self._mix(gated))

        states *= self._scale


class Attention:
    def __init__(self, checkpoint: Checkpoint, number: int) -> None:
        def weight(name: str) -> Tensor:
            return checkpoint.weight(f"layers.{number}.self_attn.{name}")

        self.kind: str = checkpoint.config["layer_types"][number]
        self.width = len(weight("q_norm"))
        projections = [weight(f"{part}_proj") for part in "qkv"]
        self._heads = [len(projection) // self.width for projection in projections]
        self._project = checkpoint.linear(torch.cat(projections))
        norms = torch.stack([weight("q_norm"), weight("k_norm"), torch.ones(self.width)])
        self._norm = checkpoint.norm(norms.repeat_interleave(torch.tensor(self._heads), dim=0))
        self._output = checkpoint.linear(weight("o_proj"))

    def __call__(self, states: Tensor, texts: Texts) -> Tensor:
        heads = self._norm(self._project(states).view(len(states), -1, self.width))
        cos, sin = texts.rotations[self.kind]
        turning = heads[:, : -self._heads[-1]]  # values are not rotated
        swapped = turning.roll(self.width // 2, dims=-1)
        turning.mul_(cos).addcmul_(swapped, sin)
        by_text = torch.split(heads.to(states.dtype), texts.lengths)
        return self._output(torch.cat([self._attend(text) for text in by_text]).flatten(1))

    def _attend(self, heads: Tensor) -> Tensor:
        """Within one text. On a CPU in bfloat16, this is three times as fast as PyTorch's fused kernel."""
        queries, keys, values = torch.split(heads.transpose(0, 1).contiguous(), self._heads)
        grouped = queries.view(len(keys), -1, self.width)  # heads that share their keys are one longer head
        return ((grouped @ keys.mT).softmax(-1) @ values).view(queries.shape).transpose(0, 1)


def _rotations(checkpoint: Checkpoint, kind: str, width: int) -> tuple[Tensor, Tensor]:
    """The rotary embedding of each position, shaped (position, 1, width)."""
    base = checkpoint.config["rope_parameters"][kind]["rope_theta"]
    angles = torch.arange(MAX_TOKENS)[:, None, None] / base ** (torch.arange(0, width, 2) / width)
    cos, sin = angles.cos().to(checkpoint.device), angles.sin().to(checkpoint.device)
    return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
