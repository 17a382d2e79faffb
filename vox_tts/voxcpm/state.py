"""The fixed buffers that a step and a prefill read and write.

The records are frozen, because a captured graph holds these tensors' addresses: they change only in place.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from vox_tts.voxcpm.device import large_zeros
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS

BLOCK = 8  # positions. A pass of prefill is cut into such blocks, and each belongs to one stream

_ALIGNMENT = 16  # bytes. Triton compiles a kernel anew for a pointer that lacks it


def allocate_kv(model: Model, rows: int, span: int = MAX_POSITIONS) -> Tensor:
    """Return an empty KV cache for both LMs, [layers, 2, rows, kv_heads, span, head_size]."""
    lm = model.config.base_lm
    layers = lm.layers + model.config.residual_lm.layers
    return large_zeros((layers, 2, rows, lm.kv_heads, span, lm.head_size), model.dtype, model.device)


class Inputs(NamedTuple):
    """The part of `Slots` that the host writes, of which it keeps a copy."""

    packed: Tensor  # the bytes of the others, which one upload sends
    token: Tensor
    position: Tensor
    lora: Tensor
    noise: Tensor
    cfg: Tensor

    @classmethod
    def allocate(cls, model: Model, rows: int, device: torch.device) -> Self:
        """Allocate the bytes, and lay the other fields over them, one after another."""
        fields = [  # the shape of one row, and the dtype
            ((), torch.long),  # token
            ((), torch.long),  # position
            ((), torch.long),  # lora
            (model.config.patch_shape, model.dtype),  # noise
            ((), torch.float32),  # cfg
        ]
        padded_rows = rows + -rows % _ALIGNMENT  # so that every field is aligned
        sizes = [padded_rows * math.prod(shape) * dtype.itemsize for shape, dtype in fields]
        packed = torch.zeros(sum(sizes), dtype=torch.uint8, device=device)
        views = []
        for part, (shape, dtype) in zip(packed.split(sizes), fields, strict=True):
            views.append(part.view(dtype).view(padded_rows, *shape)[:rows])
        return cls(packed, *views)


@dataclass(frozen=True)
class Slots:
    """A step's buffers, with one row for each stream."""

    # Written by the host before each step.
    inputs: Tensor  # all rows of the next five, as bytes
    token: Tensor  # [B]: the id to feed, or PATCH to feed `patch`
    position: Tensor  # [B]: where it goes
    lora: Tensor  # [B]: the number of the stream's named LoRA, or 0
    noise: Tensor  # [B, frames, latent]
    cfg: Tensor  # [B]
    # Carried from step to step.
    kv: Tensor  # [layers, 2, B, kv_heads, span, head_size]
    patch: Tensor  # [B, frames, latent]: the latest one
    history: Tensor  # [B, N]: the audio decoder's
    # Read by the host after each step.
    outputs: Tensor  # [B, samples + 1]: the audio, and then the stop margin

    # Whether any call takes the plain attention. That masks out what lies beyond a position, but one NaN left there
    # would still spread.
    needs_clear_rows: bool

    @classmethod
    def allocate(cls, model: Model, rows: int, span: int = MAX_POSITIONS) -> Self:
        config = model.config
        inputs = Inputs.allocate(model, rows, model.device)
        return cls(
            inputs=inputs.packed,
            token=inputs.token,
            position=inputs.position,
            lora=inputs.lora,
            noise=inputs.noise,
            cfg=inputs.cfg,
            kv=allocate_kv(model, rows, span),
            patch=large_zeros((rows, *config.patch_shape), model.dtype, model.device),
            history=model.audio_decoder.new_history(rows),
            outputs=large_zeros((rows, config.output_samples_per_patch + 1), torch.float32, model.device),
            needs_clear_rows=_uses_plain_attention(model, rows),
        )

    def __len__(self) -> int:
        return len(self.token)

    @property
    def audio(self) -> Tensor:
        return self.outputs[:, :-1]

    @property
    def stop_margin(self) -> Tensor:
        return self.outputs[:, -1]

    @property
    def carried(self) -> tuple[Tensor, Tensor, Tensor]:
        """The state that passes from step to step."""
        return self.kv, self.patch, self.history

    def view(self, rows: slice, span: int) -> Self:
        """Return these rows, with the first `span` positions of their KV, on the same memory."""
        return replace(
            self,
            kv=self.kv[:, :, rows, :, :span],
            token=self.token[rows],
            position=self.position[rows],
            lora=self.lora[rows],
            noise=self.noise[rows],
            cfg=self.cfg[rows],
            patch=self.patch[rows],
            history=self.history[rows],
            outputs=self.outputs[rows],
        )

    def move(self, source: int, target: int, span: int) -> None:
        """Copy the stream in row `source`, which has `span` positions, to row `target`."""
        self.kv[:, :, target, :, :span] = self.kv[:, :, source, :, :span]
        self.patch[target] = self.patch[source]
        self.history[target] = self.history[source]

    def vacate(self, row: int, span: int) -> None:
        """Ready a row for another stream, when no more than `span` positions have been written."""
        if self.needs_clear_rows:
            self.kv[:, :, row, :, :span].zero_()

    def clear(self) -> None:
        for tensor in (self.inputs, *self.carried):
            tensor.zero_()


def _uses_plain_attention(model: Model, rows: int) -> bool:
    """Return whether a step of up to `rows` streams, or a prefill of any length, runs without the fused attention."""
    lm = model.backbone.base_lm
    in_a_step = any(lm.reads_whole_span(streams, 1) for streams in range(1, rows + 1))
    in_a_prefill = any(lm.reads_whole_span(1, length) for length in range(BLOCK, MAX_POSITIONS, BLOCK))
    return in_a_step or in_a_prefill


@dataclass(frozen=True)
class PrefillBuffers:
    """The buffers of one pass of prefill. Pieces of prompts lie in them one after another, each in whole blocks."""

    indices: Tensor  # the next four, which one upload sends
    tokens: Tensor  # [T]: ids, or PATCH
    positions: Tensor  # [T]
    rows: Tensor  # [blocks]: each block's row of `kv`
    loras: Tensor  # [blocks]: and the number of its named LoRA, or 0
    audio: Tensor  # [T, C]: the patch encoder's output, where the token is PATCH
    kv: Tensor  # [layers, 2, B, kv_heads, span, head_size]: that of all the streams

    @classmethod
    def allocate(cls, model: Model, length: int, kv: Tensor) -> Self:
        indices = torch.zeros(4, length, dtype=torch.long, device=model.device)
        tokens, positions, rows, loras = indices
        audio = kv.new_zeros(length, model.config.base_lm.width)
        blocks = length // BLOCK
        return cls(indices, tokens, positions, rows[:blocks], loras[:blocks], audio, kv)

    def __len__(self) -> int:
        return len(self.tokens)

    def view(self, used: slice, span: int, blocks: int | None = None) -> Self:
        """Return the `used` beginning of the pass, with the first `span` positions of the KV, on the same memory.

        It is cut into so many equal `blocks`; by default, into blocks of BLOCK positions.
        """
        blocks = blocks or used.stop // BLOCK
        return replace(
            self,
            tokens=self.tokens[used],
            rows=self.rows[:blocks],
            loras=self.loras[:blocks],
            positions=self.positions[used],
            audio=self.audio[used],
            kv=self.kv[..., :span, :],
        )

    def clear(self) -> None:
        for tensor in (self.indices, self.audio, self.kv):
            tensor.zero_()
