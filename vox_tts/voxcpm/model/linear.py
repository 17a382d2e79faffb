"""The one dense layer behind every network, the VAE's convolutions included."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.model.products import Fbgemm, Library, Product, Unpacked, fastest_library
from vox_tts.voxcpm.weights import Update, Weights

# How much of a LoRA's update merging may lose, in units of the model's precision: 3 % in bf16.
_MERGE_TOLERANCE = 4


class Linear:
    """`x @ weight.T + bias`, with any LoRA.

    Attributes:
        weight: [outputs, inputs], with any LoRA merged in. None where no such matrix is the whole layer: it was
            packed, or a LoRA's factors are kept apart.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None = None, updates: Sequence[Update] = (), pack: bool = True
    ) -> None:
        """`updates` are a LoRA's, one for each of the layers that are stacked in `weight`."""
        weight = weight.contiguous()
        library = fastest_library(weight) if pack else Unpacked
        is_adapted = any(len(update.a) for update in updates)
        merged = _merge(library, weight, updates) if is_adapted else weight
        self._product = _KeptApart(weight, bias, library, updates) if merged is None else library(merged, bias)
        self.weight = merged if library is Unpacked else None
        self.bias = bias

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

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        """Return `total + self(x)`, from one kernel where the library has it. `total` may be overwritten."""
        return self._product.add_to(total, x)


class _KeptApart(Product):
    """A weight, with a LoRA's factors beside it. Two thin products cost less than a wider storage would."""

    def __init__(self, weight: Tensor, bias: Tensor | None, library: Library, updates: Sequence[Update]) -> None:
        self._base = library(weight, None)
        self._a, self._b = (factor.to(weight.dtype) for factor in _factors(updates, weight.device))
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        # The update joins the sum before its one rounding. Added to a bf16 result, it would be rounded away again.
        update = F.linear(F.linear(x, self._a), self._b, self._bias)
        return self._base.add_to(update, x)


def _factors(updates: Sequence[Update], device: torch.device) -> tuple[Tensor, Tensor]:
    """[ranks, inputs] and [outputs, ranks]."""
    a, b = torch.cat([update.a for update in updates]), torch.block_diag(*(update.b for update in updates))
    return a.to(device), b.to(device)


def _merge(library: Library, weight: Tensor, updates: Sequence[Update]) -> Tensor | None:
    """The weight with its updates, or None if its storage would lose them.

    Merging is free at run time, but bf16 garbles a sixth of an update that is 1 % of the weight, and FBGEMM's
    fp16 is far from the fp32 that it stands for.
    """
    a, b = _factors(updates, weight.device)
    change = b @ a
    exact = weight + change
    stored = exact.to(torch.float16 if library is Fbgemm else weight.dtype)
    merged = bool(torch.dist(stored, exact) <= _MERGE_TOLERANCE * torch.finfo(weight.dtype).eps * change.norm())
    for update in updates:
        update.merged = merged
    return stored.to(weight.dtype) if merged else None
