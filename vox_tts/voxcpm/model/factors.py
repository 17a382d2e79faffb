"""The LoRAs that a dense layer keeps beside its weight.

Their factors lie side by side along the rank, so that two thin products serve all of them, whatever their ranks. In
between, each row loses the ranks of the LoRAs that are not its own. No shape depends on which rows have which LoRA, so
one graph serves any mixture.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.model.products import Product, Unpacked, fastest_library
from vox_tts.voxcpm.weights import EVERY_ROW, Update

RANK_BLOCK = 32  # the kernels read so many ranks at once, so each stacked layer's are padded to a multiple


class Factors:
    """The updates `b @ a` of one dense layer, or of several that are stacked in one weight.

    Attributes:
        a: [ranks, inputs], for all the stacked layers. None where it was packed.
        bs: [outputs, ranks] for each stacked layer, over its own ranks alone. Empty where they were packed.
        owners: [ranks]: the number of the LoRA that each belongs to, or EVERY_ROW.
    """

    def __init__(self, updates: Sequence[Sequence[Update]], weight: Tensor, pack: bool) -> None:
        """`updates` has those of each stacked layer. The factors get the device and the dtype of `weight`."""
        a_parts, b_parts, owner_parts = zip(*map(_side_by_side, updates), strict=True)
        a = torch.cat(a_parts).to(weight)
        bs = tuple(b.to(weight) for b in b_parts)
        owners = torch.cat(owner_parts)
        self.a = None if pack else a
        self.bs = () if pack else bs
        self.owners = owners.to(weight.device)

        self._is_named = self.owners != EVERY_ROW
        self._has_named = bool((owners != EVERY_ROW).any())
        self._shrink = _product(a, pack)
        self._expands = [_product(b, pack) for b in bs]
        self._ranks = [b.shape[1] for b in bs]

    def __call__(self, x: Tensor, loras: Tensor | None) -> Tensor:
        """Return the change to the layer's result. `loras` is as for `Linear`."""
        low = self._shrink(x)
        if self._has_named and loras is None:
            low.masked_fill_(self._is_named, 0)
        elif self._has_named and loras is not None:
            is_foreign = self._is_named & (self.owners != loras[:, None, None])
            low.view(len(loras), -1, low.shape[-1]).masked_fill_(is_foreign, 0)
        changes = [expand(part) for expand, part in zip(self._expands, low.split(self._ranks, -1), strict=True)]
        return torch.cat(changes, -1) if len(changes) > 1 else changes[0]


class _Zeros(Product):
    """The product of a stacked layer that no LoRA adapts. Not every library takes a matrix without columns."""

    def __init__(self, outputs: int) -> None:
        self._outputs = outputs

    def __call__(self, x: Tensor) -> Tensor:
        return x.new_zeros(*x.shape[:-1], self._outputs)


def _product(matrix: Tensor, pack: bool) -> Product:
    if not matrix.numel():
        return _Zeros(len(matrix))
    library = fastest_library(matrix) if pack else Unpacked
    return library(matrix, None)


def _side_by_side(updates: Sequence[Update]) -> tuple[Tensor, Tensor, Tensor]:
    """Join one layer's updates along the rank, and return their `a`, their `b` and each rank's owner."""
    a = torch.cat([update.a for update in updates])
    b = torch.cat([update.b for update in updates], 1)
    owners = torch.cat([torch.full((update.rank,), update.owner) for update in updates])
    padding = -len(a) % RANK_BLOCK
    return F.pad(a, (0, 0, 0, padding)), F.pad(b, (0, padding)), F.pad(owners, (0, padding), value=EVERY_ROW)
