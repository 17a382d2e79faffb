"""CUDA graphs of the step and the prefill, with plain calls as the fallback.

A graph has fixed shapes, so one is captured for each bucket of rows and each span of the KV cache. A call replays the
smallest that covers it. Graphs are used only if every one gives what the plain call gives.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import torch
from torch import Tensor

from vox_tts.voxcpm.device import ENGINE_PRIORITY, seeded_generator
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

# How far a replay may be from the eager call, in relative L2. It runs the same kernels on the same shapes, so it should
# be exact. These bounds are not meant to cover another order of summation, which in bf16 can grow as large as a fault.
REPLAY_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 5e-2}


def row_buckets(rows: int) -> list[int]:
    """Return the batch sizes that get a graph: 1, 2, 3, 4, 6, 8, 12, then every multiple of 8, and `rows` itself."""
    sizes = [1, 2, 3, 4, 6, 8, 12, *range(16, rows, 8)]
    return [size for size in sizes if size < rows] + [rows]


def count_graphs(model: Model, streams: int) -> int:
    """Return how many graphs a runner captures, of the step and of the prefill together."""
    steps = sum(len(_span_buckets(model, rows, 1)) for rows in row_buckets(streams))
    prefills = sum(len(_span_buckets(model, positions // BLOCK, BLOCK)) for positions in PIECE_BUCKETS)
    return steps + prefills


def _span_buckets(model: Model, streams: int, length: int) -> tuple[int, ...]:
    """Return the spans that get a graph when the LMs read `length` positions of each of `streams`."""
    if model.backbone.base_lm.reads_whole_span(streams, length):
        return SPAN_BUCKETS
    return (MAX_POSITIONS,)  # fused attention stops at each row's position, so one graph serves for all


class CudaCapture:
    """The `Capture` that records CUDA graphs. They share a memory pool, which is safe as none leaves a result there."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # A graph's kernels keep the priority of the stream that they were captured on.
        self._stream = torch.cuda.Stream(priority=ENGINE_PRIORITY)
        # They go together or not at all: destroying one frees the stream's cuBLAS workspace, which the others use.
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def __call__(self, function: Callable[[], object]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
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
    """The graphs of one function, which runs over the first rows of its buffers. Capturing them overwrites the buffers.

    Attributes:
        eager_reason: Why the function is called plainly. None if it is replayed.
    """

    name: str

    def __init__(self, model: Model, buffers: Buffers, capture: Capture | None) -> None:
        self.model = model
        self.buffers: Buffers = buffers
        self._graphs: dict[tuple[int, int], Replay] = {}  # by rows and span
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
        """Run the first `rows` over `span` positions. A graph also runs its bucket's spare rows, which nobody reads."""
        if self._graphs:
            smallest = min((most, longest) for most, longest in self._graphs if most >= rows and longest >= span)
            self._graphs[smallest]()
        else:
            self.run(self.buffers.view(slice(rows), _eager_span(span)))

    def probe(self, view: Buffers, run: Replay) -> list[Tensor]:
        """Return all that `run` writes, when it starts from a seeded state unlike the one at capture."""
        self._scramble(view, seeded_generator(self.model.device, 0))
        run()
        return [tensor.clone() for tensor in self._written(view)]

    def spans(self, rows: int) -> tuple[int, ...]:
        """Return the spans that get a graph at this number of rows."""
        streams, length = self._lm_shape(rows)
        return _span_buckets(self.model, streams, length)

    @abstractmethod
    def buckets(self) -> list[int]:
        """Return the numbers of rows that get graphs."""

    @abstractmethod
    def run(self, view: Buffers) -> None:
        """Call the function plainly."""

    @abstractmethod
    def _lm_shape(self, rows: int) -> tuple[int, int]:
        """Return what `rows` are to the LMs: how many streams, and how many positions of each."""

    @abstractmethod
    def _scramble(self, view: Buffers, generator: torch.Generator) -> None:
        """Fill the buffers with random values that the function can run on."""

    @abstractmethod
    def _written(self, view: Buffers) -> list[Tensor]:
        """Return what the function has written, each [rows, ...]."""

    def _capture_all(self, capture: Capture) -> dict[tuple[int, int], Replay]:
        """Capture and check a graph for each bucket and span."""
        keys = [(rows, span) for rows in self.buckets() for span in self.spans(rows)]
        keys.sort(reverse=True)  # so that the smaller graphs fit in the memory that the largest leaves in the pool
        views = {(rows, span): self.buffers.view(slice(rows), span) for rows, span in keys}

        graphs = {}
        generator = seeded_generator(self.model.device, 1)
        for key, view in views.items():
            self._scramble(view, generator)  # so that whatever a capture freezes differs from what the check feeds
            graphs[key] = capture(partial(self.run, view))

        # Checked only now, in case a later capture has disturbed an earlier one.
        for (rows, span), view in views.items():
            error = self._replay_error(view, graphs[rows, span])
            if not error <= REPLAY_TOLERANCE[self.model.dtype]:  # NaN fails too
                raise RuntimeError(
                    f"the graph for {rows} rows over {span} positions differs from the eager {self.name} "
                    f"by {error:.2g} (relative L2)"
                )
        return graphs

    def _replay_error(self, view: Buffers, replay: Replay) -> float:
        expected = self.probe(view, partial(self.run, view))
        actual = self.probe(view, replay)
        return worst_row_error(actual, expected)


class StepGraphs(Graphs[Slots]):
    """The graphs of `step`. A row is a stream, and the spare ones sit at position 0."""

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
        view.lora.random_(1 + self.model.named_loras, generator=generator)
        view.cfg.uniform_(1, 3, generator=generator)
        view.token.fill_(PATCH)
        view.token[1::3] = AUDIO_START

    def _written(self, view: Slots) -> list[Tensor]:
        rows = torch.arange(len(view), device=view.kv.device)
        new_kv = view.kv[:, :, rows, :, view.position]
        # A margin can lie near zero, where a relative error means nothing.
        stop_odds = torch.stack([view.stop_margin, -view.stop_margin], 1).sigmoid()
        history = view.history.chunk(64, 1)  # in parts, or a small layer's would be lost in the rest
        return [view.audio, stop_odds, view.patch, new_kv, *history]


class PrefillGraphs(Graphs[PrefillBuffers]):
    """The graphs of `prefill`. A row is a position of a prompt."""

    name = "prefill"

    def buckets(self) -> list[int]:
        return list(PIECE_BUCKETS)

    def run(self, view: PrefillBuffers) -> None:
        prefill(self.model, view)

    def run_one(self, length: int, span: int) -> None:
        """Run a single piece. Without a graph it is one block, which needs no padding and reads its KV once."""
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
        view.loras.random_(1 + self.model.named_loras, generator=generator)
        start = torch.randint(1, span // 8, (), generator=generator, device=view.kv.device)
        positions = start + torch.arange(len(view), device=start.device)
        view.positions.copy_(positions.clamp(max=span - 1))
        view.tokens.random_(AUDIO_START, generator=generator)
        view.tokens[1::3] = PATCH

    def _written(self, view: PrefillBuffers) -> list[Tensor]:
        # Without the span's last position, where CUDA settles clashing writes in any order.
        count = view.kv.shape[-2] - 1 - int(view.positions[0])
        rows = view.rows.repeat_interleave(BLOCK)[:count]
        positions = view.positions[:count]
        return [view.kv[:, :, rows, :, positions]]


def _eager_span(span: int) -> int:
    """Round the span up, so that plain calls have few shapes."""
    return span + -span % _EAGER_SPAN_STEP


def worst_row_error(actual: list[Tensor], expected: list[Tensor]) -> float:
    """Return the largest relative L2 error of any row of any tensor, or NaN if there is a NaN."""
    errors = []
    for got, want in zip(actual, expected, strict=True):
        distance = (got.float() - want.float()).flatten(1).norm(dim=1)
        size = want.float().flatten(1).norm(dim=1)
        errors.append(distance / size)
    return torch.cat(errors).max().item()
