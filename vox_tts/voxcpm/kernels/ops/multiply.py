"""The inner loop that every product's kernel shares, and how a tile launches it."""

import triton
import triton.language as tl

from vox_tts.voxcpm.kernels.ops.launch import Grid
from vox_tts.voxcpm.kernels.tiles import ProductTile
from vox_tts.voxcpm.model.int8 import GROUP_SIZE

_GROUP_SIZE = tl.constexpr(GROUP_SIZE)


@triton.jit
def scaling_of(Scales: tl.tensor, weight_row: tl.tensor, inputs: tl.tensor) -> tl.tuple:
    """Find the scales of a tile's rows of an int8 weight, in `Scales` [groups, inputs].

    A tile lies in two groups at most, such as its gates' and their partners'. The result is where the scales of the
    first begin, where those of the last do, and whether each row is in the first.
    """
    tl.static_assert(weight_row.shape[0] <= 2 * _GROUP_SIZE)
    group = weight_row // _GROUP_SIZE
    first = tl.min(group)
    return Scales + first * inputs, Scales + tl.max(group) * inputs, group == first


@triton.jit
def _widen(values: tl.tensor, scaling: tl.tuple, k: tl.tensor, COLUMN_AXIS: tl.constexpr) -> tl.tensor:
    """Return the weights that a tile of int8 values stands for, at the inputs `k`."""
    First, Last, is_first = scaling
    first = tl.expand_dims(tl.load(First + k), COLUMN_AXIS)
    last = tl.expand_dims(tl.load(Last + k), COLUMN_AXIS)
    scales = tl.where(tl.expand_dims(is_first, 1 - COLUMN_AXIS), first, last)
    return values.to(scales.dtype) * scales


@triton.jit
def multiply(
    Rows: tl.tensor,  # [ROWS]: where each row of the input begins
    Columns: tl.tensor,  # [COLUMNS]: where each row of the weight begins
    scaling: tl.tuple | None,  # if the weight is in int8
    live: tl.tensor,  # [ROWS]
    depth: tl.tensor,
    DEPTH: tl.constexpr,
    SWAP: tl.constexpr,
) -> tl.tensor:
    """Return one tile of a product, [ROWS, COLUMNS] in fp32."""
    k = tl.arange(0, DEPTH)
    if SWAP:
        total = tl.zeros((Columns.shape[0], Rows.shape[0]), tl.float32)
        for start in range(0, depth, DEPTH):
            x = tl.load(Rows[None, :] + k[:, None] + start, live[None, :], 0.0)
            weight = tl.load(Columns[:, None] + k[None, :] + start)
            if scaling is not None:
                weight = _widen(weight, scaling, k + start, 0)
            total = tl.dot(weight, x, total)
        total = tl.trans(total)
    else:
        total = tl.zeros((Rows.shape[0], Columns.shape[0]), tl.float32)
        for start in range(0, depth, DEPTH):
            x = tl.load(Rows[:, None] + k[None, :] + start, live[:, None], 0.0)
            weight = tl.load(Columns[None, :] + k[:, None] + start)
            if scaling is not None:
                weight = _widen(weight, scaling, k + start, 1)
            total = tl.dot(x, weight, total)
    return total


def product_grid(tile: ProductTile, rows: int, columns: int) -> Grid:
    return triton.cdiv(rows, tile.rows), columns // tile.columns, tile.parts


def product_options(tile: ProductTile) -> dict[str, int]:
    return {
        "ROWS": tile.rows,
        "COLUMNS": tile.columns,
        "DEPTH": tile.depth,
        "SWAP": tile.swap,
        "num_stages": tile.stages,
        "num_warps": tile.warps,
        # Given no limit, the assembler spills a few registers to make room for more programs than shared memory has.
        "maxnreg": 255,
    }
