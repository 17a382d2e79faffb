"""Dense layers whose weights are kept in 8 bits. Activations are never quantised.

A group is one input's weights for `GROUP_SIZE` consecutive outputs, and has one scale:

    weight[output, input] = values[output, input] * scales[output // GROUP_SIZE, input]

The last groups are short where the outputs don't divide. Groups run along the outputs because FBGEMM can multiply by
those as they are. It also keeps an input with outlying weights from coarsening the others.
"""

import torch
from torch import Tensor

from vox_tts.voxcpm.device import large_zeros
from vox_tts.voxcpm.model.products import Library, Product, Unpacked

GROUP_SIZE = 128  # scripts/perplexity.py compares sizes

_LARGEST = 127  # value


def quantize(weight: Tensor, group_size: int = GROUP_SIZE) -> tuple[Tensor, Tensor]:
    """Return a weight's int8 values, [blocks, group_size, inputs], and its scales, [blocks, 1, inputs].

    A block is `group_size` outputs, and zeros fill the last. Scales have the weight's dtype but only bf16's digits, so
    both precisions get the same matrix, and fp32 holds it exactly.
    """
    blocks = weight.split(group_size)  # taken one at a time, so that the temporaries are small
    inputs = weight.shape[1]
    values = large_zeros((len(blocks), group_size, inputs), torch.int8, weight.device)
    scales = weight.new_empty(len(blocks), 1, inputs)
    for index, block in enumerate(blocks):
        peaks = block.abs().amax(0).float()
        # Rounding a scale down lifts its peak to 127.496 at most, so no value needs clamping.
        scale = (peaks / _LARGEST).clamp_(min=torch.finfo(torch.bfloat16).tiny).bfloat16().float()
        values[index, : len(block)] = (block / scale).round_()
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


def int8_library(weight: Tensor, pack: bool) -> Library:
    """Return the fastest library that works here and keeps this weight in 8 bits."""
    return Int8
