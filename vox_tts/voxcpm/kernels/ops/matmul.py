"""A dense layer, with its bias, SwiGLU or residual in the same kernel.

At a few rows a product has too few tiles to occupy a GPU, so its inner sum may be cut into parts. The next kernel adds
them as it reads, which needs no atomics and so gives the same bits every time.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.kernels.ops.factors import expand, shrink
from vox_tts.voxcpm.kernels.ops.launch import Launch, prefetch, wait_for_inputs
from vox_tts.voxcpm.kernels.ops.multiply import multiply, product_grid, product_options, scaling_of
from vox_tts.voxcpm.kernels.tiles import ProductTile
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import swiglu


@triton.jit
def round_operand(x: tl.tensor, TF32: tl.constexpr) -> tl.tensor:
    """Round to the nearest TF32, of 10 bits. The tensor cores would truncate, and that bias adds up over the layers."""
    if TF32:
        rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
        x = tl.where(x == x, rounded, x)  # the carry would turn a GPU's NaN into zero, and so into valid audio
    return x


def round_to_tf32(weight: Tensor) -> None:
    """Round finite values in place, as `round_operand` does. In a product's loop it would stall Hopper's pipeline."""
    weight.view(torch.int32).add_(0x1000).bitwise_and_(-0x2000)


@triton.jit(do_not_specialize=["rows"])
def _matmul(
    X: tl.tensor,  # [rows, inputs]
    Squares: tl.tensor | None,  # [rows, SHARES]
    Weight: tl.tensor,  # [outputs, inputs]; if GATED, the gates' rows and then as many again
    Scales: tl.tensor | None,  # [groups, inputs], if it is in int8
    shrunk: tl.tuple | None,
    Bias: tl.tensor | None,
    Residual: tl.tensor | None,  # [rows, outputs]
    Out: tl.tensor,  # [parts, rows, outputs]
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    part_depth: tl.tensor,
    eps: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    SWAP: tl.constexpr,
    SHARES: tl.constexpr,
    GATED: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Compute one tile of one part."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    part = tl.program_id(2)
    live = row < rows
    weight_row = column
    if GATED:
        weight_row = column // 2 + column % 2 * outputs  # a gate's row, then its partner's
    Columns = Weight + (weight_row * inputs + part * part_depth)
    scaling = None if Scales is None else scaling_of(Scales + part * part_depth, weight_row, inputs)
    prefetch(Columns, part_depth, CHAINED)
    wait_for_inputs(CHAINED)

    if Squares is not None:  # read now and summed later, so that the product hides the wait
        share = tl.arange(0, SHARES)
        squares = tl.load(Squares + row[:, None] * SHARES + share[None, :], live[:, None], 1.0)
    Rows = X + (row * inputs + part * part_depth)
    result = multiply(Rows, Columns, scaling, live, part_depth, DEPTH, SWAP)
    if shrunk is not None:  # noqa: SIM102 (only this one is decided at compile time)
        if part == 0:
            result = expand(result, shrunk, row, live, weight_row)
    if Squares is not None:
        result *= tl.rsqrt(tl.sum(squares, 1) / inputs + eps)[:, None]
    if GATED:
        gate, up = tl.split(tl.reshape(result, (ROWS, COLUMNS // 2, 2)))
        result = gate * tl.sigmoid(gate) * up
        column = tl.program_id(1) * (COLUMNS // 2) + tl.arange(0, COLUMNS // 2)
    at = (part * rows + row[:, None]) * outputs + column[None, :]
    if Bias is not None:
        result += tl.where(part == 0, tl.load(Bias + column).to(tl.float32), 0.0)[None, :]
    if Residual is not None:
        result += tl.load(Residual + at, live[:, None], 0.0)
    tl.store(Out + at, result, live[:, None])


def matmul(
    launch: Launch,
    x: Tensor,
    layer: Linear,
    tile: ProductTile | None,
    loras: Tensor | None = None,
    *,
    gated: bool = False,
    residual: Tensor | None = None,
    squares: Tensor | None = None,
    eps: float = 0.0,
) -> Tensor:
    """Apply a layer: [rows, inputs] to [parts, rows, outputs].

    The parts add up to the result. If there are several, they are in fp32, and take no SwiGLU or residual.
    With `squares`, it ends an RMS norm that `norm.py` has begun. Without a tile, the plain layer does the work.
    In fp32 the tensor cores truncate both operands to TF32, so they should be rounded already.
    """
    if tile is None:
        assert squares is None, "only the kernel can end a norm"
        y = layer(x, loras)
        if gated:
            y = swiglu(y)
        if residual is not None:
            y += residual
        return y[None]
    assert layer.weight is not None, "the kernels read no packed weight"
    rows, inputs = x.shape
    columns = len(layer.weight)
    outputs = columns // 2 if gated else columns
    dtype = x.dtype if tile.parts == 1 else torch.float32
    out = x.new_empty(tile.parts, rows, outputs, dtype=dtype)
    launch(_matmul, product_grid(tile, rows, columns))(
        x,
        squares,
        layer.weight,
        layer.scales,
        shrink(launch, x, layer, loras, tile),
        layer.bias,
        residual,
        out,
        rows=rows,
        outputs=outputs,
        inputs=inputs,
        part_depth=inputs // tile.parts,
        eps=eps,
        SHARES=0 if squares is None else squares.shape[1],
        GATED=gated,
        **product_options(tile),
    )
    return out
