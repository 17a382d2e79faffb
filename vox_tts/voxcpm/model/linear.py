"""The one dense layer behind every network, the VAE's convolutions included."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.model.products import Fbgemm, Library, Product, Unpacked, fastest_library
from vox_tts.voxcpm.weights import Update, Weights

# How much of a LoRA's update merging may lose, in units of the model's precision: 3 % in bf16.
MERGE_TOLERANCE = 4


class Linear:
    """A dense layer, `x @ weight.T + bias`, with any LoRA's update.

    Attributes:
        weight: [outputs, inputs], with any LoRA merged in. None where no such matrix is the whole layer: it was
            packed, or a LoRA's factors are kept apart.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None = None, updates: Sequence[Update] = (), pack: bool = True
    ) -> None:
        """Prepare the product. `updates` are a LoRA's, one for each of the layers that are stacked in `weight`."""
        weight = weight.contiguous()
        library = fastest_library(weight) if pack else Unpacked
        merged: Tensor | None = weight
        if any(update.rank for update in updates):
            merged = _merge(library, weight, updates)

        self._product: Product
        if merged is None:
            self._product = _KeptApart(weight, bias, library, updates)
        else:
            self._product = library(merged, bias)
        self.weight = merged if library is Unpacked else None
        self.bias = bias

    @classmethod
    def load(cls, weights: Weights, inputs: int, outputs: int, *, bias: bool = True) -> "Linear":
        """Build the layer whose tensors lie at the prefix of `weights`."""
        weight = weights.get("weight", outputs, inputs)
        update = weights.update(inputs, outputs)
        bias_vector = weights.get("bias", outputs) if bias else None
        return cls(weight, bias_vector, [update], weights.pack)

    @classmethod
    def fuse(cls, weights: Weights, inputs: int, **outputs: int) -> "Linear":
        """Build one layer from several that read the same input and have no bias, each given as `name=outputs`."""
        weight = weights.join(inputs, {f"{name}.weight": size for name, size in outputs.items()})
        updates = [(weights / name).update(inputs, size) for name, size in outputs.items()]
        return cls(weight, None, updates, weights.pack)

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(x)

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        """Return `total + self(x)`, from one kernel where the library has it. `total` may be overwritten."""
        return self._product.add_to(total, x)


class _KeptApart(Product):
    """A product with a LoRA's factors beside its weight. Two thin products cost less than a wider storage would."""

    def __init__(self, weight: Tensor, bias: Tensor | None, library: Library, updates: Sequence[Update]) -> None:
        self._base = library(weight, None)
        a, b = _factors(updates, weight.device)
        self._a = a.to(weight.dtype)
        self._b = b.to(weight.dtype)
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        # The update joins the sum before its one rounding. Added to a bf16 result, it would be rounded away again.
        update = F.linear(F.linear(x, self._a), self._b, self._bias)
        return self._base.add_to(update, x)


def _factors(updates: Sequence[Update], device: torch.device) -> tuple[Tensor, Tensor]:
    """Join the updates of stacked layers into one pair of factors, [ranks, inputs] and [outputs, ranks]."""
    a = torch.cat([update.a for update in updates])
    b = torch.block_diag(*(update.b for update in updates))
    return a.to(device), b.to(device)


def _merge(library: Library, weight: Tensor, updates: Sequence[Update]) -> Tensor | None:
    """Return the weight with its updates merged in, or None if its storage would lose them. Notes which in each update.

    Merging is free at run time, but bf16 garbles a sixth of an update that is 1 % of the weight, and FBGEMM's
    fp16 is far from the fp32 that it stands for.
    """
    a, b = _factors(updates, weight.device)
    change = b @ a
    exact = weight + change
    storage_dtype = torch.float16 if library is Fbgemm else weight.dtype
    stored = exact.to(storage_dtype)
    lost = torch.dist(stored, exact)
    allowed = MERGE_TOLERANCE * torch.finfo(weight.dtype).eps * change.norm()
    can_merge = bool(lost <= allowed)
    for update in updates:
        update.merged = can_merge
    return stored.to(weight.dtype) if can_merge else None
