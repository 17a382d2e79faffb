"""The pre-norm transformer that all four stacks share."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.config import RopeConfig, StackConfig
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.weights import Weights

Rotation = tuple[Tensor, Tensor]  # cosines and signed sines, each [..., T, 1, head_size] in fp32


def rope_tables(rope: RopeConfig, positions: int, device: torch.device, dtype: torch.dtype) -> Rotation:
    pairs = len(rope.factors)
    frequencies = 1.0 / rope.theta ** (torch.arange(pairs) / pairs)
    angles = torch.outer(torch.arange(positions).float(), 1.0 / torch.tensor(rope.factors)) * frequencies
    # Rounded to the model's dtype as the makers' tables are, though applied in fp32.
    cos, sin = (table.to(device, dtype).float() for table in (angles.cos(), angles.sin()))
    return torch.cat([cos, cos], -1)[:, None], torch.cat([-sin, sin], -1)[:, None]


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    """RoPE on [B, T, heads, head_size], pairing each element with the one half a head away."""
    cos, sin = rotation
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), sin).to(x.dtype)


@dataclass(frozen=True)
class LayerCache:
    kv: Tensor  # [2, B, kv_heads, span, head_size]
    index: Tensor  # [B, kv_heads, T, head_size]: where the new positions go
    mask: Tensor  # [B, 1, T * group, span]: 0 where a query may look, else -inf

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return self.kv[0].scatter_(2, self.index, keys), self.kv[1].scatter_(2, self.index, values)


class RmsNorm:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self._weight = weights.get("weight", config.width)
        self._eps = config.norm_eps

    def __call__(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self._weight.shape, self._weight, self._eps)


class Block:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self._config = config
        width, ffn = config.width, config.ffn_width
        queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
        self._attention_norm = RmsNorm(weights / "input_layernorm", config)
        self._qkv = Linear.fuse(weights / "self_attn", width, q_proj=queries, k_proj=keys, v_proj=keys)
        self._out = Linear.load(weights / "self_attn.o_proj", queries, width, bias=False)
        self._mlp_norm = RmsNorm(weights / "post_attention_layernorm", config)
        self._gate_up = Linear.fuse(weights / "mlp", width, gate_proj=ffn, up_proj=ffn)
        self._down = Linear.load(weights / "mlp.down_proj", ffn, width, bias=False)

    def __call__(
        self, x: Tensor, rotation: Rotation | None, cache: LayerCache | None = None, keep: slice = slice(None)
    ) -> Tensor:
        """[B, T, C] to the same. Positions outside `keep` give keys and values, and no output."""
        x = x[:, keep] + self._attend(self._attention_norm(x), rotation, cache, keep)
        gate, up = self._gate_up(self._mlp_norm(x)).chunk(2, -1)
        return x + self._down(F.silu(gate) * up)

    def _attend(self, x: Tensor, rotation: Rotation | None, cache: LayerCache | None, keep: slice) -> Tensor:
        heads, kv_heads = self._config.heads, self._config.kv_heads
        qkv = self._qkv(x).unflatten(-1, (-1, self._config.head_size))
        qk = qkv[:, :, :-kv_heads] if rotation is None else rotate(qkv[:, :, :-kv_heads], rotation)
        keys, values = qk[:, :, heads:].transpose(1, 2), qkv[:, :, -kv_heads:].transpose(1, 2)
        if cache:
            keys, values = cache.extend(keys, values)
        # The query heads that share a KV head become extra rows, so no key or value is ever repeated.
        queries = qk[:, keep, :heads].unflatten(2, (kv_heads, -1)).transpose(1, 2)  # [B, kv, T, group, size]
        mixed = F.scaled_dot_product_attention(queries.flatten(2, 3), keys, values, cache.mask if cache else None)
        return self._out(mixed.unflatten(2, queries.shape[2:4]).transpose(1, 2).flatten(2))


class _Stack:
    def __init__(self, weights: Weights, config: StackConfig, positions: int) -> None:
        self._config = config
        self._blocks = (weights / "layers").build_each(partial(Block, config=config), range(config.layers))
        self._norm = RmsNorm(weights / "norm", config)
        self._rope = rope_tables(config.rope, positions, weights.device, weights.dtype) if config.rope else None


class FullStack(_Stack):
    """A fixed, short sequence in which every position sees every other."""

    def __call__(self, x: Tensor, keep: slice) -> Tensor:
        """[B, T, C] to the outputs at the positions `keep`."""
        for block in self._blocks[:-1]:
            x = block(x, self._rope)
        return self._norm(self._blocks[-1](x, self._rope, keep=keep))


class CausalStack(_Stack):
    """A language model over a KV cache. Prefill and decoding differ only in T."""

    def __call__(self, x: Tensor, positions: Tensor, kv: Tensor) -> Tensor:
        """x [B, T, C] at positions [B, T], which are written into kv [layers, 2, B, kv_heads, span, size]."""
        config = self._config
        rotation = (self._rope[0][positions], self._rope[1][positions]) if self._rope else None
        index = positions[:, None, :, None].expand(-1, config.kv_heads, -1, config.head_size)
        row_positions = positions[:, :, None].expand(-1, -1, config.heads // config.kv_heads).flatten(1)
        future = torch.arange(kv.shape[-2], device=x.device) > row_positions[:, None, :, None]
        mask = torch.zeros_like(future, dtype=x.dtype).masked_fill_(future, -torch.inf)
        for block, layer_kv in zip(self._blocks, kv, strict=True):
            x = block(x, rotation, LayerCache(layer_kv, index, mask))
        return self._norm(x)
