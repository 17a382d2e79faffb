"""The one matrix product behind every layer, the VAE's convolutions included."""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.weights import Weights

Product = Callable[[Tensor], Tensor]
Packer = Callable[[Tensor, Tensor | None], Product]  # from a weight and a bias

_TYPICAL_ROWS = 22  # one stream's DiT pass, which is most of the arithmetic


class Linear:
    """`x @ weight.T + bias`.

    For fp32 on a CPU, the weight is packed once into a matrix library's own layout. `F.linear` packs it
    again on every call, which at a few rows costs more than the product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._product = _best_packer(weight)(weight.contiguous(), bias)

    @classmethod
    def load(cls, weights: Weights, inputs: int, outputs: int, *, bias: bool = True) -> "Linear":
        return cls(weights.get("weight", outputs, inputs), weights.get("bias", outputs) if bias else None)

    @classmethod
    def fuse(cls, weights: Weights, inputs: int, **outputs: int) -> "Linear":
        """Several layers without bias that read the same input, as one product."""
        return cls(torch.cat([(weights / name).get("weight", size, inputs) for name, size in outputs.items()]))

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(x)


def _best_packer(weight: Tensor) -> Packer:
    if weight.device.type == "cpu" and weight.dtype == torch.float32:
        if _works(_fbgemm) and _fits_fp16(weight):
            return _fbgemm
        if _works(_onednn):
            return _onednn
    return _unpacked


def _fits_fp16(weight: Tensor) -> bool:
    """Whether fp16 storage costs no more than an fp32 product's own rounding.

    It holds for weights that were saved in bf16, as the released ones were: fp16 has more digits, and
    loses some only below 1e-5. Weights that use fp32's digits miss the bound a hundredfold.
    """
    return bool(torch.dist(weight, weight.half().float()) <= 1e-6 * weight.norm())


def _fbgemm(weight: Tensor, bias: Tensor | None) -> Product:
    """fp32 arithmetic on weights stored in fp16: half the memory, and half the bytes read in each step."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda x: torch.ops.quantized.linear_dynamic_fp16(x, packed)


def _onednn(weight: Tensor, bias: Tensor | None) -> Product:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")


def _unpacked(weight: Tensor, bias: Tensor | None) -> Product:
    return lambda x: F.linear(x, weight, bias)


@cache
def _works(packer: Packer) -> bool:
    """These operators are not torch's stable interface, and some builds lack them, so each is tried first."""
    x, weight = torch.arange(8.0).view(2, 4), torch.arange(12.0).view(3, 4)
    try:
        return torch.equal(packer(weight, None)(x), F.linear(x, weight))
    except (AttributeError, RuntimeError):
        return False
