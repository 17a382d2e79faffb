"""The fixed buffers that a step reads and writes, with one row for each stream."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS


@dataclass(frozen=True)
class Slots:
    """Frozen, because a captured graph holds these tensors' addresses: they change only in place."""

    # Written by the host before each step.
    token: Tensor  # [B]: the id to feed, or PATCH to feed `patch`
    position: Tensor  # [B]: where it goes
    noise: Tensor  # [B, frames, latent]
    cfg: Tensor  # [B]
    # Carried from step to step.
    kv: Tensor  # [layers, 2, B, kv_heads, span, head_size]
    patch: Tensor  # [B, frames, latent]: the latest one
    history: tuple[Tensor, ...]  # the audio decoder's, each [B, frames, channels]
    # Read by the host after each step.
    audio: Tensor  # [B, samples]
    stop_margin: Tensor  # [B]

    @classmethod
    def allocate(cls, model: Model, rows: int) -> "Slots":
        config, lm = model.config, model.config.base_lm
        layers = lm.layers + config.residual_lm.layers

        def zeros(*shape: int, dtype: torch.dtype = model.dtype) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=model.device)

        return cls(
            token=zeros(rows, dtype=torch.long),
            position=zeros(rows, dtype=torch.long),
            noise=zeros(rows, *config.patch_shape),
            cfg=zeros(rows, dtype=torch.float32),
            kv=zeros(layers, 2, rows, lm.kv_heads, MAX_POSITIONS, lm.head_size),
            patch=zeros(rows, *config.patch_shape),
            history=model.audio_decoder.new_history(rows),
            audio=zeros(rows, config.output_samples_per_patch, dtype=torch.float32),
            stop_margin=zeros(rows, dtype=torch.float32),
        )

    def __len__(self) -> int:
        return len(self.token)

    def view(self, rows: slice, span: int) -> "Slots":
        """These rows, and the first `span` positions of their KV, on the same memory."""
        return Slots(
            token=self.token[rows],
            position=self.position[rows],
            noise=self.noise[rows],
            cfg=self.cfg[rows],
            kv=self.kv[:, :, rows, :, :span],
            patch=self.patch[rows],
            history=tuple(past[rows] for past in self.history),
            audio=self.audio[rows],
            stop_margin=self.stop_margin[rows],
        )

    def row(self, index: int, span: int) -> "Slots":
        return self.view(slice(index, index + 1), span)

    def copy_from(self, source: "Slots") -> None:
        for mine, theirs in zip(self._state(), source._state(), strict=True):
            mine.copy_(theirs)

    def clear(self) -> None:
        for tensor in self._state():
            tensor.zero_()

    def _state(self) -> tuple[Tensor, ...]:
        return self.token, self.position, self.noise, self.cfg, self.kv, self.patch, *self.history
