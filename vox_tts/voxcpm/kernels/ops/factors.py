"""The LoRAs that a layer keeps apart: a kernel for `x @ a.T`, and a loop that adds `@ b.T` to the layer's product.

So they cost a product one more kernel. No rank is a constant, so any set of LoRAs runs on the same compiled kernels.
"""

from dataclasses import replace

import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.kernels.ops.launch import Launch, prefetch, wait_for_inputs
from vox_tts.voxcpm.kernels.ops.multiply import multiply, product_grid, product_options
from vox_tts.voxcpm.kernels.tiles import ProductTile
from vox_tts.voxcpm.model.factors import RANK_BLOCK, SideBySide
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.weights import EVERY_ROW

_RANK_BLOCK = tl.constexpr(RANK_BLOCK)
_EVERY_ROW = tl.constexpr(EVERY_ROW)


@triton.jit(do_not_specialize=["rows", "length"])
def _shrink(
    X: tl.tensor,  # [rows, inputs]
    A: tl.tensor,  # [ranks, inputs]
    Owners: tl.tensor,  # [ranks]
    Loras: tl.tensor | None,  # [rows // length]
    Low: tl.tensor,  # [rows, ranks]
    rows: tl.tensor,
    length: tl.tensor,
    ranks: tl.tensor,
    inputs: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    SWAP: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Compute one tile of `x @ a.T`, with zeros for the ranks that are not a row's own."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    rank = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    live = row < rows
    owner = tl.load(Owners + rank)[None, :]
    prefetch(A + rank * inputs, inputs, CHAINED)
    wait_for_inputs(CHAINED)

    is_own = owner == _EVERY_ROW
    if Loras is not None:
        is_own |= owner == tl.load(Loras + row // length, live, 0)[:, None]
    low = multiply(X + row * inputs, A + rank * inputs, None, live, inputs, DEPTH, SWAP)
    tl.store(Low + row[:, None] * ranks + rank[None, :], tl.where(is_own, low, 0.0), live[:, None])


@triton.jit
def expand(
    total: tl.tensor,  # [ROWS, COLUMNS] in fp32
    shrunk: tl.tuple,  # from `shrink`
    row: tl.tensor,  # [ROWS]
    live: tl.tensor,  # [ROWS]
    weight_row: tl.tensor,  # [COLUMNS]: of the stacked weight
) -> tl.tensor:
    """Return a product's tile with the LoRAs' change added."""
    Low, all_ranks, layers = shrunk
    k = tl.arange(0, _RANK_BLOCK)
    Rows = Low + row[:, None] * all_ranks + k[None, :]
    for layer in tl.static_range(len(layers)):
        B, outputs, ranks = layers[layer]
        is_here = (weight_row >= 0) & (weight_row < outputs)
        Columns = B + weight_row[None, :] * ranks + k[:, None]
        if tl.max(is_here.to(tl.int32)) > 0:
            for start in range(0, ranks, _RANK_BLOCK):
                low = tl.load(Rows + start, live[:, None], 0.0)
                b = tl.load(Columns + start, is_here[None, :], 0.0)
                total = tl.dot(low, b, total)
        weight_row -= outputs
        Rows += ranks
    return total


def shrink(
    launch: Launch, x: Tensor, layer: Linear, loras: Tensor | None, tile: ProductTile
) -> tuple[object, ...] | None:
    """Multiply `x` [rows, inputs] by the layer's `a`, if it has factors. `tile` is that of the layer's own product.

    Returns what `expand` takes: the result [rows, ranks], its ranks, and each stacked layer's `b` with its shape.
    """
    factors = layer.factors
    if factors is None:
        return None
    assert isinstance(factors, SideBySide), "the kernels take no packed layer"
    rows, inputs = x.shape
    ranks = len(factors.owners)
    low = x.new_empty(rows, ranks)
    narrow = replace(tile, columns=min(tile.columns, RANK_BLOCK), swap=False, parts=1)
    launch(_shrink, product_grid(narrow, rows, ranks))(
        x,
        factors.a,
        factors.owners,
        loras,
        low,
        rows=rows,
        length=rows if loras is None else rows // len(loras),
        ranks=ranks,
        inputs=inputs,
        **product_options(narrow),
    )
    return low, ranks, tuple((b, *b.shape) for b in factors.bs)
