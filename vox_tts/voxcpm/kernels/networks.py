"""The plain networks, with their calls replaced by kernels in the cases that a plan names."""

from collections.abc import Callable, Collection
from copy import copy
from typing import NamedTuple

import torch
from torch import Tensor

from vox_tts.voxcpm.kernels.cases import Case
from vox_tts.voxcpm.kernels.ops.attention import attend_cached, attend_full
from vox_tts.voxcpm.kernels.ops.convolution import filter_signal, pair_frames, residual_unit, to_samples
from vox_tts.voxcpm.kernels.ops.euler import euler
from vox_tts.voxcpm.kernels.ops.launch import Launch, chained, direct
from vox_tts.voxcpm.kernels.ops.matmul import matmul, round_to_tf32
from vox_tts.voxcpm.kernels.ops.norm import Hidden, add_norm, add_product, normed, normed_product
from vox_tts.voxcpm.kernels.tiles import Plan, ProductTile, Tiles, UnitTile
from vox_tts.voxcpm.model import Model, vae
from vox_tts.voxcpm.model.flow import Flow
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import CausalStack, FullStack, Stack


class _Kernels(NamedTuple):
    """How one case runs: its kind of launch, and its tiles."""

    launch: Launch
    tiles: Tiles


def fuse(plain: Model, plan: Plan, launch: Launch = direct, chain: Collection[Case] = ()) -> Model:
    """Return a fused model on the plain one's tensors, which must not be packed. Each can continue the other's streams.

    The cases in `chain` use dependent launch. A bf16 model's fused decoder multiplies in TF32, so its matrices are
    rounded to that, in both models: a copy would take the memory of two streams.
    """
    cases = {}
    for case, tiles in plan.items():
        own_launch = chained(launch) if case in chain else launch
        cases[case] = _Kernels(own_launch, tiles)
    tf32 = plain.dtype == torch.bfloat16
    if tf32 and any(case.network == "decoder" for case in plan):
        _round_matrices(plain.audio_decoder)
    model = copy(plain)
    model.patch_encoder = copy(plain.patch_encoder)
    model.backbone = copy(plain.backbone)
    model.patch_encoder.stack = FusedEncoder(plain.patch_encoder.stack, cases)
    model.backbone.base_lm = FusedLm(plain.backbone.base_lm, cases)
    model.backbone.residual_lm = FusedLm(plain.backbone.residual_lm, cases)
    model.flow = FusedFlow(plain.flow, cases)
    model.audio_decoder = FusedDecoder(plain.audio_decoder, cases, tf32)
    return model


class _Fused:
    """A network that shares a plain one's layers, and runs as that one does in any case that is not listed."""

    def __init__(self, plain: object, cases: dict[Case, _Kernels]) -> None:
        vars(self).update(vars(plain))
        self._cases = cases


class FusedEncoder(_Fused, FullStack):
    """The patch encoder's transformer."""

    def __call__(self, x: Tensor, keep: slice, loras: Tensor | None = None) -> Tensor:
        kernels = self._cases.get(Case.covering("encoder", len(x)))
        if not kernels:
            return super().__call__(x, keep, loras)
        hidden = _full_stack(kernels, self, x, keep, loras)
        return normed(kernels.launch, hidden).view(len(x), -1, self.config.width)


class FusedLm(_Fused, CausalStack):
    """Either language model, in a step or in a prefill."""

    def reads_whole_span(self, streams: int, length: int) -> bool:
        return Case.of_lm(streams, length) not in self._cases

    def __call__(
        self, x: Tensor, positions: Tensor, kv: Tensor, rows: Tensor | None = None, loras: Tensor | None = None
    ) -> Tensor:
        kernels = self._cases.get(Case.of_lm(*positions.shape))
        if not kernels:
            return super().__call__(x, positions, kv, rows, loras)
        launch, tiles = kernels
        rope = _rope_table(self)
        positions = positions.contiguous()

        def attend(layer: int, qkv: Tensor, _: range) -> Tensor:
            return attend_cached(launch, qkv, rope, self.config, positions, kv[layer], rows, tiles["attention"])

        hidden = _layers(kernels, self, x, loras, attend)
        return normed(launch, hidden).view(x.shape)


class FusedFlow(_Fused, Flow):
    """The DiT and its solver."""

    def solve(
        self,
        semantic: Tensor,
        residual: Tensor,
        previous: Tensor,
        noise: Tensor,
        cfg: Tensor,
        loras: Tensor | None = None,
    ) -> Tensor:
        streams, frames, _ = noise.shape
        kernels = self._cases.get(Case.covering("dit", streams))
        if not kernels:
            return super().solve(semantic, residual, previous, noise, cfg, loras)
        launch, tiles = kernels
        # With the conditions, and then without. Each has two conditions, a place for the time, and the previous patch.
        context = noise.new_zeros(2, streams, 3 + frames, self.stack.config.width)
        context[0, :, 0] = self.project_semantic(semantic, loras)
        context[0, :, 1] = self.project_residual(residual, loras)
        context[:, :, 3:] = self.project_previous(previous, loras)
        both_loras = None if loras is None else loras.repeat(2)

        # Each `euler` ends one interval and begins the next, so the first has no velocity to follow.
        x = noise.contiguous()
        velocity = None
        last_length = 0.0
        for time, length in self.intervals:
            x, tokens = euler(launch, x, velocity, last_length, cfg, context, time, loras, self.project_in)
            hidden = _full_stack(kernels, self.stack, tokens, slice(-frames, None), both_loras)
            velocity = normed_product(launch, hidden, self.project_out, tiles["velocity"], both_loras)
            last_length = length
        patch, _ = euler(launch, x, velocity, last_length, cfg, context, time, loras, self.project_in)
        return patch


class FusedDecoder(_Fused, vae.CausalNetwork):
    """The audio decoder."""

    def __init__(self, plain: vae.CausalNetwork, cases: dict[Case, _Kernels], tf32: bool) -> None:
        super().__init__(plain, cases)
        self._tf32 = tf32

    def __call__(self, x: Tensor, history: Tensor) -> Tensor:
        kernels = self._cases.get(Case.covering("decoder", len(x)))
        if not kernels:
            return super().__call__(x, history)
        x = x.contiguous()
        next_history = history.new_empty_strided(history.shape, history.stride())
        pasts = history.split(self.past_sizes, 1)
        next_pasts = next_history.split(self.past_sizes, 1)
        for layer, past, next_past in zip(self.layers, pasts, next_pasts, strict=True):
            x = self._layer(kernels, layer, x, past, next_past)
        history.copy_(next_history)
        return x

    def _layer(self, kernels: _Kernels, layer: vae.Layer, x: Tensor, past: Tensor, next_past: Tensor) -> Tensor:
        launch, tiles = kernels
        tf32 = self._tf32
        channels = x.shape[2]
        match layer:
            case vae.DecoderInput():
                filtered = filter_signal(launch, x, past, next_past, layer, tf32)
                return _dense(launch, filtered, layer.widen, tiles["input"])
            case vae.Upsample():
                pairs = pair_frames(launch, x, past, next_past, layer, tf32)
                y = _dense(launch, pairs, layer.conv.linear, tiles[f"upsample {channels}"])
                return y.view(len(x), -1, layer.outputs)
            case vae.ResidualUnit():
                tile = tiles[f"unit {channels}"]
                if isinstance(tile, UnitTile):
                    return residual_unit(launch, x, past, next_past, layer, tile, tf32)
                filtered = filter_signal(launch, x, past, next_past, layer, tf32)
                return _dense(launch, filtered, layer.mix, tile, residual=x.flatten(0, 1))
            case vae.DecoderOutput():
                return to_samples(launch, x, past, next_past, layer)
        raise TypeError(f"There is no kernel for {type(layer).__name__}.")


def _dense(launch: Launch, x: Tensor, layer: Linear, tile: ProductTile, residual: Tensor | None = None) -> Tensor:
    """Apply a dense layer to a signal [B, T, C]."""
    y = matmul(launch, x.flatten(0, 1), layer, tile, residual=residual)
    return y.view(*x.shape[:2], -1)


def _round_matrices(decoder: vae.CausalNetwork) -> None:
    """Round the weights of the decoder's dense layers to TF32, in place."""
    for layer in decoder.layers:
        match layer:
            case vae.DecoderInput():
                weight = layer.widen.weight
            case vae.Upsample():
                weight = layer.conv.linear.weight
            case vae.ResidualUnit():
                weight = layer.mix.weight
            case _:
                continue
        assert weight is not None, "the VAE has no LoRA"
        round_to_tf32(weight)


def _full_stack(kernels: _Kernels, stack: FullStack, x: Tensor, keep: slice, loras: Tensor | None) -> Hidden:
    """Run a stack in which each position sees all of its sequence, up to its last norm."""
    length = x.shape[1]
    rope = _rope_table(stack)

    def attend(_: int, qkv: Tensor, kept: range) -> Tensor:
        return attend_full(kernels.launch, qkv, rope, stack.config, length, kept, kernels.tiles["attention"])

    return _layers(kernels, stack, x, loras, attend, length, range(length)[keep])


def _layers(
    kernels: _Kernels,
    stack: Stack,
    x: Tensor,
    loras: Tensor | None,
    attend: Callable[[int, Tensor, range], Tensor],
    length: int = 1,
    keep: range = range(1),
) -> Hidden:
    """Run a stack's layers, each of four products and an attention. The last finishes only `keep` of `length` rows.

    `attend` takes the layer's number, its QKV product, and the positions to keep.
    """
    launch, tiles = kernels
    norms = [block.attention_norm for block in stack.blocks] + [stack.norm]
    hidden = add_norm(launch, x.flatten(0, 1).contiguous(), None, norms[0])
    for number, block in enumerate(stack.blocks):
        kept = keep if block is stack.blocks[-1] else range(length)
        qkv = normed_product(launch, hidden, block.qkv, tiles["qkv"], loras)
        mixed = attend(number, qkv, kept)
        hidden = add_product(launch, hidden.total, mixed, block.out, tiles["out"], block.mlp_norm, length, kept, loras)
        gated = normed_product(launch, hidden, block.gate_up, tiles["gate_up"], loras, gated=True)
        hidden = add_product(launch, hidden.total, gated, block.down, tiles["down"], norms[number + 1], loras=loras)
    return hidden


def _rope_table(stack: Stack) -> Tensor | None:
    """Return the kernels' RoPE table: the first column of each rotation matrix, which is its cosine and its sine."""
    if stack.rope is None:
        return None
    return stack.rope[0].flatten(1)
