"""Running the step and the prefill: replayed from CUDA graphs where they prove right, else as plain calls."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import torch
from torch import Tensor

from vox_tts.voxcpm.device import ENGINE_PRIORITY
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS, PATCH
from vox_tts.voxcpm.state import BLOCK, PrefillBuffers, Slots
from vox_tts.voxcpm.step import prefill, step
from vox_tts.voxcpm.tokenizer import AUDIO_START

logger = logging.getLogger(__name__)

Replay = Callable[[], object]
Capture = Callable[[Callable[[], object]], Replay]  # records a function, and returns what replays it
Buffers = TypeVar("Buffers", Slots, PrefillBuffers)

SPAN_BUCKETS = (256, 768, MAX_POSITIONS)  # KV positions attended over
PIECE_BUCKETS = (32, 64, 128, 256)  # prompt positions prefilled at once
_EAGER_SPAN_STEP = 128  # MPS compiles, and keeps, a kernel for each shape that it sees

# Relative L2. A replay runs eager's kernels on eager's shapes, so it should be exact. These bounds are not
# meant to cover another order of summation, which in bf16 can grow as large as a fault.
REPLAY_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 5e-2}


def row_buckets(rows: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, then every multiple of 8, and `rows` itself."""
    return [bucket for bucket in (1, 2, 3, 4, 6, 8, 12, *range(16, rows, 8)) if bucket < rows] + [rows]


def count_graphs(model: Model, streams: int) -> int:
    """How many a runner captures, of the step and of the prefill."""
    steps = [_span_buckets(model, rows, 1) for rows in row_buckets(streams)]
    prefills = [_span_buckets(model, positions // BLOCK, BLOCK) for positions in PIECE_BUCKETS]
    return sum(map(len, steps + prefills))


def _span_buckets(model: Model, streams: int, length: int) -> tuple[int, ...]:
    """Fused attention stops at each row's position, so one graph serves it for all."""
    return SPAN_BUCKETS if model.backbone.base_lm.reads_whole_span(streams, length) else (MAX_POSITIONS,)


class CudaCapture:
    """Captures graphs into one memory pool, which is safe because no replay leaves a result in the pool."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # A graph's kernels keep the priority of the stream that they were captured on.
        self._stream = torch.cuda.Stream(priority=ENGINE_PRIORITY)
        # They go together or not at all: destroying one frees the stream's cuBLAS workspace, which the others use.
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def __call__(self, function: Callable[[], object]) -> Replay:
        self._graphs.append(graph := torch.cuda.CUDAGraph())
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):  # also restores the stream when a capture fails
                function()  # libraries make their handles and plans on first use, which capture forbids
                with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                    function()
        finally:
            torch.cuda.synchronize()
        return graph.replay


class Graphs(ABC, Generic[Buffers]):
    """Runs one function over the first rows of its buffers. Building it with a `capture` overwrites them."""

    name: str

    def __init__(self, model: Model, buffers: Buffers, capture: Capture | None) -> None:
        self.model = model
        self.buffers: Buffers = buffers
        self._graphs: dict[tuple[int, int], Replay] = {}
        self.eager_reason: str | None = None
        if capture is None:
            self.eager_reason = f"CUDA graphs are not used on {model.device.type}"
            return
        try:
            self._graphs = self._capture_all(capture)
            self._capture = capture  # which must live as long as they do
        except Exception as error:  # whatever stops a capture, the plain call is still right
            self.eager_reason = f"{type(error).__name__}: {error}"
            logger.warning("Running the %s without CUDA graphs, which is slower. %s", self.name, self.eager_reason)
        buffers.clear()

    def __call__(self, rows: int, span: int) -> None:
        """A graph also runs the spare rows up to its bucket, and nobody reads them."""
        if self._graphs:
            self._graphs[min(key for key in self._graphs if key[0] >= rows and key[1] >= span)]()
        else:
            self.run(self.buffers.view(slice(rows), _eager_span(span)))

    def probe(self, view: Buffers, run: Replay) -> list[Tensor]:
        """All that `run` writes, starting from a seeded state unlike the one at capture."""
        self._scramble(view, torch.Generator(view.kv.device).manual_seed(0))
        run()
        return [tensor.clone() for tensor in self._written(view)]

    def spans(self, rows: int) -> tuple[int, ...]:
        return _span_buckets(self.model, *self._lm_shape(rows))

    @abstractmethod
    def buckets(self) -> list[int]: ...

    @abstractmethod
    def run(self, view: Buffers) -> None: ...

    @abstractmethod
    def _lm_shape(self, rows: int) -> tuple[int, int]:
        """Streams, and positions of each."""

    @abstractmethod
    def _scramble(self, view: Buffers, generator: torch.Generator) -> None: ...

    @abstractmethod
    def _written(self, view: Buffers) -> list[Tensor]:
        """Each [rows, ...]."""

    def _capture_all(self, capture: Capture) -> dict[tuple[int, int], Replay]:
        # Largest first, so that the smaller graphs fit in the memory that it leaves in the pool.
        keys = sorted(((rows, span) for rows in self.buckets() for span in self.spans(rows)), reverse=True)
        views = {(rows, span): self.buffers.view(slice(rows), span) for rows, span in keys}
        graphs, generator = {}, torch.Generator(self.buffers.kv.device).manual_seed(1)
        for key, view in views.items():
            self._scramble(view, generator)  # so that whatever a capture freezes differs from what the check feeds
            graphs[key] = capture(partial(self.run, view))
        # Checked only now, in case a later capture has disturbed an earlier one.
        for (rows, span), view in views.items():
            expected = self.probe(view, partial(self.run, view))
            error = worst_row_error(self.probe(view, graphs[rows, span]), expected)
            if not error <= REPLAY_TOLERANCE[self.model.dtype]:
                raise RuntimeError(
                    f"the graph for {rows} rows over {span} positions differs from the eager {self.name} "
                    f"by {error:.2g} (relative L2)"
                )
        return graphs


class StepGraphs(Graphs[Slots]):
    """A row is a stream. The spare ones sit at position 0."""

    name = "step"

    def buckets(self) -> list[int]:
        return row_buckets(len(self.buffers))

    def run(self, view: Slots) -> None:
        step(self.model, view)

    def _lm_shape(self, rows: int) -> tuple[int, int]:
        return rows, 1

    def _scramble(self, view: Slots, generator: torch.Generator) -> None:
        for tensor in (view.noise, view.kv, view.patch, view.history, view.audio, view.stop_margin):
            tensor.normal_(generator=generator)
        span = view.kv.shape[-2]
        view.position.random_(span // 2, span, generator=generator)
        view.cfg.uniform_(1, 3, generator=generator)
        view.token.fill_(PATCH)
        view.token[1::3] = AUDIO_START

    def _written(self, view: Slots) -> list[Tensor]:
        new_kv = view.kv[:, :, torch.arange(len(view), device=view.kv.device), :, view.position]
        # A margin can lie near zero, where a relative error means nothing.
        stop_odds = torch.stack([view.stop_margin, -view.stop_margin], 1).sigmoid()
        history = view.history.chunk(64, 1)  # in parts, or a small layer's would be lost in the rest
        return [view.audio, stop_odds, view.patch, new_kv, *history]


class PrefillGraphs(Graphs[PrefillBuffers]):
    """A row is a position of a prompt."""

    name = "prefill"

    def buckets(self) -> list[int]:
        return list(PIECE_BUCKETS)

    def run(self, view: PrefillBuffers) -> None:
        prefill(self.model, view)

    def run_one(self, length: int, span: int) -> None:
        """A single piece. Without a graph it is one block, which needs no padding and reads its KV once."""
        if self._graphs:
            self(length, span)
        elif length:
            self.run(self.buffers.view(slice(length), _eager_span(span), blocks=1))

    def _lm_shape(self, rows: int) -> tuple[int, int]:
        return rows // BLOCK, BLOCK

    def _scramble(self, view: PrefillBuffers, generator: torch.Generator) -> None:
        streams, _, span, _ = view.kv.shape[2:]
        view.audio.normal_(generator=generator)
        view.kv.normal_(generator=generator)
        view.rows.random_(streams, generator=generator)
        start = torch.randint(1, span // 8, (), generator=generator, device=view.kv.device)
        view.positions.copy_((start + torch.arange(len(view), device=start.device)).clamp(max=span - 1))
        view.tokens.random_(AUDIO_START, generator=generator)
        view.tokens[1::3] = PATCH

    def _written(self, view: PrefillBuffers) -> list[Tensor]:
        # Without the span's last position, where CUDA settles clashing writes in any order.
        count = view.kv.shape[-2] - 1 - int(view.positions[0])
        return [view.kv[:, :, view.rows.repeat_interleave(BLOCK)[:count], :, view.positions[:count]]]


def _eager_span(span: int) -> int:
    return span + -span % _EAGER_SPAN_STEP


def worst_row_error(actual: list[Tensor], expected: list[Tensor]) -> float:
    """The largest relative L2 error of any row of any tensor; NaN if there is a NaN."""
    errors = [
        (got.float() - want.float()).flatten(1).norm(dim=1) / want.float().flatten(1).norm(dim=1)
        for got, want in zip(actual, expected, strict=True)
    ]
    return torch.cat(errors).max().item()
