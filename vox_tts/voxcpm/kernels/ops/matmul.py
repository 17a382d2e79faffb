"""A dense layer, with its bias, SwiGLU or residual in the same kernel.

At a few rows a product has too few tiles to occupy a GPU, so its inner sum is cut into parts. The next kernel adds
them as it reads, which needs no atomics and so gives the same bits every time.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.kernels.ops.launch import Launch, wait_for_inputs
from vox_tts.voxcpm.kernels.tiles import ProductTile
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import swiglu


@triton.jit
def sum_parts(At: tl.tensor, mask: tl.tensor, part_stride: tl.tensor, PARTS: tl.constexpr) -> tl.tensor:
    total = tl.load(At, mask, 0.0).to(tl.float32)
    for part in tl.static_range(1, PARTS):
        total += tl.load(At + part * part_stride, mask, 0.0)
    return total


@triton.jit
def round_operand(x: tl.tensor, TF32: tl.constexpr) -> tl.tensor:
    """To TF32's 10 bits, to nearest. The tensor cores would truncate, and that bias adds up over the layers."""
    if TF32:
        rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
        x = tl.where(x == x, rounded, x)  # the carry would turn a GPU's NaN into zero, and so into valid audio
    return x


@triton.jit(do_not_specialize=["rows"])
def _matmul(
    X: tl.tensor,  # [rows, inputs]
    Weight: tl.tensor,  # [outputs, inputs]; if GATED, the gates' rows and then as many again
    Bias: tl.tensor | None,
    Residual: tl.tensor | None,  # [rows, outputs]
    Out: tl.tensor,  # [parts, rows, outputs]
    rows: tl.tensor,
    outputs: tl.tensor,
    inputs: tl.tensor,
    part_depth: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    SWAP: tl.constexpr,
    GATED: tl.constexpr,
    TF32: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    part, k, live = tl.program_id(2), tl.arange(0, DEPTH), row < rows
    weight_row = column // 2 + column % 2 * outputs if GATED else column  # a gate's row, then its partner's
    x_rows, weight_rows = row * inputs + part * part_depth, weight_row * inputs + part * part_depth
    if SWAP:  # computes the transposed result
        X, Weight, mask = X + x_rows[None, :] + k[:, None], Weight + weight_rows[:, None] + k[None, :], live[None, :]
        total = tl.zeros((COLUMNS, ROWS), tl.float32)
    else:
        X, Weight, mask = X + x_rows[:, None] + k[None, :], Weight + weight_rows[None, :] + k[:, None], live[:, None]
        total = tl.zeros((ROWS, COLUMNS), tl.float32)
    wait_for_inputs(CHAINED)

    for start in range(0, part_depth, DEPTH):
        x, weight = tl.load(X + start, mask, 0.0), tl.load(Weight + start)
        if TF32:
            weight = round_operand(weight, TF32)
        total = tl.dot(weight, x, total) if SWAP else tl.dot(x, weight, total)
    if SWAP:
        total = tl.trans(total)

    if GATED:
        gate, up = tl.split(tl.reshape(total, (ROWS, COLUMNS // 2, 2)))
        result = gate * tl.sigmoid(gate) * up
        output = tl.program_id(1) * (COLUMNS // 2) + tl.arange(0, COLUMNS // 2)
    else:
        result, output = total, column
    at = (part * rows + row[:, None]) * outputs + output[None, :]
    if Bias is not None:
        result += tl.where(part == 0, tl.load(Bias + output).to(tl.float32), 0.0)[None, :]
    if Residual is not None:
        result += tl.load(Residual + at, live[:, None], 0.0)
    tl.store(Out + at, result, live[:, None])


def matmul(
    launch: Launch,
    x: Tensor,
    layer: Linear,
    tile: ProductTile | None,
    *,
    gated: bool = False,
    residual: Tensor | None = None,
    tf32: bool = False,
) -> Tensor:
    """[rows, inputs] to [parts, rows, outputs]. Several parts are in fp32, and take no SwiGLU or residual.

    Without a tile, or a matrix to read, the plain layer does the work. With `tf32`, `x` must be rounded already.
    """
    if tile is None or layer.weight is None:
        y = swiglu(layer(x)) if gated else layer(x)
        return (y if residual is None else y.add_(residual))[None]
    (rows, inputs), columns = x.shape, len(layer.weight)
    outputs = columns // 2 if gated else columns
    out = x.new_empty(tile.parts, rows, outputs, dtype=x.dtype if tile.parts == 1 else torch.float32)
    launch(_matmul, (triton.cdiv(rows, tile.rows), columns // tile.columns, tile.parts))(
        *(x, layer.weight, layer.bias, residual, out, rows, outputs, inputs, inputs // tile.parts),
        ROWS=tile.rows,
        COLUMNS=tile.columns,
        DEPTH=tile.depth,
        SWAP=tile.swap,
        GATED=gated,
        TF32=tf32,
        num_stages=tile.stages,
        num_warps=tile.warps,
    )
    return out
