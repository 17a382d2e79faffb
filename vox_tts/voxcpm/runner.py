"""The streams on the device: prefill into a free row, step all rows together, release."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from vox_tts.engine import Samples
from vox_tts.lru import LruCache
from vox_tts.voxcpm.graphs import Capture, Stepper
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.prompt import PaddedClip, Prompt
from vox_tts.voxcpm.state import Slots

_CACHED_CLIPS = 64  # at most 3.5 MB each, for 60 s in fp32
_ENCODER_PATCHES = 16  # encoded at a time; a whole 60 s clip would take 0.5 GB for each activation
_PRIMING_PATCHES = 3  # of a continued clip, decoded unheard so that the speech doesn't start cold


@dataclass(eq=False)
class Row:
    """The host's half of a stream's state."""

    noise: torch.Generator  # on the CPU, so that a seed means the same on every device
    cfg: float
    token: int  # what the next step feeds
    position: int  # and where


@dataclass(frozen=True)
class Patch:
    audio: Samples
    wants_stop: bool


@dataclass(frozen=True)
class _EncodedClip:
    patches: Tensor  # [N, frames, latent]
    embeddings: Tensor  # [N, C]


class Runner:
    """Live streams fill rows 0 to n - 1, so a step slices its state and gathers nothing.

    A free row's KV is kept at zero. Attention masks it out, but one NaN left there would still spread.
    """

    def __init__(self, model: Model, max_streams: int, capture: Capture | None = None) -> None:
        self.model = model
        self._slots = Slots.allocate(model, max_streams)
        self._stepper = Stepper(model, self._slots, capture)
        self.eager_reason = self._stepper.eager_reason
        self._rows: list[Row] = []
        self._clips: LruCache[_EncodedClip] = LruCache(_CACHED_CLIPS)

    def admit(self, prompt: Prompt, seed: int, cfg: float) -> Row:
        """Prefill the next free row with all of the prompt but its last position."""
        slot = self._slots.row(len(self._rows), len(prompt.tokens))
        slot.clear()  # it may have been stepped as a graph's padding
        try:
            self._prefill(slot, prompt)
        except BaseException:
            slot.clear()
            raise
        row = Row(torch.Generator().manual_seed(seed), cfg, prompt.tokens[-1], len(prompt.tokens) - 1)
        self._rows.append(row)
        return row

    def step(self) -> dict[Row, Patch]:
        rows, span = self._rows, max(row.position for row in self._rows) + 1
        live = self._slots.view(slice(len(rows)), span)
        live.token.copy_(torch.tensor([row.token for row in rows]))
        live.position.copy_(torch.tensor([row.position for row in rows]))
        live.cfg.copy_(torch.tensor([row.cfg for row in rows]))
        live.noise.copy_(torch.stack([self._draw_noise(row) for row in rows]))

        self._stepper(len(rows), span)

        # Joined for the step's one wait on the device; also a copy, which the next step can't overwrite.
        results = torch.cat([live.audio, live.stop_margin[:, None]], 1).cpu().numpy()
        for row in rows:
            row.token, row.position = PATCH, row.position + 1
        return {row: Patch(out[:-1].copy(), out[-1] > 0) for row, out in zip(rows, results, strict=True)}

    def release(self, row: Row) -> None:
        """Free the row, and move the last one into the hole."""
        index, last = self._rows.index(row), self._rows.pop()
        span = max(row.position, last.position) + 1
        vacated = self._slots.row(len(self._rows), span)
        if last is not row:
            self._rows[index] = last
            self._slots.row(index, span).copy_from(vacated)
        vacated.clear()

    def _draw_noise(self, row: Row) -> Tensor:
        # In the makers' shape and dtype, so that a seed draws what it draws for them.
        frames, latent = self.model.config.patch_shape
        return torch.randn(latent, frames, generator=row.noise, dtype=self.model.dtype).T

    def _prefill(self, slot: Slots, prompt: Prompt) -> None:
        model = self.model
        tokens = torch.tensor([prompt.tokens], device=model.device)
        audio = slot.kv.new_zeros(*tokens.shape, model.config.base_lm.width)
        clips = [self._clips.get(clip.key, partial(self._encode, clip)) for clip in prompt.clips]
        if clips:
            audio[tokens == PATCH] = torch.cat([clip.embeddings for clip in clips])
        positions = torch.arange(len(prompt.tokens) - 1, device=model.device)[None]
        model.backbone(tokens[:, :-1], audio[:, :-1], positions, slot.kv)
        if prompt.tokens[-1] == PATCH:
            tail = clips[-1].patches[-_PRIMING_PATCHES:]
            slot.patch.copy_(tail[-1:])
            model.audio_decoder(tail.flatten(0, 1)[None].float(), slot.history)

    def _encode(self, clip: PaddedClip) -> _EncodedClip:
        model = self.model
        samples = torch.from_numpy(clip.samples()).to(model.device)[None, :, None]
        history = model.audio_encoder.new_history(1)
        pieces = samples.split(_ENCODER_PATCHES * model.config.input_samples_per_patch, 1)
        latents = torch.cat([model.audio_encoder(piece, history) for piece in pieces], 1)
        patches = latents.view(-1, *model.config.patch_shape).to(model.dtype)
        return _EncodedClip(patches, model.patch_encoder(patches))
