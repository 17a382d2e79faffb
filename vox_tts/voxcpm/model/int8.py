"""Dense layers whose weights are kept in 8 bits. Activations are never quantised.

A group is one input's weights for `GROUP_SIZE` consecutive outputs, and has one scale:

    weight[output, input] = values[output, input] * scales[output // GROUP_SIZE, input]

The last groups are short where the outputs don't divide. Groups run along the outputs because FBGEMM can multiply by
those as they are. It also keeps an input with outlying weights from coarsening the others.
"""

from functools import cache

import torch
from torch import Tensor

from vox_tts.voxcpm.device import large_zeros
from vox_tts.voxcpm.model.products import Library, Product, Unpacked, works

GROUP_SIZE = 128  # scripts/perplexity.py compares sizes

_MAX_VALUE = 127
_MAX_BAG_ROWS = 6  # for more, widening the weight once costs less than reading it for each row
_WIDENED_BLOCKS = 4  # at a time: few enough to stay in the cache, and enough for threads to share


def quantize(weight: Tensor, group_size: int = GROUP_SIZE) -> tuple[Tensor, Tensor]:
    """Return a weight's int8 values, [blocks, group_size, inputs], and its scales, [blocks, 1, inputs].

    A block is `group_size` outputs, and zeros fill the last. Scales have the weight's dtype but only bf16's digits, so
    both precisions get the same matrix, and fp32 holds it exactly.
    """
    blocks = weight.split(group_size)  # taken one at a time, so that the temporaries are small
    inputs = weight.shape[1]
    values = large_zeros((len(blocks), group_size, inputs), torch.int8, weight.device)
    scales = weight.new_empty(len(blocks), 1, inputs)
    if weight.is_meta:  # which has nothing to round, and would take seconds a model over it
        return values, scales
    for index, block in enumerate(blocks):
        peaks = block.abs().amax(0).float()
        # Rounding a scale down lifts its peak to 127.496 at most, so no value needs clamping.
        scale = (peaks / _MAX_VALUE).bfloat16().float()
        divisor = scale.clamp(min=torch.finfo(scale.dtype).tiny)  # a group may be all zeros
        values[index, : len(block)] = (block / divisor).round_()
        scales[index] = scale
    return values, scales


class Int8(Product):
    """torch's own product, on any device, by a weight that is widened for each call.

    Attributes:
        values: [outputs, inputs], int8, contiguous.
        scales: [ceil(outputs / GROUP_SIZE), inputs], in the weight's dtype, contiguous.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._blocks, self._block_scales = quantize(weight)
        self.values = self._blocks.flatten(0, 1)[: len(weight)]
        self.scales = self._block_scales.squeeze(1)
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        return self._widened()(x)

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        return self._widened().add_to(total, x)

    def _widened(self) -> Unpacked:
        weight = self._blocks * self._block_scales  # on a GPU one kernel, which casts as it reads
        return Unpacked(weight.flatten(0, 1)[: len(self.values)], self._bias)


class PackedInt8(Product):
    """FBGEMM's 8-bit embedding bag as a product, on a CPU. It sums in fp32, and rounds once.

    A bag is a weighted sum of a table's entries. With a group as each entry, and a row of `x` as the weights, it is
    one block of that row's outputs. torch's int8 matrix products quantise `x`, or have no groups.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        blocks = weight.split(GROUP_SIZE)
        self._blocks = len(blocks)
        self._outputs, self._inputs = weight.shape
        self._bias = bias

        # An entry is a group's values as unsigned bytes, and then the fp32 scale and offset that decode them.
        table = large_zeros((self._blocks, self._inputs, GROUP_SIZE + 8), torch.uint8, weight.device)
        for entries, block in zip(table, blocks, strict=True):
            values, scales = quantize(block)
            unsigned = values[0].view(torch.uint8).add_(128)
            scale = scales.view(-1, 1).float()
            entries[:, :GROUP_SIZE] = unsigned.T.contiguous()  # which transposes faster than a strided copy does
            entries[:, GROUP_SIZE:] = torch.cat([scale, -128 * scale], 1).view(torch.uint8)
        self._table = table.flatten(0, 1)

    def __call__(self, x: Tensor) -> Tensor:
        return self._in_fp32(x).to(x.dtype).contiguous()

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        return total.add_(self._in_fp32(x))

    def _in_fp32(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self._inputs).float()
        multiply = self._sum_bags if len(rows) <= _MAX_BAG_ROWS else self._widen_and_multiply
        by_block = multiply(rows)  # [blocks, rows, GROUP_SIZE]
        y = by_block.transpose(0, 1).flatten(1)[:, : self._outputs]
        if self._bias is not None:
            y += self._bias
        return y.view(*x.shape[:-1], self._outputs)

    def _sum_bags(self, rows: Tensor) -> Tensor:
        indices, offsets = bags(self._blocks, len(rows), self._inputs)
        weights = rows.expand(self._blocks, -1, -1).flatten().contiguous()
        sums: Tensor = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
            self._table, indices, offsets, per_sample_weights=weights
        )
        return sums.view(self._blocks, len(rows), GROUP_SIZE)

    def _widen_and_multiply(self, rows: Tensor) -> Tensor:
        # Nothing is allocated between one widened piece and the next, so each can reuse the last one's memory.
        widen = torch.ops.quantized.embedding_bag_byte_unpack
        sums = rows.new_empty(self._blocks, len(rows), GROUP_SIZE)
        pieces = self._table.split(_WIDENED_BLOCKS * self._inputs)
        for entries, out in zip(pieces, sums.split(_WIDENED_BLOCKS), strict=True):
            torch.bmm(rows.expand(len(out), -1, -1), widen(entries).view(len(out), -1, GROUP_SIZE), out=out)
        return sums


@cache
def bags(blocks: int, rows: int, inputs: int) -> tuple[Tensor, Tensor]:
    """Return the entries of a bag for each block and row, end to end, and where each bag starts.

    A block's bags are neighbours, so that only the first row reads it from memory.
    """
    entries = torch.arange(blocks * inputs, dtype=torch.int32).view(blocks, 1, inputs)
    indices = entries.repeat(1, rows, 1).flatten()
    offsets = torch.arange(0, len(indices), inputs, dtype=torch.int32)
    return indices, offsets


def int8_library(weight: Tensor, pack: bool) -> Library:
    """Return the fastest library that works here and keeps this weight in 8 bits."""
    if pack and weight.is_cpu and works(PackedInt8, weight.dtype):
        return PackedInt8
    return Int8
