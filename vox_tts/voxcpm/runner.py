"""The streams on the device: prepare a prompt, admit it to a free row, step all rows together, release."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vox_tts.engine import Samples
from vox_tts.voxcpm.device import Timer, download, upload
from vox_tts.voxcpm.graphs import Capture, StepGraphs
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.prefill import Piece, Prefiller, in_blocks
from vox_tts.voxcpm.prompt import Prompt
from vox_tts.voxcpm.state import Inputs, Slots

_NOISE_PATCHES = 32  # drawn at once


class Newcomer(NamedTuple):
    prompt: Prompt
    seed: int
    cfg: float


@dataclass(eq=False)
class Row:
    """The host's half of a stream's state."""

    noise: Iterator[bytes]  # for each step
    cfg: float
    token: int  # what the next step feeds
    position: int  # and where


class Patch(NamedTuple):
    audio: Samples
    wants_stop: bool


@dataclass(frozen=True)
class Step:
    """One that has been launched, and may still be running. The rows can change meanwhile."""

    rows: list[Row]
    timer: Timer
    outputs: Tensor  # on the host, once it has ended

    def patches(self) -> dict[Row, Patch]:
        """Waits for them."""
        self.timer.wait()
        # Copies, so that a slow reader keeps only its own audio. numpy's would give up the GIL for each row.
        return {
            row: Patch(np.frombuffer(bytearray(output[:-1].data), np.float32), output[-1] > 0)
            for row, output in zip(self.rows, self.outputs.numpy(), strict=True)
        }


@dataclass(frozen=True)
class _Paused:
    prompt: Prompt
    work: Generator[int, None, Piece]
    outcome: int | Piece  # the cost of what comes next, or the prompt's last piece


class Runner:
    """Live streams fill rows 0 to n - 1, so a step slices its state and gathers nothing.

    Only `Step.patches` waits for the device. All else is queued there, and is done in order.
    """

    def __init__(self, model: Model, max_streams: int, capture: Capture | None = None) -> None:
        self.model = model
        self.max_streams = max_streams
        self._slots = Slots.allocate(model, max_streams)
        self._graphs = StepGraphs(model, self._slots, capture)
        # A failed capture can leave its pool unusable, so prefill's graphs are tried only after the step's succeed.
        self._prefiller = Prefiller(model, self._slots, None if self._graphs.eager_reason else capture)
        self.eager_reason = self._graphs.eager_reason
        self.prefill_eager_reason = self.eager_reason or self._prefiller.graphs.eager_reason
        inputs = Inputs.allocate(model, max_streams, torch.device("cpu"))
        # Written through numpy, since each call of torch's gives up the GIL, and may wait long to get it back.
        self._token, self._position, self._cfg = inputs.token.numpy(), inputs.position.numpy(), inputs.cfg.numpy()
        self._noise, self._packed = _bytes_of(inputs.noise), inputs.packed.numpy()
        self._rows: list[Row] = []
        self._paused: _Paused | None = None

    @property
    def preparing(self) -> Prompt | None:
        return self._paused.prompt if self._paused else None

    def room_for(self, prompt: Prompt) -> int | None:
        """The positions that it takes in a shared pass. None if it has to be prepared first."""
        piece = None if prompt is self.preparing else self._prefiller.last_piece(prompt)
        return None if piece is None else in_blocks(len(piece))

    def prepare(self, prompt: Prompt, budget: float) -> float:
        """Encode and prefill as far as `budget` goes, counted in prompt positions. A row must be free.

        Returns what is left of it once admitting the prompt is paid for, which is negative if the prompt needs more.
        A call with the same prompt goes on from there, and one with another abandons it.
        """
        paused, self._paused = self._paused, None  # so that work which fails is never taken for finished
        if paused and paused.prompt is prompt:
            work, outcome = paused.work, paused.outcome
        else:
            outcome = _resume(work := self._prefiller.prepare(prompt))
        while isinstance(outcome, int) and (budget := budget - outcome) >= 0:
            outcome = _resume(work)
        self._paused = _Paused(prompt, work, outcome)
        return budget

    def admit(self, prompt: Prompt, seed: int, cfg: float) -> Row:
        """Give the next free row to the prompt, doing first whatever `prepare` has left."""
        return self.admit_together([Newcomer(prompt, seed, cfg)])[0]

    def admit_together(self, newcomers: list[Newcomer]) -> list[Row]:
        """In one pass of the LMs, which must have room for them all."""
        pieces, first = [self._last_piece(newcomer.prompt) for newcomer in newcomers], len(self._rows)
        self._rows += (rows := [self._new_row(*newcomer) for newcomer in newcomers])
        try:
            self._prefiller.start_streams(pieces, first)
        except Exception:
            for row in reversed(rows):
                self.release(row)
            raise
        return rows

    def launch(self) -> Step:
        rows, live = list(self._rows), len(self._rows)
        self._token[:live] = [row.token for row in rows]
        self._cfg[:live] = [row.cfg for row in rows]
        self._position[:live] = positions = [row.position for row in rows]
        self._token[live:] = self._position[live:] = 0  # for a graph's spare rows
        noise = b"".join([next(row.noise) for row in rows])
        self._noise[: len(noise)] = noise
        upload(self._packed, self._slots.inputs)
        with Timer(self.model.device) as timer:
            self._graphs(live, max(positions) + 1)
            outputs = download(self._slots.outputs[:live])
        for row in rows:
            row.token, row.position = PATCH, row.position + 1
        return Step(rows, timer, outputs)

    def step(self) -> dict[Row, Patch]:
        return self.launch().patches()

    def release(self, row: Row) -> None:
        """Free the row, and move the last one into the hole."""
        index, last = self._rows.index(row), self._rows.pop()
        self._slots.vacate(index, row.position + 1)
        if last is not row:
            self._rows[index] = last
            self._slots.move(len(self._rows), index, last.position)
            self._slots.vacate(len(self._rows), last.position + 1)

    def _last_piece(self, prompt: Prompt) -> Piece:
        if prompt is not self.preparing and (piece := self._prefiller.last_piece(prompt)) is not None:
            return piece
        self.prepare(prompt, math.inf)
        paused, self._paused = self._paused, None
        assert paused, "prepare leaves its outcome"
        assert isinstance(paused.outcome, Piece), "no work is beyond that budget"
        return paused.outcome

    def _new_row(self, prompt: Prompt, seed: int, cfg: float) -> Row:
        noise = draw_noise(seed, self.model.config.patch_shape, self.model.dtype)
        return Row(noise, cfg, prompt.tokens[-1], len(prompt.tokens) - 1)


def draw_noise(seed: int, patch_shape: tuple[int, int], dtype: torch.dtype) -> Iterator[bytes]:
    """Each step's [frames, latent].

    Drawn on the CPU, in the shape and dtype of OpenBMB's package, so that a seed draws the same on every device.
    """
    generator, (frames, latent) = torch.Generator().manual_seed(seed), patch_shape
    size = frames * latent * dtype.itemsize
    while True:
        drawn = _bytes_of(torch.randn(_NOISE_PATCHES, latent, frames, generator=generator, dtype=dtype).mT.contiguous())
        yield from (bytes(drawn[start : start + size]) for start in range(0, len(drawn), size))


def _bytes_of(tensor: Tensor) -> memoryview:
    """numpy has no bf16."""
    return tensor.view(torch.uint8).numpy().data.cast("B")


def _resume(work: Generator[int, None, Piece]) -> int | Piece:
    try:
        return next(work)
    except StopIteration as finished:
        piece: Piece = finished.value
        return piece
