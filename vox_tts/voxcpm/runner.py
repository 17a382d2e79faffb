"""The runner, which keeps the streams on the device: it prepares a prompt, gives it a row, and steps all rows."""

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

_NOISE_PATCHES = 32  # a stream's noise is drawn for so many patches at once


class Newcomer(NamedTuple):
    """What a stream starts from."""

    prompt: Prompt
    seed: int
    cfg: float


@dataclass(eq=False)
class Row:
    """The host's half of a stream's state."""

    noise: Iterator[bytes]  # for each step
    cfg: float
    lora: int
    token: int  # what the next step feeds
    position: int  # and where


class Patch(NamedTuple):
    """What one step gives one stream."""

    audio: Samples
    wants_stop: bool


@dataclass(frozen=True)
class Step:
    """A step that has been launched, and may still be running. The runner's rows can change meanwhile."""

    rows: list[Row]  # as they were at the launch
    timer: Timer
    outputs: Tensor  # [rows, samples + 1] on the host, once it has ended: the audio, and then the stop margin

    def patches(self) -> dict[Row, Patch]:
        """Wait for the step to end, and return each row's patch."""
        self.timer.wait()
        patches = {}
        for row, output in zip(self.rows, self.outputs.numpy(), strict=True):
            # A copy, so that a slow reader keeps only its own audio. numpy's copy would give up the GIL for each row.
            audio = np.frombuffer(bytearray(output[:-1].data), np.float32)
            patches[row] = Patch(audio, output[-1] > 0)
        return patches


@dataclass
class _Preparation:
    """The work before a prompt's last piece, which is done a part at a time."""

    prompt: Prompt
    work: Generator[int, None, Piece]
    next_cost: int = 0  # of the part that `advance` would do, in prompt positions
    last_piece: Piece | None = None  # once all is done

    def advance(self) -> None:
        try:
            self.next_cost = next(self.work)
        except StopIteration as finished:
            self.last_piece = finished.value


class Runner:
    """The model, with a batch of live streams that can join and leave between steps.

    They fill rows 0 to n - 1, so a step slices its state and gathers nothing. Only `Step.patches` waits for the
    device. All else is queued there, and is done in order.

    Attributes:
        rows: The live streams, in the order of their rows.
        eager_reason: Why steps are not replayed from CUDA graphs, or None. `prefill_eager_reason` is the prefill's.
    """

    def __init__(self, model: Model, max_streams: int, capture: Capture | None = None) -> None:
        self.model = model
        self.max_streams = max_streams
        self._slots = Slots.allocate(model, max_streams)
        self._graphs = StepGraphs(model, self._slots, capture)
        self.eager_reason = self._graphs.eager_reason
        if self.eager_reason:
            capture = None  # a failed capture can leave its pool unusable, so the prefill's graphs are not tried
        self._prefiller = Prefiller(model, self._slots, capture)
        self.prefill_eager_reason = self.eager_reason or self._prefiller.graphs.eager_reason

        # The host's copy of a step's inputs. It is written through numpy, since each call of torch's gives up the GIL,
        # and may wait long to get it back.
        inputs = Inputs.allocate(model, max_streams, torch.device("cpu"))
        self._token = inputs.token.numpy()
        self._position = inputs.position.numpy()
        self._lora = inputs.lora.numpy()
        self._cfg = inputs.cfg.numpy()
        self._noise = _bytes_of(inputs.noise)
        self._packed = inputs.packed.numpy()

        self.rows: list[Row] = []
        self._preparation: _Preparation | None = None

    @property
    def preparing(self) -> Prompt | None:
        """The prompt that `prepare` last worked on, until it is admitted."""
        return self._preparation.prompt if self._preparation else None

    def room_for(self, prompt: Prompt) -> int | None:
        """Return the positions that the prompt takes in a shared pass, or None if it has to be prepared first."""
        piece = self._ready_piece(prompt)
        if piece is None:
            return None
        return in_blocks(len(piece))

    def prepare(self, prompt: Prompt, budget: float) -> float:
        """Encode and prefill as far as `budget` goes, counted in prompt positions. A row must be free.

        Returns the budget that is left once admitting the prompt is paid for. If that is negative, the work is paused:
        a call with the same prompt goes on from there, and one with another abandons it.
        """
        preparation = self._take_preparation(prompt)
        while preparation.last_piece is None:
            budget -= preparation.next_cost
            if budget < 0:
                break
            preparation.advance()
        self._preparation = preparation
        return budget

    def admit(self, prompt: Prompt, seed: int, cfg: float) -> Row:
        """Give the next free row to the prompt, doing first whatever `prepare` has left."""
        return self.admit_together([Newcomer(prompt, seed, cfg)])[0]

    def admit_together(self, newcomers: list[Newcomer]) -> list[Row]:
        """Give each newcomer a row, in one pass of the LMs, which must have room for them all."""
        pieces = [self._last_piece(newcomer.prompt) for newcomer in newcomers]
        rows = [self._new_row(newcomer) for newcomer in newcomers]
        first_row = len(self.rows)
        self.rows.extend(rows)
        try:
            self._prefiller.start_streams(pieces, first_row)
        except Exception:
            for row in reversed(rows):
                self.release(row)
            raise
        return rows

    def launch(self) -> Step:
        """Queue a step of all rows on the device, and return without waiting for it."""
        rows = list(self.rows)
        live = len(rows)
        positions = [row.position for row in rows]
        self._token[:live] = [row.token for row in rows]
        self._position[:live] = positions
        self._lora[:live] = [row.lora for row in rows]
        self._cfg[:live] = [row.cfg for row in rows]
        noise = b"".join([next(row.noise) for row in rows])
        self._noise[: len(noise)] = noise
        # A graph also runs its bucket's spare rows.
        self._token[live:] = 0
        self._position[live:] = 0

        upload(self._packed, self._slots.inputs)
        with Timer(self.model.device) as timer:
            self._graphs(live, max(positions) + 1)
            outputs = download(self._slots.outputs[:live])

        for row in rows:
            row.token = PATCH
            row.position += 1
        return Step(rows, timer, outputs)

    def step(self) -> dict[Row, Patch]:
        """Run a step of all rows, and wait for their patches."""
        return self.launch().patches()

    def release(self, row: Row) -> None:
        """Free the row, and move the last one into the hole."""
        hole = self.rows.index(row)
        last_index = len(self.rows) - 1
        last = self.rows.pop()
        self._slots.vacate(hole, row.position + 1)
        if last is not row:
            self.rows[hole] = last
            self._slots.move(last_index, hole, last.position)
            self._slots.vacate(last_index, last.position + 1)

    def _ready_piece(self, prompt: Prompt) -> Piece | None:
        """Return the prompt's last piece if it can be had from the caches, and no preparation of it has begun."""
        if prompt is self.preparing:
            return None
        return self._prefiller.last_piece(prompt)

    def _last_piece(self, prompt: Prompt) -> Piece:
        """Return the prompt's last piece, after whatever work is still needed."""
        piece = self._ready_piece(prompt)
        if piece is not None:
            return piece
        preparation = self._take_preparation(prompt)
        while preparation.last_piece is None:
            preparation.advance()
        return preparation.last_piece

    def _take_preparation(self, prompt: Prompt) -> _Preparation:
        """Return the prompt's paused preparation, or else a new one.

        The runner forgets the one that it had, so that work which then fails is never taken for finished.
        """
        paused = self._preparation
        self._preparation = None
        if paused and paused.prompt is prompt:
            return paused
        preparation = _Preparation(prompt, self._prefiller.prepare(prompt))
        preparation.advance()  # to its first pause, which costs nothing
        return preparation

    def _new_row(self, newcomer: Newcomer) -> Row:
        noise = draw_noise(newcomer.seed, self.model.config.patch_shape, self.model.dtype)
        tokens = newcomer.prompt.tokens
        return Row(noise, newcomer.cfg, newcomer.prompt.lora, token=tokens[-1], position=len(tokens) - 1)


def draw_noise(seed: int, patch_shape: tuple[int, int], dtype: torch.dtype) -> Iterator[bytes]:
    """Yield the bytes of each step's noise, [frames, latent].

    Drawn on the CPU, in the shape and dtype of OpenBMB's package, so that a seed draws the same on every device.
    """
    generator = torch.Generator().manual_seed(seed)
    frames, latent = patch_shape
    size = frames * latent * dtype.itemsize
    while True:
        noise = torch.randn(_NOISE_PATCHES, latent, frames, generator=generator, dtype=dtype).mT.contiguous()
        drawn = _bytes_of(noise)
        for start in range(0, len(drawn), size):
            yield bytes(drawn[start : start + size])


def _bytes_of(tensor: Tensor) -> memoryview:
    """Return a CPU tensor's memory as bytes, since numpy has no bf16."""
    return tensor.view(torch.uint8).numpy().data.cast("B")
