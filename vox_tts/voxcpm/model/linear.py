"""The one dense layer behind every network, the VAE's convolutions included."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from vox_tts.voxcpm.model.factors import InTurn, SideBySide
from vox_tts.voxcpm.model.int8 import Int8, int8_library
from vox_tts.voxcpm.model.products import Fbgemm, Library, Unpacked, fastest_library
from vox_tts.voxcpm.weights import EVERY_ROW, Update, Weights

# How much of a LoRA's update merging may lose, in units of the model's precision: 3 % in bf16.
MERGE_TOLERANCE = 4


class Linear:
    """A dense layer, `x @ weight.T + bias`, with the updates of any LoRAs.

    Calls take `loras` [B]: the number of each stream's named LoRA, or 0 for none. The rows of `x` are divided evenly
    among those streams. Without `loras`, no row has a named LoRA.

    Attributes:
        weight: [outputs, inputs], with any LoRA that could be merged. None where it was packed.
        scales: Those of `Int8`, where `weight` is its values.
        factors: The LoRAs that are kept apart, if any.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        updates: Sequence[Sequence[Update]] = (),
        pack: bool = True,
        quantize: bool = False,
    ) -> None:
        """Prepare the product. `updates` has those of each layer that is stacked in `weight`."""
        weight = weight.contiguous()
        library = _library_for(weight, pack, quantize)
        is_packed = library not in (Unpacked, Int8)
        self.factors: SideBySide | InTurn | None = None
        if any(update.rank for update in chain(*updates)):
            merged = None if quantize else _merge(library, weight, updates)  # 8 bits would lose most of an update
            for update in chain(*updates):
                update.merged = merged is not None
            if merged is None:
                self.factors = InTurn(updates, weight) if is_packed else SideBySide(updates, weight)
            else:
                weight = merged

        self._product = library(weight, None if self.factors else bias)
        self.weight = weight if library is Unpacked else None
        self.scales: Tensor | None = None
        if isinstance(self._product, Int8):
            self.weight = self._product.values
            self.scales = self._product.scales
        self.bias = bias

    @classmethod
    def load(cls, weights: Weights, inputs: int, outputs: int, *, bias: bool = True) -> "Linear":
        """Build the layer whose tensors lie at the prefix of `weights`."""
        weight = weights.get("weight", outputs, inputs)
        updates = weights.own_updates(inputs, outputs)
        bias_vector = weights.get("bias", outputs) if bias else None
        return cls(weight, bias_vector, [updates], weights.pack, weights.quantize)

    @classmethod
    def fuse(cls, weights: Weights, inputs: int, **outputs: int) -> "Linear":
        """Build one layer from several that read the same input and have no bias, each given as `name=outputs`."""
        weight = weights.join(inputs, {f"{name}.weight": size for name, size in outputs.items()})
        updates = [(weights / name).own_updates(inputs, size) for name, size in outputs.items()]
        return cls(weight, None, updates, weights.pack, weights.quantize)

    def __call__(self, x: Tensor, loras: Tensor | None = None) -> Tensor:
        if self.factors is None:
            return self._product(x)
        # The change joins the sum before its one rounding. Added to a bf16 result, it would be rounded away again.
        change = self.factors(x, loras)
        if self.bias is not None:
            change += self.bias
        return self._product.add_to(change, x)

    def add_to(self, total: Tensor, x: Tensor, loras: Tensor | None = None) -> Tensor:
        """Return `total + self(x)`, from one kernel where the library has it. `total` may be overwritten."""
        if self.factors is None:
            return self._product.add_to(total, x)
        return total.add_(self(x, loras))


def _library_for(weight: Tensor, pack: bool, quantize: bool) -> Library:
    if quantize:
        return int8_library(weight, pack)
    return fastest_library(weight) if pack else Unpacked


def _merge(library: Library, weight: Tensor, updates: Sequence[Sequence[Update]]) -> Tensor | None:
    """Return the weight with its updates merged in, or None if one is a named LoRA's, or storage would lose them.

    Merging is free at run time, but bf16 garbles a sixth of an update that is 1 % of the weight, and FBGEMM's
    fp16 is far from the fp32 that it stands for.
    """
    if any(update.owner != EVERY_ROW for update in chain(*updates)):
        return None
    change = torch.cat([update.b.to(weight.device) @ update.a.to(weight.device) for (update,) in updates])
    exact = weight + change
    storage_dtype = torch.float16 if library is Fbgemm else weight.dtype
    stored = exact.to(storage_dtype)
    lost = torch.dist(stored, exact)
    allowed = MERGE_TOLERANCE * torch.finfo(weight.dtype).eps * change.norm()
    return stored.to(weight.dtype) if lost <= allowed else None
