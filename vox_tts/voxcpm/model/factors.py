"""The LoRAs that a dense layer keeps beside its weight, and two ways to give each row the change of its own."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.weights import EVERY_ROW, Update

RANK_BLOCK = 32  # the kernels read so many ranks at once, so each stacked layer's are padded to a multiple


class SideBySide:
    """Factors that are joined along the rank, so that two thin products serve all the LoRAs, whatever their ranks.

    Between the products, each row loses the ranks that are not its own. No shape depends on which rows have which LoRA,
    so one graph serves any mixture.

    Attributes:
        a: [ranks, inputs], for all the layers that are stacked in the weight.
        bs: [outputs, ranks] for each of those layers, over its own ranks alone.
        owners: [ranks]: the number of the LoRA that each belongs to, or EVERY_ROW.
    """

    def __init__(self, updates: Sequence[Sequence[Update]], weight: Tensor) -> None:
        """`updates` has those of each stacked layer. The factors get the device and the dtype of `weight`."""
        a_parts, b_parts, owner_parts = zip(*map(_joined, updates), strict=True)
        self.a = torch.cat(a_parts).to(weight)
        self.bs = [b.to(weight) for b in b_parts]
        self.owners = torch.cat(owner_parts).to(weight.device)
        self._is_named = self.owners != EVERY_ROW

    def __call__(self, x: Tensor, loras: Tensor | None) -> Tensor:
        """Return the change to the layer's result."""
        low = F.linear(x, self.a)
        if loras is None:
            low.masked_fill_(self._is_named, 0)
        else:
            is_foreign = self._is_named & (self.owners != loras[:, None, None])
            low.view(len(loras), -1, len(self.a)).masked_fill_(is_foreign, 0)
        parts = low.split([b.shape[1] for b in self.bs], -1)
        changes = list(map(_expand, parts, self.bs))
        return torch.cat(changes, -1) if len(changes) > 1 else changes[0]


def _joined(updates: Sequence[Update]) -> tuple[Tensor, Tensor, Tensor]:
    """Join one layer's updates along the rank, and return their `a`, their `b` and each rank's owner."""
    a = torch.cat([update.a for update in updates])
    b = torch.cat([update.b for update in updates], 1)
    owners = torch.cat([torch.full((update.rank,), update.owner) for update in updates])
    padding = -len(a) % RANK_BLOCK
    return F.pad(a, (0, 0, 0, padding)), F.pad(b, (0, padding)), F.pad(owners, (0, padding), value=EVERY_ROW)


def _expand(low: Tensor, b: Tensor) -> Tensor:
    if not b.numel():  # not every device defines a sum of no terms
        return low.new_zeros(*low.shape[:-1], len(b))
    return F.linear(low, b)


class InTurn:
    """Factors that are applied to one run of streams after another, so that a LoRA costs nothing while unused.

    This reads `loras` on the host, so it is for a CPU, where no graph is captured and arithmetic is the limit.
    """

    def __init__(self, updates: Sequence[Sequence[Update]], weight: Tensor) -> None:
        self._outputs = len(weight)
        self._by_owner: dict[int, list[tuple[slice, Tensor, Tensor]]] = defaultdict(list)
        columns = slice(0, 0)
        for layer in updates:
            columns = slice(columns.stop, columns.stop + len(layer[0].b))
            for update in layer:
                if update.rank:
                    self._by_owner[update.owner].append((columns, update.a.to(weight), update.b.to(weight)))

    def __call__(self, x: Tensor, loras: Tensor | None) -> Tensor:
        """Return the change to the layer's result."""
        numbers = [0] if loras is None else loras.tolist()
        inputs = x.flatten(0, -2)
        change = x.new_zeros(len(inputs), self._outputs)
        stream_rows = len(inputs) // len(numbers)
        rows = slice(0, 0)
        for number, run in groupby(numbers):
            rows = slice(rows.stop, rows.stop + stream_rows * len(list(run)))
            for owner in {EVERY_ROW, number}:
                for columns, a, b in self._by_owner[owner]:
                    change[rows, columns].addmm_(F.linear(inputs[rows], a), b.T)
        return change.view(*x.shape[:-1], -1)
