"""The residual sum, and the RMS norm that follows it."""

import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.kernels.ops.launch import Launch, wait_for_inputs
from vox_tts.voxcpm.kernels.ops.matmul import sum_parts
from vox_tts.voxcpm.model.transformer import RmsNorm


@triton.jit(do_not_specialize=["length", "first", "kept"])
def _add_norm(
    X: tl.tensor,  # [sequences * length, C]
    Update: tl.tensor | None,  # [PARTS, sequences * kept, C]
    Gain: tl.tensor,
    Sum: tl.tensor,  # [sequences * kept, C]
    Normed: tl.tensor,
    eps: tl.tensor,
    length: tl.tensor,
    first: tl.tensor,
    kept: tl.tensor,
    C: tl.constexpr,
    PARTS: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    row, c = tl.program_id(0), tl.arange(0, C)
    gain = tl.load(Gain + c).to(tl.float32)
    wait_for_inputs(CHAINED)
    x = tl.load(X + (row // kept * length + first + row % kept) * C + c).to(tl.float32)
    if Update is not None:
        x += sum_parts(Update + row * C + c, c < C, tl.num_programs(0) * C, PARTS)
        tl.store(Sum + row * C + c, x)
    tl.store(Normed + row * C + c, x * tl.rsqrt(tl.sum(x * x) / C + eps) * gain)


def add_norm(
    launch: Launch, x: Tensor, update: Tensor | None, norm: RmsNorm, length: int = 1, keep: range = range(1)
) -> tuple[Tensor, Tensor]:
    """`x + update`, and its norm. Of each `length` rows of `x`, the update and the results have those in `keep`."""
    rows, width = x.shape if update is None else update.shape[1:]
    total, normed = x if update is None else x.new_empty(rows, width), x.new_empty(rows, width)
    launch(_add_norm, (rows,))(
        *(x, update, norm.weight, total, normed, norm.eps, length, keep.start, len(keep)),
        C=width,
        PARTS=0 if update is None else len(update),
        num_warps=4 if width <= 1024 else 8,
    )
    return total, normed
