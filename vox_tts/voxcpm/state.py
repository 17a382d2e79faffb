"""The fixed buffers that a step and a prefill read and write.

Both records are frozen, because a captured graph holds these tensors' addresses: they change only in place.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from vox_tts.voxcpm.device import large_zeros
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS


def allocate_kv(model: Model, rows: int, span: int = MAX_POSITIONS) -> Tensor:
    lm, layers = model.config.base_lm, model.config.base_lm.layers + model.config.residual_lm.layers
    return large_zeros((layers, 2, rows, lm.kv_heads, span, lm.head_size), model.dtype, model.device)


@dataclass(frozen=True)
class Slots:
    """One row for each stream."""

    # Written by the host before each step.
    token: Tensor  # [B]: the id to feed, or PATCH to feed `patch`
    position: Tensor  # [B]: where it goes
    noise: Tensor  # [B, frames, latent]
    cfg: Tensor  # [B]
    # Carried from step to step.
    kv: Tensor  # [layers, 2, B, kv_heads, span, head_size]
    patch: Tensor  # [B, frames, latent]: the latest one
    history: Tensor  # [B, N]: the audio decoder's
    # Read by the host after each step.
    audio: Tensor  # [B, samples]
    stop_margin: Tensor  # [B]

    @classmethod
    def allocate(cls, model: Model, rows: int, span: int = MAX_POSITIONS) -> Self:
        config = model.config

        def zeros(*shape: int, dtype: torch.dtype = model.dtype) -> Tensor:
            return large_zeros(shape, dtype, model.device)

        return cls(
            token=zeros(rows, dtype=torch.long),
            position=zeros(rows, dtype=torch.long),
            noise=zeros(rows, *config.patch_shape),
            cfg=zeros(rows, dtype=torch.float32),
            kv=allocate_kv(model, rows, span),
            patch=zeros(rows, *config.patch_shape),
            history=model.audio_decoder.new_history(rows),
            audio=zeros(rows, config.output_samples_per_patch, dtype=torch.float32),
            stop_margin=zeros(rows, dtype=torch.float32),
        )

    def __len__(self) -> int:
        return len(self.token)

    def view(self, rows: slice, span: int) -> Self:
        """These rows, and the first `span` positions of their KV, on the same memory."""
        return type(self)(
            token=self.token[rows],
            position=self.position[rows],
            noise=self.noise[rows],
            cfg=self.cfg[rows],
            kv=self.kv[:, :, rows, :, :span],
            patch=self.patch[rows],
            history=self.history[rows],
            audio=self.audio[rows],
            stop_margin=self.stop_margin[rows],
        )

    def row(self, index: int, span: int) -> Self:
        return self.view(slice(index, index + 1), span)

    def copy_from(self, source: Self) -> None:
        """Take over the streams that `source` carries."""
        self.kv.copy_(source.kv)
        self.patch.copy_(source.patch)
        self.history.copy_(source.history)

    def clear(self) -> None:
        for tensor in (self.token, self.position, self.noise, self.cfg, self.kv, self.patch, self.history):
            tensor.zero_()


@dataclass(frozen=True)
class Piece:
    """Consecutive positions of one prompt."""

    tokens: Tensor  # [T]: ids, or PATCH
    audio: Tensor  # [T, C]: the patch encoder's output, where the token is PATCH
    start: Tensor  # []: the first one's position
    kv: Tensor  # [layers, 2, 1, kv_heads, span, head_size]: the whole prompt's

    @classmethod
    def allocate(cls, model: Model, length: int, kv: Tensor) -> Self:
        tokens = torch.zeros(length, dtype=torch.long, device=model.device)
        return cls(tokens, kv.new_zeros(length, model.config.base_lm.width), tokens.new_zeros(()), kv)

    def __len__(self) -> int:
        return len(self.tokens)

    def view(self, rows: slice, span: int) -> Self:
        return type(self)(self.tokens[rows], self.audio[rows], self.start, self.kv[..., :span, :])

    def clear(self) -> None:
        for tensor in (self.tokens, self.audio, self.start, self.kv):
            tensor.zero_()
