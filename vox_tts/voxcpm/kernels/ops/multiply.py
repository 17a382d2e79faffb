"""The inner loop that every product's kernel shares, and how a tile launches it."""

import triton
import triton.language as tl

from vox_tts.voxcpm.kernels.ops.launch import Grid
from vox_tts.voxcpm.kernels.tiles import ProductTile


@triton.jit
def multiply(
    Rows: tl.tensor,  # [ROWS]: where each row of the input begins
    Columns: tl.tensor,  # [COLUMNS]: where each row of the weight begins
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
            total = tl.dot(weight, x, total)
        total = tl.trans(total)
    else:
        total = tl.zeros((Rows.shape[0], Columns.shape[0]), tl.float32)
        for start in range(0, depth, DEPTH):
            x = tl.load(Rows[:, None] + k[None, :] + start, live[:, None], 0.0)
            weight = tl.load(Columns[None, :] + k[:, None] + start)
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
