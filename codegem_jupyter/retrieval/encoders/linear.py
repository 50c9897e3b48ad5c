"""The fastest linear layer for each kind of hardware."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_GELU_SLOPE = torch.tensor(math.sqrt(8 / math.pi))


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Never float16, in which Gemma overflows."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fastest_linear(device: torch.device, dtype: torch.dtype) -> type["Linear"]:
    if device.type != "cpu" or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return Linear
    if dtype == torch.bfloat16:
        return PackedLinear if torch.ops.mkldnn._is_mkldnn_bf16_supported() else Linear
    return CompactLinear if torch.backends.quantized.engine in ("x86", "fbgemm") else Linear


class Linear:
    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.clone()

    def __call__(self, states: Tensor) -> Tensor:
        return functional.linear(states, self._weight)

    def then_gelu(self, states: Tensor) -> Tensor:
        return functional.gelu(self(states), approximate="tanh")


class PackedLinear(Linear):
    """bfloat16 on x86, with the weights put in oneDNN's layout once and not at every call."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, 256)

    def __call__(self, states: Tensor) -> Tensor:
        return self._fused(states, "none", "")

    def then_gelu(self, states: Tensor) -> Tensor:
        """On its own, a GELU in bfloat16 takes longer than the product."""
        return self._fused(states, "gelu", "tanh")

    def _fused(self, states: Tensor, step: str, variant: str) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(states, self._weight, None, step, [], variant)
        return output


class CompactLinear(Linear):
    """float32 on x86, with the weights kept in 16 bits. Reading them is most of a query's time."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = torch.ops.quantized.linear_prepack_fp16(weight, None)

    def __call__(self, states: Tensor) -> Tensor:
        output: Tensor = torch.ops.quantized.linear_dynamic_fp16(states, self._weight)
        return output

    def then_gelu(self, states: Tensor) -> Tensor:
        """The same curve by way of a sigmoid, which takes half the time of PyTorch's tanh."""
        output = self(states)
        bent = torch.addcmul(_GELU_SLOPE, output, output, value=0.044715 * _GELU_SLOPE.item()).mul_(output)
        return output.mul_(bent.sigmoid_())
