"""The plain networks, with their calls replaced by kernels in the cases that a plan names."""

from collections.abc import Callable
from copy import copy

import torch
from torch import Tensor

from vox_tts.voxcpm.kernels.cases import Case
from vox_tts.voxcpm.kernels.ops.attention import attend_cached, attend_full
from vox_tts.voxcpm.kernels.ops.convolution import filter_signal, pair_frames, residual_unit, to_samples
from vox_tts.voxcpm.kernels.ops.euler import euler
from vox_tts.voxcpm.kernels.ops.launch import Launch, direct
from vox_tts.voxcpm.kernels.ops.matmul import matmul
from vox_tts.voxcpm.kernels.ops.norm import add_norm
from vox_tts.voxcpm.kernels.tiles import Plan, ProductTile, Tiles, UnitTile
from vox_tts.voxcpm.model import Model, vae
from vox_tts.voxcpm.model.flow import Flow
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import CausalStack, FullStack, Stack


def fuse(plain: Model, plan: Plan, launch: Launch = direct) -> Model:
    """Another model on the same tensors, which must not be packed. Either can continue the other's streams."""
    model = copy(plain)
    model.patch_encoder, model.backbone = copy(plain.patch_encoder), copy(plain.backbone)
    model.patch_encoder.stack = FusedEncoder(plain.patch_encoder.stack, plan, launch)
    model.backbone.base_lm = FusedLm(plain.backbone.base_lm, plan, launch)
    model.backbone.residual_lm = FusedLm(plain.backbone.residual_lm, plan, launch)
    model.flow = FusedFlow(plain.flow, plan, launch)
    model.audio_decoder = FusedDecoder(plain.audio_decoder, plan, launch, tf32=plain.dtype == torch.bfloat16)
    return model


class _Fused:
    def __init__(self, plain: object, plan: Plan, launch: Launch) -> None:
        vars(self).update(vars(plain))  # its layers, shared
        self._plan, self._launch = plan, launch


class FusedEncoder(_Fused, FullStack):
    def __call__(self, x: Tensor, keep: slice) -> Tensor:
        if tiles := self._plan.get(Case.covering("encoder", len(x))):
            return _full_stack(self._launch, self, tiles, x, keep)
        return super().__call__(x, keep)


class FusedLm(_Fused, CausalStack):
    def reads_whole_span(self, streams: int, length: int) -> bool:
        return Case.of_lm(streams, length) not in self._plan

    def __call__(self, x: Tensor, positions: Tensor, kv: Tensor, rows: Tensor | None = None) -> Tensor:
        if not (tiles := self._plan.get(Case.of_lm(*positions.shape))):
            return super().__call__(x, positions, kv, rows)
        rope, positions = _rope_table(self), positions.contiguous()

        def attend(layer: int, qkv: Tensor, _: range) -> Tensor:
            return attend_cached(self._launch, qkv, rope, self.config, positions, kv[layer], rows, tiles["attention"])

        return _layers(self._launch, self, tiles, x, attend).view(x.shape)


class FusedFlow(_Fused, Flow):
    def solve(self, semantic: Tensor, residual: Tensor, previous: Tensor, noise: Tensor, cfg: Tensor) -> Tensor:
        launch, (streams, frames, _) = self._launch, noise.shape
        if not (tiles := self._plan.get(Case.covering("dit", streams))) or self.project_in.weight is None:
            return super().solve(semantic, residual, previous, noise, cfg)
        context = noise.new_zeros(2, streams, 3 + frames, self.stack.config.width)
        context[0, :, 0], context[0, :, 1] = self.project_semantic(semantic), self.project_residual(residual)
        context[:, :, 3:] = self.project_previous(previous)

        # Each kernel ends one interval and begins the next.
        x, velocity, elapsed = noise.contiguous(), None, 0.0
        for time, length in self.intervals:
            x, tokens = euler(launch, x, velocity, elapsed, cfg, context, time, self.project_in)
            outputs = _full_stack(launch, self.stack, tiles, tokens, slice(-frames, None))
            velocity, elapsed = matmul(launch, outputs.flatten(0, 1), self.project_out, tiles["velocity"]), length
        return euler(launch, x, velocity, elapsed, cfg, context, time, self.project_in)[0]


class FusedDecoder(_Fused, vae.CausalNetwork):
    def __init__(self, plain: vae.CausalNetwork, plan: Plan, launch: Launch, tf32: bool) -> None:
        super().__init__(plain, plan, launch)
        self._tf32 = tf32

    def __call__(self, x: Tensor, history: Tensor) -> Tensor:
        if not (tiles := self._plan.get(Case.covering("decoder", len(x)))):
            return super().__call__(x, history)
        x, next_history = x.contiguous(), history.new_empty_strided(history.shape, history.stride())
        pasts = (tensor.split(self.past_sizes, 1) for tensor in (history, next_history))
        for layer, past, next_past in zip(self.layers, *pasts, strict=True):
            x = self._layer(layer, tiles, x, past, next_past)
        history.copy_(next_history)
        return x

    def _layer(self, layer: vae.Layer, tiles: Tiles, x: Tensor, past: Tensor, next_past: Tensor) -> Tensor:
        signal, tf32, channels = (self._launch, x, past, next_past), self._tf32, x.shape[2]
        match layer:
            case vae.DecoderInput():
                return self._dense(filter_signal(*signal, layer, tf32), layer.widen, tiles["input"])
            case vae.Upsample():
                y = self._dense(pair_frames(*signal, layer, tf32), layer.conv.linear, tiles[f"upsample {channels}"])
                return y.view(len(x), -1, layer.outputs)
            case vae.ResidualUnit():
                if isinstance(tile := tiles[f"unit {channels}"], UnitTile):
                    return residual_unit(*signal, layer, tile, tf32)
                return self._dense(filter_signal(*signal, layer, tf32), layer.mix, tile, x.flatten(0, 1))
            case vae.DecoderOutput():
                return to_samples(*signal, layer)
        raise TypeError(f"There is no kernel for {type(layer).__name__}.")

    def _dense(self, x: Tensor, layer: Linear, tile: ProductTile, residual: Tensor | None = None) -> Tensor:
        y = matmul(self._launch, x.flatten(0, 1), layer, tile, residual=residual, tf32=self._tf32)
        return y.view(*x.shape[:2], -1)


def _full_stack(launch: Launch, stack: FullStack, tiles: Tiles, x: Tensor, keep: slice) -> Tensor:
    (sequences, length, width), rope = x.shape, _rope_table(stack)

    def attend(_: int, qkv: Tensor, kept: range) -> Tensor:
        return attend_full(launch, qkv, rope, stack.config, length, kept, x.dtype, tiles["attention"])

    return _layers(launch, stack, tiles, x, attend, length, range(length)[keep]).view(sequences, -1, width)


def _layers(
    launch: Launch,
    stack: Stack,
    tiles: Tiles,
    x: Tensor,
    attend: Callable[[int, Tensor, range], Tensor],
    length: int = 1,
    keep: range = range(1),
) -> Tensor:
    """Six kernels a layer, and those of its attention. Of each `length` rows, the last layer finishes only `keep`."""
    norms = [block.attention_norm for block in stack.blocks] + [stack.norm]
    x, normed = add_norm(launch, x.flatten(0, 1).contiguous(), None, norms[0])
    for number, block in enumerate(stack.blocks):
        kept = keep if block is stack.blocks[-1] else range(length)
        mixed = attend(number, matmul(launch, normed, block.qkv, tiles["qkv"]), kept)
        x, normed = add_norm(launch, x, matmul(launch, mixed, block.out, tiles["out"]), block.mlp_norm, length, kept)
        (hidden,) = matmul(launch, normed, block.gate_up, tiles["gate_up"], gated=True)
        x, normed = add_norm(launch, x, matmul(launch, hidden, block.down, tiles["down"]), norms[number + 1])
    return normed


def _rope_table(stack: Stack) -> Tensor | None:
    """The first column of each rotation matrix is its cosine and its sine."""
    return None if stack.rope is None else stack.rope[0].flatten(1)
