"""The streams on the device: prepare a prompt, admit it to a free row, step all rows together, release."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from vox_tts.engine import Samples
from vox_tts.lru import LruCache
from vox_tts.voxcpm.clips import EncodedClip, encode_clip
from vox_tts.voxcpm.device import upload
from vox_tts.voxcpm.graphs import Capture, StepGraphs
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.prompt import PaddedClip, Prompt
from vox_tts.voxcpm.staging import Staging
from vox_tts.voxcpm.state import Slots

CLIP_CACHE_BYTES = 100 * 10**6  # in bf16, some 100 clips of 10 s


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
class _Paused:
    prompt: Prompt
    pieces: Iterator[int]
    next_cost: int  # 0 once the prompt is ready


class Runner:
    """Live streams fill rows 0 to n - 1, so a step slices its state and gathers nothing.

    A free row's KV is kept at zero. The plain attention masks it out, but one NaN left there would still spread.
    """

    def __init__(self, model: Model, max_streams: int, capture: Capture | None = None) -> None:
        self.model = model
        self.max_streams = max_streams
        self._slots = Slots.allocate(model, max_streams)
        self._graphs = StepGraphs(model, self._slots, capture)
        # A failed capture can leave its pool unusable, so prefill's graphs are tried only after the step's succeed.
        self._staging = Staging(model, None if self._graphs.eager_reason else capture)
        self.eager_reason = self._graphs.eager_reason
        self.prefill_eager_reason = self.eager_reason or self._staging.graphs.eager_reason
        self._rows: list[Row] = []
        self._clips: LruCache[EncodedClip] = LruCache(CLIP_CACHE_BYTES, lambda clip: clip.nbytes)
        self._paused: _Paused | None = None

    def prepare(self, prompt: Prompt, budget: float) -> float:
        """Encode and prefill as far as `budget` goes, counted in prompt positions.

        Returns what is left of it, which is negative if the prompt needs more. A call with the same prompt goes on
        from there, and one with another abandons it.
        """
        paused, self._paused = self._paused, None  # so that work which fails is never taken for finished
        if paused and paused.prompt is prompt:
            pieces, cost = paused.pieces, paused.next_cost
        else:
            cost = next(pieces := self._pieces(prompt), 0)
        while cost and (budget := budget - cost) >= 0:
            cost = next(pieces, 0)
        self._paused = _Paused(prompt, pieces, cost)
        return budget

    def abandon(self) -> None:
        """Drop what `prepare` has left, which refers to the runner and so would keep the model in memory."""
        self._paused = None

    def admit(self, prompt: Prompt, seed: int, cfg: float) -> Row:
        """Give the next free row to the prompt, doing first whatever `prepare` has left."""
        self._prefill(self._slots.row(len(self._rows), len(prompt.tokens)), prompt)
        row = Row(torch.Generator().manual_seed(seed), cfg, prompt.tokens[-1], len(prompt.tokens) - 1)
        self._rows.append(row)
        return row

    def step(self) -> dict[Row, Patch]:
        rows, span = self._rows, max(row.position for row in self._rows) + 1
        live = self._slots.view(slice(len(rows)), span)
        upload(torch.tensor([row.token for row in rows]), live.token)
        upload(torch.tensor([row.position for row in rows]), live.position)
        upload(torch.tensor([row.cfg for row in rows], dtype=live.cfg.dtype), live.cfg)
        upload(torch.stack([self._draw_noise(row) for row in rows]), live.noise)

        self._graphs(len(rows), span)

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
        self.prepare(prompt, math.inf)
        self.abandon()
        slot.copy_from(self._staging.slot.row(0, len(prompt.tokens)))

    def _pieces(self, prompt: Prompt) -> Iterator[int]:
        clips = []
        for clip in prompt.clips:
            clips.append(self._clips.find(clip.key) or (yield from self._encode(clip)))
        yield from self._staging.fill(prompt, clips)

    def _encode(self, clip: PaddedClip) -> Generator[int, None, EncodedClip]:
        return self._clips.put(clip.key, (yield from encode_clip(self.model, clip)))
