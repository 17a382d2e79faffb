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
    """Return RoPE's cosines and signed sines, each [T, 1, head_size] in fp32."""
    pairs = len(rope.factors)
    frequencies = 1.0 / rope.theta ** (torch.arange(pairs) / pairs)
    angles = torch.outer(torch.arange(positions).float(), 1.0 / torch.tensor(rope.factors)) * frequencies
    # Rounded to the model's dtype as OpenBMB's tables are, though applied in fp32.
    cos = angles.cos().to(device, dtype).float()
    sin = angles.sin().to(device, dtype).float()
    return torch.cat([cos, cos], -1)[:, None], torch.cat([-sin, sin], -1)[:, None]


def _rotation_columns(cos: Tensor, signed_sin: Tensor) -> Tensor:
    """Arrange `rope_tables` as the two columns of each pair's rotation matrix, [2, T, 1, 2, head_size / 2]."""
    cos, _ = cos.chunk(2, -1)
    minus_sin, sin = signed_sin.chunk(2, -1)
    first_column = torch.stack([cos, sin], -2)
    second_column = torch.stack([minus_sin, cos], -2)
    return torch.stack([first_column, second_column])


def _rotate(x: Tensor, rotation: Tensor) -> Tensor:
    """Apply RoPE to [B, T, heads, head_size]. It pairs each element with the one half a head away."""
    halves = x.unflatten(-1, (2, -1))
    first, second = halves.chunk(2, -2)
    # The sum is in fp32, and `out` rounds it to the dtype of `x`.
    rotated = torch.addcmul(first * rotation[0], second, rotation[1], out=halves.new_empty(halves.shape))
    return rotated.flatten(-2)


def _queries_and_keys(qk: Tensor, kv_heads: int, keep: slice) -> tuple[Tensor, Tensor]:
    """Split [B, T, heads + kv_heads, size] into queries [B, kv_heads, T * group, size] and keys [B, kv_heads, T, size].

    The query heads that share a KV head become extra rows, so no key or value is ever repeated.
    """
    queries = qk[:, keep, :-kv_heads].unflatten(2, (kv_heads, -1))  # [B, T, kv_heads, group, size]
    queries = queries.transpose(1, 2).flatten(2, 3)
    keys = qk[:, :, -kv_heads:].transpose(1, 2)
    return queries, keys


def swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return F.silu(gate).mul_(up)


@dataclass(frozen=True)
class LayerCache:
    """One layer's KV cache, with the places where one call writes to it and may read it."""

    kv: Tensor  # [2, rows, kv_heads, span, head_size]
    rows: Tensor | None  # [B]: each stream's, where that is not its own number
    index: Tensor  # [B, kv_heads, T, head_size]: where the new positions go
    mask: Tensor  # [B, 1, T * group, span]: 0 where a query may look, else -inf

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Store new keys and values, each [B, kv_heads, T, head_size], and return all that these streams have."""
        if self.rows is None:
            keys = self.kv[0].scatter_(2, self.index, keys)
            values = self.kv[1].scatter_(2, self.index, values)
            return keys, values
        for cache, new in zip(self.kv, (keys, values), strict=True):
            cache[self.rows[:, None], :, self.index[:, 0, :, 0]] = new.transpose(1, 2)
        keys, values = self.kv[:, self.rows]
        return keys, values


class RmsNorm:
    """Root-mean-square normalisation over the channels, with a learnt gain."""

    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.weight = weights.get("weight", config.width)
        self.eps = config.norm_eps

    def __call__(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.weight.shape, self.weight, self.eps)


class Block:
    """One transformer layer: grouped-query attention and a SwiGLU MLP, each added to its input."""

    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.config = config
        width = config.width
        ffn = config.ffn_width
        q_width = config.heads * config.head_size
        kv_width = config.kv_heads * config.head_size
        self.attention_norm = RmsNorm(weights / "input_layernorm", config)
        self.qkv = Linear.fuse(weights / "self_attn", width, q_proj=q_width, k_proj=kv_width, v_proj=kv_width)
        self.out = Linear.load(weights / "self_attn.o_proj", q_width, width, bias=False)
        self.mlp_norm = RmsNorm(weights / "post_attention_layernorm", config)
        self.gate_up = Linear.fuse(weights / "mlp", width, gate_proj=ffn, up_proj=ffn)
        self.down = Linear.load(weights / "mlp.down_proj", ffn, width, bias=False)

    def __call__(
        self,
        x: Tensor,
        loras: Tensor | None,
        rotation: Tensor | None,
        cache: LayerCache | None = None,
        keep: slice = slice(None),
    ) -> Tensor:
        """Run `x` [B, T, C], which may be overwritten. Positions outside `keep` give keys and values, but no output."""
        mixed = self._attend(self.qkv(self.attention_norm(x), loras), rotation, cache, keep)
        x = self.out.add_to(x[:, keep].contiguous(), mixed, loras)
        gated = swiglu(self.gate_up(self.mlp_norm(x), loras))
        return self.down.add_to(x, gated, loras)

    def _attend(self, qkv: Tensor, rotation: Tensor | None, cache: LayerCache | None, keep: slice) -> Tensor:
        """Return the heads' outputs side by side, [B, T, heads * head_size]."""
        config = self.config
        qkv = qkv.unflatten(-1, (-1, config.head_size))  # [B, T, heads + 2 * kv_heads, size]
        qk = qkv[:, :, : -config.kv_heads]
        if rotation is not None:
            qk = _rotate(qk, rotation)
        queries, keys = _queries_and_keys(qk, config.kv_heads, keep)
        values = qkv[:, :, -config.kv_heads :].transpose(1, 2)

        mask = None
        if cache:
            keys, values = cache.extend(keys, values)
            mask = cache.mask
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask)
        group = config.heads // config.kv_heads
        mixed = torch.unflatten(mixed, 2, (-1, group))  # [B, kv_heads, T, group, size]
        return mixed.transpose(1, 2).flatten(2)


class Stack:
    """A transformer's layers, its final norm, and its RoPE rotations for so many `positions`."""

    def __init__(self, weights: Weights, config: StackConfig, positions: int) -> None:
        self.config = config
        self.blocks = (weights / "layers").build_each(partial(Block, config=config), range(config.layers))
        self.norm = RmsNorm(weights / "norm", config)
        self.rope: Tensor | None = None
        if config.rope:
            cos, signed_sin = rope_tables(config.rope, positions, weights.device, weights.dtype)
            self.rope = _rotation_columns(cos, signed_sin)


class FullStack(Stack):
    """A transformer over a fixed, short sequence, in which every position sees every other."""

    def __call__(self, x: Tensor, keep: slice, loras: Tensor | None = None) -> Tensor:
        """Run `x` [B, T, C], which is overwritten, and return the outputs at the positions `keep`."""
        for block in self.blocks[:-1]:
            x = block(x, loras, self.rope)
        x = self.blocks[-1](x, loras, self.rope, keep=keep)
        return self.norm(x)


class CausalStack(Stack):
    """A language model over a KV cache. Prefill and decoding differ only in T."""

    def reads_whole_span(self, streams: int, length: int) -> bool:
        """Return whether a call of this shape pays for all of `kv`'s positions, and so gains from a shorter view."""
        return True

    def __call__(
        self, x: Tensor, positions: Tensor, kv: Tensor, rows: Tensor | None = None, loras: Tensor | None = None
    ) -> Tensor:
        """Run `x` [B, T, C] at `positions` [B, T], and return the outputs [B, T, C].

        The keys and values go into `kv` [layers, 2, rows, kv_heads, span, head_size]. `rows` [B] gives each stream's
        row there, which by default is its own number.
        """
        config = self.config
        rotation = None if self.rope is None else self.rope[:, positions]
        index = positions[:, None, :, None].expand(-1, config.kv_heads, -1, config.head_size)
        group = config.heads // config.kv_heads
        query_positions = positions[:, :, None].expand(-1, -1, group).flatten(1)  # [B, T * group]
        is_future = torch.arange(kv.shape[-2], device=x.device) > query_positions[:, None, :, None]
        mask = torch.zeros_like(is_future, dtype=x.dtype).masked_fill_(is_future, -torch.inf)

        x = x.clone()  # the blocks overwrite it
        for block, layer_kv in zip(self.blocks, kv, strict=True):
            x = block(x, loras, rotation, LayerCache(layer_kv, rows, index, mask))
        return self.norm(x)
