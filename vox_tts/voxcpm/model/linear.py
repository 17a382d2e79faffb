"""The one matrix product behind every layer, the VAE's convolutions included."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.weights import Update, Weights

Product = Callable[[Tensor], Tensor]
WeightPacker = Callable[[Tensor, Tensor | None], Product]  # from a weight and a bias

_TYPICAL_ROWS = 22  # one stream's DiT pass, which is most of the arithmetic
# How much of a LoRA's update merging may lose, in units of the model's precision: 3 % in bf16.
_MERGE_TOLERANCE = 4


class Linear:
    """`x @ weight.T + bias`.

    For fp32 on a CPU, the weight is packed once into a matrix library's own layout. `F.linear` packs it
    again on every call, which at a few rows costs more than the product.

    Attributes:
        weight: [outputs, inputs], with any LoRA merged in. None where no such matrix is the whole layer: it was
            packed, or a LoRA's factors are kept apart.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None = None, updates: Sequence[Update] = (), pack: bool = True
    ) -> None:
        """`updates` are a LoRA's, one for each of the layers that are stacked in `weight`."""
        weight = weight.contiguous()
        packer = _best_packer(weight) if pack else _unpacked
        merged = _merge(packer, weight, updates) if any(len(update.a) for update in updates) else weight
        self._product = _keep_apart(packer, weight, bias, updates) if merged is None else packer(merged, bias)
        self.weight, self.bias = merged if packer is _unpacked else None, bias

    @classmethod
    def load(cls, weights: Weights, inputs: int, outputs: int, *, bias: bool = True) -> "Linear":
        weight, updates = weights.get("weight", outputs, inputs), [weights.update(inputs, outputs)]
        return cls(weight, weights.get("bias", outputs) if bias else None, updates, weights.pack)

    @classmethod
    def fuse(cls, weights: Weights, inputs: int, **outputs: int) -> "Linear":
        """Several layers without bias that read the same input, as one product."""
        weight = weights.join(inputs, {f"{name}.weight": size for name, size in outputs.items()})
        updates = [(weights / name).update(inputs, size) for name, size in outputs.items()]
        return cls(weight, None, updates, weights.pack)

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(x)

    def add_to(self, total: Tensor, x: Tensor) -> None:
        """`total += self(x)`, for a contiguous `total`; on a GPU, within the product's own kernel."""
        if self.weight is None or self.bias is not None:
            total.add_(self(x))
        else:
            total.view(-1, total.shape[-1]).addmm_(x.flatten(0, -2), self.weight.T)


def _factors(updates: Sequence[Update], device: torch.device) -> tuple[Tensor, Tensor]:
    """[ranks, inputs] and [outputs, ranks]."""
    a, b = torch.cat([update.a for update in updates]), torch.block_diag(*(update.b for update in updates))
    return a.to(device), b.to(device)


def _merge(packer: WeightPacker, weight: Tensor, updates: Sequence[Update]) -> Tensor | None:
    """The weight with its updates, or None if its storage would lose them.

    Merging is free at run time, but bf16 garbles a sixth of an update that is 1 % of the weight, and FBGEMM's
    fp16 is far from the fp32 that it stands for.
    """
    a, b = _factors(updates, weight.device)
    change = b @ a
    exact = weight + change
    stored = exact.to(torch.float16 if packer is _fbgemm else weight.dtype)
    merged = bool(torch.dist(stored, exact) <= _MERGE_TOLERANCE * torch.finfo(weight.dtype).eps * change.norm())
    for update in updates:
        update.merged = merged
    return stored.to(weight.dtype) if merged else None


def _keep_apart(packer: WeightPacker, weight: Tensor, bias: Tensor | None, updates: Sequence[Update]) -> Product:
    """Two thin products cost less than a wider storage would."""
    a, b = (factor.to(weight.dtype) for factor in _factors(updates, weight.device))
    if packer is _fbgemm:
        base = packer(weight, bias)
        return lambda x: base(x).add_(F.linear(F.linear(x, a), b))

    def product(x: Tensor) -> Tensor:
        # The update joins the sum before its one rounding. Added to a bf16 result, it would be rounded away again.
        rows = x.flatten(0, -2)
        return F.linear(F.linear(rows, a), b, bias).addmm_(rows, weight.T).view(*x.shape[:-1], len(weight))

    return product


def _best_packer(weight: Tensor) -> WeightPacker:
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
    lost = whole = 0.0  # sums of squares
    for piece in weight.view(-1).split(2**19):  # so that the temporaries stay in the cache
        error = piece.half().float().sub_(piece)
        lost, whole = lost + error.dot(error).item(), whole + piece.dot(piece).item()
    return lost <= 1e-12 * whole < math.inf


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
def _works(packer: WeightPacker) -> bool:
    """These operators are not torch's stable interface, and some builds lack them, so each is tried first."""
    x, weight = torch.arange(8.0).view(2, 4), torch.arange(12.0).view(3, 4)
    try:
        return torch.equal(packer(weight, None)(x), F.linear(x, weight))
    except (AttributeError, RuntimeError):
        return False
