"""The pre-norm transformer that all four stacks share."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.config import RopeConfig, StackConfig
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.weights import Weights


def rope_tables(rope: RopeConfig, positions: int, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Cosines and signed sines, each [T, 1, head_size] in fp32."""
    pairs = len(rope.factors)
    frequencies = 1.0 / rope.theta ** (torch.arange(pairs) / pairs)
    angles = torch.outer(torch.arange(positions).float(), 1.0 / torch.tensor(rope.factors)) * frequencies
    # Rounded to the model's dtype as OpenBMB's tables are, though applied in fp32.
    cos, sin = (table.to(device, dtype).float() for table in (angles.cos(), angles.sin()))
    return torch.cat([cos, cos], -1)[:, None], torch.cat([-sin, sin], -1)[:, None]


def _as_columns(cos: Tensor, signed_sin: Tensor) -> Tensor:
    """The two columns of each pair's rotation matrix, [2, T, 1, 2, head_size / 2]."""
    (cos, _), (minus_sin, sin) = cos.chunk(2, -1), signed_sin.chunk(2, -1)
    return torch.stack([torch.stack([cos, sin], -2), torch.stack([minus_sin, cos], -2)])


def _queries_and_keys(qk: Tensor, rotation: Tensor | None, kv_heads: int, keep: slice) -> tuple[Tensor, Tensor]:
    """[B, T, heads + kv_heads, size], under RoPE, to [B, kv_heads, T * group, size] and [B, kv_heads, T, size].

    The query heads that share a KV head become extra rows, so no key or value is ever repeated.
    """
    if rotation is not None:  # it pairs each element with the one half a head away
        halves = qk.unflatten(-1, (2, -1))
        first, second = halves.chunk(2, -2)
        qk = torch.addcmul(first * rotation[0], second, rotation[1], out=halves.new_empty(halves.shape)).flatten(-2)
    queries = qk[:, keep, :-kv_heads].unflatten(2, (kv_heads, -1)).transpose(1, 2)
    return queries.flatten(2, 3), qk[:, :, -kv_heads:].transpose(1, 2)


def swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return F.silu(gate).mul_(up)


@dataclass(frozen=True)
class LayerCache:
    kv: Tensor  # [2, rows, kv_heads, span, head_size]
    rows: Tensor | None  # [B]: each stream's, where that is not its own number
    index: Tensor  # [B, kv_heads, T, head_size]: where the new positions go
    mask: Tensor  # [B, 1, T * group, span]: 0 where a query may look, else -inf

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """[B, kv_heads, T, head_size] each, to all of the streams' keys and values."""
        if self.rows is None:
            return self.kv[0].scatter_(2, self.index, keys), self.kv[1].scatter_(2, self.index, values)
        for cache, new in zip(self.kv, (keys, values), strict=True):
            cache[self.rows[:, None], :, self.index[:, 0, :, 0]] = new.transpose(1, 2)
        keys, values = self.kv[:, self.rows]
        return keys, values


class RmsNorm:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.weight = weights.get("weight", config.width)
        self.eps = config.norm_eps

    def __call__(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.weight.shape, self.weight, self.eps)


class Block:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.config = config
        width, ffn = config.width, config.ffn_width
        queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
        self.attention_norm = RmsNorm(weights / "input_layernorm", config)
        self.qkv = Linear.fuse(weights / "self_attn", width, q_proj=queries, k_proj=keys, v_proj=keys)
        self.out = Linear.load(weights / "self_attn.o_proj", queries, width, bias=False)
        self.mlp_norm = RmsNorm(weights / "post_attention_layernorm", config)
        self.gate_up = Linear.fuse(weights / "mlp", width, gate_proj=ffn, up_proj=ffn)
        self.down = Linear.load(weights / "mlp.down_proj", ffn, width, bias=False)

    def __call__(
        self, x: Tensor, rotation: Tensor | None, cache: LayerCache | None = None, keep: slice = slice(None)
    ) -> Tensor:
        """[B, T, C] to the same; `x` may be overwritten. Positions outside `keep` give only keys and values."""
        mixed = self._attend(self.attention_norm(x), rotation, cache, keep)
        x = self.out.add_to(x[:, keep].contiguous(), mixed)
        return self.down.add_to(x, swiglu(self.gate_up(self.mlp_norm(x))))

    def _attend(self, x: Tensor, rotation: Tensor | None, cache: LayerCache | None, keep: slice) -> Tensor:
        config = self.config
        qkv = self.qkv(x).unflatten(-1, (-1, config.head_size))
        queries, keys = _queries_and_keys(qkv[:, :, : -config.kv_heads], rotation, config.kv_heads, keep)
        values = qkv[:, :, -config.kv_heads :].transpose(1, 2)
        if cache:
            keys, values = cache.extend(keys, values)
        mixed = F.scaled_dot_product_attention(queries, keys, values, cache.mask if cache else None)
        return torch.unflatten(mixed, 2, (-1, config.heads // config.kv_heads)).transpose(1, 2).flatten(2)


class Stack:
    def __init__(self, weights: Weights, config: StackConfig, positions: int) -> None:
        self.config = config
        self.blocks = (weights / "layers").build_each(partial(Block, config=config), range(config.layers))
        self.norm = RmsNorm(weights / "norm", config)
        rope = config.rope
        self.rope = _as_columns(*rope_tables(rope, positions, weights.device, weights.dtype)) if rope else None


class FullStack(Stack):
    """A fixed, short sequence in which every position sees every other."""

    def __call__(self, x: Tensor, keep: slice) -> Tensor:
        """[B, T, C] to the outputs at the positions `keep`, overwriting `x`."""
        for block in self.blocks[:-1]:
            x = block(x, self.rope)
        return self.norm(self.blocks[-1](x, self.rope, keep=keep))


class CausalStack(Stack):
    """A language model over a KV cache. Prefill and decoding differ only in T."""

    def reads_whole_span(self, streams: int, length: int) -> bool:
        """Whether a call of this shape pays for all of `kv`'s positions, and so gains from a shorter view of it."""
        return True

    def __call__(self, x: Tensor, positions: Tensor, kv: Tensor, rows: Tensor | None = None) -> Tensor:
        """x [B, T, C] at positions [B, T], which go into these rows of kv [layers, 2, rows, kv_heads, span, size]."""
        config = self.config
        rotation = None if self.rope is None else self.rope[:, positions]
        index = positions[:, None, :, None].expand(-1, config.kv_heads, -1, config.head_size)
        row_positions = positions[:, :, None].expand(-1, -1, config.heads // config.kv_heads).flatten(1)
        future = torch.arange(kv.shape[-2], device=x.device) > row_positions[:, None, :, None]
        mask = torch.zeros_like(future, dtype=x.dtype).masked_fill_(future, -torch.inf)
        x = x.clone()  # the blocks overwrite it
        for block, layer_kv in zip(self.blocks, kv, strict=True):
            x = block(x, rotation, LayerCache(layer_kv, rows, index, mask))
        return self.norm(x)
