"""RoPE and grouped-query attention, over a short sequence or over a KV cache.

Both read the QKV product, [rows, (heads + 2 * kv_heads) * size]. A RoPE table is [positions, size], with the cosines
and then the sines.
"""

import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.config import StackConfig
from vox_tts.voxcpm.kernels.ops.launch import INTERPRETED, Launch, wait_for_inputs
from vox_tts.voxcpm.kernels.tiles import CachedAttentionTile, FullAttentionTile


@triton.jit
def _operand(x: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """Convert a computed value to an operand of `tl.dot`.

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
    HALF: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Load the two halves of each head, in fp32, and rotate them if there is a table."""
    low = tl.load(At, mask, 0.0).to(tl.float32)
    high = tl.load(At + HALF, mask, 0.0).to(tl.float32)
    if Rope is not None:
        cos = tl.load(Rope + angle, mask, 0.0)
        sin = tl.load(Rope + angle + HALF, mask, 0.0)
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
    CHAINED: tl.constexpr = False,
) -> None:
    """Attend over one sequence, for GROUP query heads that share a KV head."""
    HALF: tl.constexpr = SIZE // 2
    WIDTH: tl.constexpr = (HEADS + 2 * KV_HEADS) * SIZE
    DTYPE: tl.constexpr = Out.dtype.element_ty
    sequence = tl.program_id(0)
    half = tl.arange(0, HALF)[None, :]
    whole = tl.arange(0, SIZE)[None, :]
    row = tl.arange(0, ROWS)[:, None]
    key = tl.arange(0, 16)[:, None]
    token = first + row // GROUP
    head = tl.program_id(1) * GROUP + row % GROUP
    is_query = row < kept * GROUP
    is_key = key < length
    Qkv += sequence * length * WIDTH
    Queries = Qkv + token * WIDTH + head * SIZE
    kv_head = tl.program_id(1) * GROUP // (HEADS // KV_HEADS)
    Keys = Qkv + key * WIDTH + (HEADS + kv_head) * SIZE
    wait_for_inputs(CHAINED)

    q_low, q_high = _rotated(Queries + half, Rope, token * SIZE + half, is_query, HALF)
    k_low, k_high = _rotated(Keys + half, Rope, key * SIZE + half, is_key, HALF)
    values = tl.load(Keys + KV_HEADS * SIZE + whole, is_key, 0.0)
    scores = tl.dot(_operand(q_low, DTYPE), tl.trans(_operand(k_low, DTYPE)))
    scores = tl.dot(_operand(q_high, DTYPE), tl.trans(_operand(k_high, DTYPE)), scores) * SIZE**-0.5
    scores = tl.where(tl.arange(0, 16)[None, :] < length, scores, -float("inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    mixed = tl.dot(weights.to(DTYPE), values) / tl.sum(weights, 1)[:, None]
    tl.store(Out + ((sequence * kept + row // GROUP) * HEADS + head) * SIZE + whole, mixed, is_query)


def attend_full(
    launch: Launch,
    qkv: Tensor,
    rope: Tensor | None,
    config: StackConfig,
    length: int,
    keep: range,
    tile: FullAttentionTile,
) -> Tensor:
    """Attend within sequences of `length` rows. Returns their positions `keep`, [sequences * kept, heads * size]."""
    sequences = len(qkv) // length
    out = qkv.new_empty(sequences * len(keep), config.heads * config.head_size)
    grid = (sequences, config.heads // tile.heads)
    launch(_attend_full, grid)(
        qkv,
        rope,
        out,
        length=length,
        first=keep.start,
        kept=len(keep),
        HEADS=config.heads,
        KV_HEADS=config.kv_heads,
        SIZE=config.head_size,
        GROUP=tile.heads,
        ROWS=max(16, triton.next_power_of_2(len(keep) * tile.heads)),
        num_warps=tile.warps,
    )
    return out


@triton.jit
def _heads(
    At: tl.tensor, Rope: tl.tensor | None, position: tl.tensor, mask: tl.tensor, SIZE: tl.constexpr
) -> tl.tensor:
    """Return the heads that begin at `At` [N, 1], rotated for one position, [N, SIZE] in fp32."""
    half = tl.arange(0, SIZE // 2)[None, :]
    low, high = _rotated(At + half, Rope, position * SIZE + half, mask, SIZE // 2)
    return tl.reshape(tl.permute(tl.join(low, high), (0, 2, 1)), (At.shape[0], SIZE))


@triton.jit
def _key_and_value(
    Row: tl.tensor,  # of the QKV product
    Rope: tl.tensor | None,
    position: tl.tensor,
    kv_head: tl.tensor,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return one position's key and value, each [1, SIZE], as the cache holds them."""
    Key = Row + (KV_HEADS * GROUP + kv_head) * SIZE + tl.zeros((1, 1), tl.int32)
    key = _heads(Key, Rope, position, tl.full((1, 1), True, tl.int1), SIZE)
    value = tl.load(Key + KV_HEADS * SIZE + tl.arange(0, SIZE)[None, :])
    return key.to(value.dtype), value


@triton.jit
def _cache_row(Owners: tl.tensor | None, stream: tl.tensor) -> tl.tensor:
    """Return the stream's row of the cache, which without `Owners` is its own number."""
    if Owners is not None:
        stream = tl.load(Owners + stream)
    return stream.to(tl.int64)


@triton.jit(do_not_specialize=["length"])
def _append(
    Qkv: tl.tensor,
    Rope: tl.tensor | None,
    Positions: tl.tensor,
    Owners: tl.tensor | None,  # each stream's row of the cache
    Keys: tl.tensor,  # [streams, KV_HEADS, span, SIZE]
    Values: tl.tensor,
    stream_stride: tl.tensor,
    head_stride: tl.tensor,
    length: tl.tensor,  # rows for each stream
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Put the key and value of one position and KV head in the cache."""
    row = tl.program_id(0)
    kv_head = tl.program_id(1)
    Row = Qkv + row * (GROUP + 2) * KV_HEADS * SIZE
    wait_for_inputs(CHAINED)

    position = tl.load(Positions + row).to(tl.int32)
    key, value = _key_and_value(Row, Rope, position, kv_head, KV_HEADS, GROUP, SIZE)
    cache = _cache_row(Owners, row // length) * stream_stride + kv_head * head_stride
    at = cache + position * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(Keys + at, key)
    tl.store(Values + at, value)


@triton.jit(do_not_specialize=["length"])
def _attend_cached(
    Qkv: tl.tensor,
    Rope: tl.tensor | None,
    Positions: tl.tensor,
    Owners: tl.tensor | None,
    Keys: tl.tensor,
    Values: tl.tensor,
    stream_stride: tl.tensor,
    head_stride: tl.tensor,
    length: tl.tensor,
    Out: tl.tensor,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,  # at most 16
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
    APPEND: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Attend for one position and KV head. The online softmax begins with its own key, and then reads the cache."""
    DTYPE: tl.constexpr = Out.dtype.element_ty
    row = tl.program_id(0)
    kv_head = tl.program_id(1)
    head = tl.arange(0, 16)[:, None]
    whole = tl.arange(0, SIZE)[None, :]
    Row = Qkv + row * (GROUP + 2) * KV_HEADS * SIZE
    wait_for_inputs(CHAINED)

    position = tl.load(Positions + row).to(tl.int32)
    cache = _cache_row(Owners, row // length) * stream_stride + kv_head * head_stride
    Queries = Row + (kv_head * GROUP + head) * SIZE
    queries = _operand(_heads(Queries, Rope, position, head < GROUP, SIZE), DTYPE)
    key, value = _key_and_value(Row, Rope, position, kv_head, KV_HEADS, GROUP, SIZE)
    if APPEND:
        tl.store(Keys + cache + position * SIZE + whole, key)
        tl.store(Values + cache + position * SIZE + whole, value)

    peak = tl.sum(queries.to(tl.float32) * key.to(tl.float32), 1) * SIZE**-0.5  # the highest score so far
    mass = tl.full((16,), 1.0, tl.float32)  # the sum of the weights so far
    mixed = tl.broadcast_to(value.to(tl.float32), (16, SIZE))
    for start in range(0, position, BLOCK):
        past = start + tl.arange(0, BLOCK)
        keys = tl.load(Keys + cache + past[:, None] * SIZE + whole, past[:, None] < position, 0.0)
        values = tl.load(Values + cache + past[:, None] * SIZE + whole, past[:, None] < position, 0.0)
        scores = tl.dot(queries, tl.trans(keys)) * SIZE**-0.5
        scores = tl.where(past[None, :] < position, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        fade = tl.exp(peak - new_peak)
        mixed = tl.dot(weights.to(DTYPE), values, mixed * fade[:, None])
        peak = new_peak
        mass = mass * fade + tl.sum(weights, 1)
    at = ((row * KV_HEADS + kv_head) * GROUP + head) * SIZE + whole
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
    """Attend over the cache, for rows at `positions` [B, T]. Returns [B * T, heads * size].

    Their keys and values go into `kv` [2, streams, kv_heads, span, size] at `owners` [B], or else at 0 to B - 1.
    """
    keys, values = kv
    length = positions.shape[1]
    out = qkv.new_empty(len(qkv), config.heads * config.head_size)
    arguments = (qkv, rope, positions, owners, keys, values, keys.stride(0), keys.stride(1), length)
    heads = {"KV_HEADS": config.kv_heads, "GROUP": config.heads // config.kv_heads, "SIZE": config.head_size}
    grid = (len(qkv), config.kv_heads)
    is_prefill = length > 1
    if is_prefill:  # its rows read each other's keys, which one kernel can't also write
        launch(_append, grid)(*arguments, **heads)
    launch(_attend_cached, grid)(
        *arguments,
        out,
        **heads,
        BLOCK=tile.positions,
        APPEND=not is_prefill,
        num_stages=tile.stages,
        num_warps=tile.warps,
    )
    return out
