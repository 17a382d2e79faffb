"""The residual sum, and the RMS norm that follows it: folded into the products on either side, or in a kernel apart.

A norm is a gain for each channel and a divisor for each row, and a row's divisor can as well come after the next
product. So the product before adds the residual, applies the gain, and leaves each tile's sum of squares; the product
after adds those up, and divides its result. Neither has more to do in its inner loop.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.kernels.ops.factors import expand, shrink
from vox_tts.voxcpm.kernels.ops.launch import Launch, prefetch, wait_for_inputs
from vox_tts.voxcpm.kernels.ops.matmul import matmul
from vox_tts.voxcpm.kernels.ops.multiply import multiply, product_grid, product_options, scaling_of
from vox_tts.voxcpm.kernels.tiles import ProductTile
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import RmsNorm


@dataclass(frozen=True)
class Hidden:
    """The residual stream between two kernels, with its norm done or half done."""

    total: Tensor  # [rows, C]
    norm: RmsNorm
    scaled: Tensor  # [rows, C]: the norm's result, but not yet divided where there are `squares`
    squares: Tensor | None = None  # [rows, shares]: each row's sum of squares, a share from each tile


@triton.jit(do_not_specialize=["length", "first", "kept"])
def _add_norm(
    X: tl.tensor,  # [sequences * length, C]
    Update: tl.tensor | None,  # [PARTS, sequences * kept, C]
    Gain: tl.tensor,
    Total: tl.tensor,  # [sequences * kept, C]
    Normed: tl.tensor,
    eps: tl.tensor,
    length: tl.tensor,  # of each sequence in X
    first: tl.tensor,  # the first of its rows that is kept
    kept: tl.tensor,  # and how many are
    C: tl.constexpr,
    PARTS: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Add and normalise one row."""
    row = tl.program_id(0)
    c = tl.arange(0, C)
    gain = tl.load(Gain + c).to(tl.float32)
    wait_for_inputs(CHAINED)

    source = row // kept * length + first + row % kept
    x = tl.load(X + source * C + c).to(tl.float32)
    if Update is not None:
        for part in tl.static_range(PARTS):
            x += tl.load(Update + (part * tl.num_programs(0) + row) * C + c)
        tl.store(Total + row * C + c, x)
    tl.store(Normed + row * C + c, x * tl.rsqrt(tl.sum(x * x) / C + eps) * gain)


def add_norm(
    launch: Launch, x: Tensor, update: Tensor | None, norm: RmsNorm, length: int = 1, keep: range = range(1)
) -> Hidden:
    """Return `x + update`, and its norm. Of each `length` rows of `x`, the update and results have those in `keep`."""
    if update is None:
        parts = 0
        rows, width = x.shape
        total = x
    else:
        parts, rows, width = update.shape
        total = x.new_empty(rows, width)
    normed = x.new_empty(rows, width)
    launch(_add_norm, (rows,))(
        x,
        update,
        norm.weight,
        total,
        normed,
        eps=norm.eps,
        length=length,
        first=keep.start,
        kept=len(keep),
        C=width,
        PARTS=parts,
        num_warps=4 if width <= 1024 else 8,
    )
    return Hidden(total, norm, normed)


@triton.jit(do_not_specialize=["rows", "length", "first", "kept"])
def _add_product(
    X: tl.tensor,  # [rows, inputs]
    Weight: tl.tensor,  # [outputs, inputs]
    Scales: tl.tensor | None,  # [groups, inputs], if it is in int8
    shrunk: tl.tuple | None,
    Residual: tl.tensor,  # [rows // kept * length, outputs]
    Gain: tl.tensor,
    Total: tl.tensor,  # [rows, outputs]
    Scaled: tl.tensor,
    Squares: tl.tensor,  # [rows, outputs // COLUMNS]
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    length: tl.tensor,
    first: tl.tensor,
    kept: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    SWAP: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Compute one tile of the product, add the residual, and begin the norm."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    live = row < rows
    gain = tl.load(Gain + column)
    scaling = None if Scales is None else scaling_of(Scales, column, inputs)
    prefetch(Weight + column * inputs, inputs, CHAINED)
    wait_for_inputs(CHAINED)

    total = multiply(X + row * inputs, Weight + column * inputs, scaling, live, inputs, DEPTH, SWAP)
    if shrunk is not None:
        total = expand(total, shrunk, row, live, column)
    source = row // kept * length + first + row % kept
    total += tl.load(Residual + source[:, None] * outputs + column[None, :], live[:, None], 0.0)
    at = row[:, None] * outputs + column[None, :]
    tl.store(Total + at, total, live[:, None])
    tl.store(Scaled + at, total * gain[None, :], live[:, None])
    tl.store(Squares + row * tl.num_programs(1) + tl.program_id(1), tl.sum(total * total, 1), live)


def add_product(
    launch: Launch,
    residual: Tensor,
    x: Tensor,
    layer: Linear,
    tile: ProductTile | None,
    norm: RmsNorm,
    length: int = 1,
    keep: range = range(1),
    loras: Tensor | None = None,
) -> Hidden:
    """Return `residual + layer(x)`, on its way into `norm`.

    The layer has no bias; `length` and `keep` are `add_norm`'s. It takes one kernel where each program has the whole of
    its inner sum, and else two.
    """
    if tile is None or tile.parts > 1:
        update = matmul(launch, x, layer, tile, loras)
        return add_norm(launch, residual, update, norm, length, keep)
    rows, inputs = x.shape
    outputs = residual.shape[1]
    total = x.new_empty(rows, outputs)
    scaled = x.new_empty(rows, outputs)
    squares = x.new_empty(rows, outputs // tile.columns, dtype=torch.float32)
    launch(_add_product, product_grid(tile, rows, outputs))(
        x,
        layer.weight,
        layer.scales,
        shrink(launch, x, layer, loras, tile),
        residual,
        norm.weight,
        total,
        scaled,
        squares,
        rows=rows,
        outputs=outputs,
        inputs=inputs,
        length=length,
        first=keep.start,
        kept=len(keep),
        **product_options(tile),
    )
    return Hidden(total, norm, scaled, squares)


def normed(launch: Launch, hidden: Hidden) -> Tensor:
    """Return the norm's result, for a reader that can't end the norm itself."""
    if hidden.squares is not None:
        hidden = add_norm(launch, hidden.total, None, hidden.norm)
    return hidden.scaled


def normed_product(
    launch: Launch,
    hidden: Hidden,
    layer: Linear,
    tile: ProductTile | None,
    loras: Tensor | None = None,
    gated: bool = False,
) -> Tensor:
    """Return the layer's result for the normed stream, [rows, outputs]. The tile must have one part."""
    if tile is None:
        return matmul(launch, normed(launch, hidden), layer, tile, loras, gated=gated)[0]
    parts = matmul(launch, hidden.scaled, layer, tile, loras, gated=gated, squares=hidden.squares, eps=hidden.norm.eps)
    return parts[0]
