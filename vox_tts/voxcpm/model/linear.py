"""The one matrix product behind every layer, the VAE's convolutions included."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.weights import Weights

_TYPICAL_ROWS = 22  # one stream's DiT pass, which is most of the arithmetic


class Linear:
    """`x @ weight.T + bias`.

    On a CPU, an fp32 weight is packed once into oneDNN's blocked layout. `F.linear` packs it again on
    every call, which at a few rows costs more than the product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._packed = weight.device.type == "cpu" and weight.dtype == torch.float32 and _can_pack()
        self._weight = _pack(weight) if self._packed else weight.contiguous()
        self._bias = bias

    @classmethod
    def load(cls, weights: Weights, inputs: int, outputs: int, *, bias: bool = True) -> "Linear":
        return cls(weights.get("weight", outputs, inputs), weights.get("bias", outputs) if bias else None)

    @classmethod
    def fuse(cls, weights: Weights, inputs: int, **outputs: int) -> "Linear":
        """Several layers without bias that read the same input, as one product."""
        return cls(torch.cat([(weights / name).get("weight", size, inputs) for name, size in outputs.items()]))

    def __call__(self, x: Tensor) -> Tensor:
        return (_packed_linear if self._packed else F.linear)(x, self._weight, self._bias)


def _pack(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return packed


def _packed_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return product


@cache
def _can_pack() -> bool:
    """The operators are torch's compiler's own, and some builds lack them, so try before relying on them."""
    x, weight = torch.arange(8.0).view(2, 4), torch.arange(12.0).view(3, 4)
    try:
        return torch.equal(_packed_linear(x, _pack(weight), None), F.linear(x, weight))
    except (AttributeError, RuntimeError):
        return False
