"""RoPE and grouped-query attention: over a short sequence in one kernel, or over a KV cache in two.

Both read the QKV product as `matmul` left it, [parts, rows, (heads + 2 * kv_heads) * size]. A RoPE table is
[positions, size], with the cosines and then the sines.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.config import StackConfig
from vox_tts.voxcpm.kernels.ops.launch import INTERPRETED, Launch, wait_for_inputs
from vox_tts.voxcpm.kernels.ops.matmul import sum_parts
from vox_tts.voxcpm.kernels.tiles import CachedAttentionTile, FullAttentionTile


@triton.jit
def _operand(x: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """A computed value, for `tl.dot`.

    Left alone, the compiler redoes all the loads and arithmetic behind it in the tensor cores' layout, with narrow
    loads and spills. It can't move a change of layout above an impure instruction.
    """
    if not INTERPRETED:
        x = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, is_pure=False, pack=1)
    return x.to(DTYPE)


@triton.jit
def _rotated(
    At: tl.tensor,  # the first half of each head
    Rope: tl.tensor | None,
    angle: tl.tensor,  # where each element's cosine lies in the table
    mask: tl.tensor,
    part_stride: tl.tensor,
    HALF: tl.constexpr,
    PARTS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    low, high = sum_parts(At, mask, part_stride, PARTS), sum_parts(At + HALF, mask, part_stride, PARTS)
    if Rope is not None:
        cos, sin = tl.load(Rope + angle, mask, 0.0), tl.load(Rope + angle + HALF, mask, 0.0)
        low, high = low * cos - high * sin, high * cos + low * sin
    return low, high


@triton.jit(do_not_specialize=["length", "first", "kept"])
def _attend_full(
    Qkv: tl.tensor,
    Rope: tl.tensor | None,
    Out: tl.tensor,  # [sequences * kept, HEADS * SIZE]
    length: tl.tensor,  # at most 16
    first: tl.tensor,
    kept: tl.tensor,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    GROUP: tl.constexpr,
    ROWS: tl.constexpr,  # room for kept * GROUP queries
    PARTS: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """One sequence, and GROUP query heads that share a KV head."""
    HALF: tl.constexpr = SIZE // 2
    WIDTH: tl.constexpr = (HEADS + 2 * KV_HEADS) * SIZE
    DTYPE: tl.constexpr = Out.dtype.element_ty
    sequence, part_stride = tl.program_id(0), tl.num_programs(0) * length * WIDTH
    half, whole = tl.arange(0, HALF)[None, :], tl.arange(0, SIZE)[None, :]
    row, key = tl.arange(0, ROWS)[:, None], tl.arange(0, 16)[:, None]
    token, head = first + row // GROUP, tl.program_id(1) * GROUP + row % GROUP
    is_query, is_key = row < kept * GROUP, key < length
    Qkv += sequence * length * WIDTH
    Queries = Qkv + token * WIDTH + head * SIZE
    Keys = Qkv + key * WIDTH + (HEADS + tl.program_id(1) * GROUP // (HEADS // KV_HEADS)) * SIZE
    wait_for_inputs(CHAINED)

    q_low, q_high = _rotated(Queries + half, Rope, token * SIZE + half, is_query, part_stride, HALF, PARTS)
    k_low, k_high = _rotated(Keys + half, Rope, key * SIZE + half, is_key, part_stride, HALF, PARTS)
    values = sum_parts(Keys + KV_HEADS * SIZE + whole, is_key, part_stride, PARTS)
    scores = tl.dot(_operand(q_low, DTYPE), tl.trans(_operand(k_low, DTYPE)))
    scores = tl.dot(_operand(q_high, DTYPE), tl.trans(_operand(k_high, DTYPE)), scores) * SIZE**-0.5
    scores = tl.where(tl.arange(0, 16)[None, :] < length, scores, -float("inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    mixed = tl.dot(weights.to(DTYPE), _operand(values, DTYPE)) / tl.sum(weights, 1)[:, None]
    tl.store(Out + ((sequence * kept + row // GROUP) * HEADS + head) * SIZE + whole, mixed, is_query)


def attend_full(
    launch: Launch,
    qkv: Tensor,
    rope: Tensor | None,
    config: StackConfig,
    length: int,
    keep: range,
    dtype: torch.dtype,
    tile: FullAttentionTile,
) -> Tensor:
    """Sequences of `length` rows, to the outputs at their positions `keep`, [sequences * kept, heads * size]."""
    sequences = qkv.shape[1] // length
    out = qkv.new_empty(sequences * len(keep), config.heads * config.head_size, dtype=dtype)
    launch(_attend_full, (sequences, config.heads // tile.heads))(
        *(qkv, rope, out, length, keep.start, len(keep)),
        HEADS=config.heads,
        KV_HEADS=config.kv_heads,
        SIZE=config.head_size,
        GROUP=tile.heads,
        ROWS=max(16, triton.next_power_of_2(len(keep) * tile.heads)),
        PARTS=len(qkv),
        num_warps=tile.warps,
    )
    return out


@triton.jit
def _cache_row(Owners: tl.tensor | None, stream: tl.tensor) -> tl.tensor:
    if Owners is not None:
        stream = tl.load(Owners + stream)
    return stream.to(tl.int64)


@triton.jit(do_not_specialize=["length"])
def _append(
    Qkv: tl.tensor,
    Rope: tl.tensor | None,
    Positions: tl.tensor,
    Owners: tl.tensor | None,  # each stream's row of the cache
    Queries: tl.tensor,  # [rows, heads * SIZE]
    Keys: tl.tensor,  # [streams, KV_HEADS, span, SIZE]
    Values: tl.tensor,
    stream_stride: tl.tensor,
    head_stride: tl.tensor,
    length: tl.tensor,  # rows for each stream
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    PARTS: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """One position and KV head: rotate its queries and key, and put the key and value in the cache."""
    HALF: tl.constexpr = SIZE // 2
    WIDTH: tl.constexpr = (GROUP + 2) * KV_HEADS * SIZE
    row, kv_head, part_stride = tl.program_id(0), tl.program_id(1), tl.num_programs(0) * WIDTH
    half, whole = tl.arange(0, HALF)[None, :], tl.arange(0, SIZE)[None, :]
    queries = (kv_head * GROUP + tl.arange(0, GROUP))[:, None] * SIZE + half
    Qkv += row * WIDTH
    Key = Qkv + (KV_HEADS * GROUP + kv_head) * SIZE
    wait_for_inputs(CHAINED)

    position = tl.load(Positions + row)
    q_low, q_high = _rotated(Qkv + queries, Rope, position * SIZE + half, half < HALF, part_stride, HALF, PARTS)
    k_low, k_high = _rotated(Key + half, Rope, position * SIZE + half, half < HALF, part_stride, HALF, PARTS)
    value = sum_parts(Key + KV_HEADS * SIZE + whole, whole < SIZE, part_stride, PARTS)
    Queries += row * KV_HEADS * GROUP * SIZE
    tl.store(Queries + queries, q_low)
    tl.store(Queries + queries + HALF, q_high)
    cached = _cache_row(Owners, row // length) * stream_stride + kv_head * head_stride + position * SIZE
    tl.store(Keys + cached + half, k_low)
    tl.store(Keys + cached + half + HALF, k_high)
    tl.store(Values + cached + whole, value)


@triton.jit(do_not_specialize=["length"])
def _attend_cached(
    Queries: tl.tensor,
    Positions: tl.tensor,
    Owners: tl.tensor | None,
    Keys: tl.tensor,
    Values: tl.tensor,
    Out: tl.tensor,
    stream_stride: tl.tensor,
    head_stride: tl.tensor,
    length: tl.tensor,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,  # at most 16
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """One position and KV head, with an online softmax over the cache up to that position and no further."""
    row, kv_head = tl.program_id(0), tl.program_id(1)
    head, whole = tl.arange(0, 16)[:, None], tl.arange(0, SIZE)[None, :]
    at = ((row * KV_HEADS + kv_head) * GROUP + head) * SIZE + whole
    wait_for_inputs(CHAINED)

    cache = _cache_row(Owners, row // length) * stream_stride + kv_head * head_stride
    end = tl.load(Positions + row).to(tl.int32) + 1
    queries = tl.load(Queries + at, head < GROUP, 0.0)
    peak, mass = tl.full((16,), -float("inf"), tl.float32), tl.zeros((16,), tl.float32)
    mixed = tl.zeros((16, SIZE), tl.float32)
    for start in range(0, end, BLOCK):
        past = start + tl.arange(0, BLOCK)
        keys = tl.load(Keys + cache + past[:, None] * SIZE + whole, past[:, None] < end, 0.0)
        values = tl.load(Values + cache + past[:, None] * SIZE + whole, past[:, None] < end, 0.0)
        scores = tl.where(past[None, :] < end, tl.dot(queries, tl.trans(keys)) * SIZE**-0.5, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * fade[:, None])
        peak, mass = new_peak, mass * fade + tl.sum(weights, 1)
    tl.store(Out + at, mixed / mass[:, None], head < GROUP)


def attend_cached(
    launch: Launch,
    qkv: Tensor,
    rope: Tensor | None,
    config: StackConfig,
    positions: Tensor,
    kv: Tensor,
    owners: Tensor | None,
    tile: CachedAttentionTile,
) -> Tensor:
    """Rows at `positions` [B, T] to [B * T, heads * size].

    They go into `kv` [2, streams, kv_heads, span, size] at `owners` [B], or else at 0 to B - 1.
    """
    rows, (keys, values) = positions.numel(), kv
    queries, out = (kv.new_empty(rows, config.heads * config.head_size) for _ in range(2))
    heads = {"KV_HEADS": config.kv_heads, "GROUP": config.heads // config.kv_heads, "SIZE": config.head_size}
    layout, grid = (keys.stride(0), keys.stride(1), positions.shape[1]), (rows, config.kv_heads)
    launch(_append, grid)(qkv, rope, positions, owners, queries, keys, values, *layout, **heads, PARTS=len(qkv))
    launch(_attend_cached, grid)(
        *(queries, positions, owners, keys, values, out, *layout),
        **heads,
        BLOCK=tile.positions,
        num_stages=tile.stages,
        num_warps=tile.warps,
    )
    return out
