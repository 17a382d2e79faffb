"""Running the step: replayed from CUDA graphs where they prove right, else as a plain call."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from torch import Tensor

from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS, PATCH
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.step import step
from vox_tts.voxcpm.tokenizer import AUDIO_START

logger = logging.getLogger(__name__)

Replay = Callable[[], object]
Capture = Callable[[Callable[[], None]], Replay]  # records a function, and returns what replays it

SPAN_BUCKETS = (256, 768, MAX_POSITIONS)  # KV positions attended over
_EAGER_SPAN_STEP = 128  # MPS compiles, and keeps, a kernel for each shape that it sees

# Relative L2. A replay runs eager's kernels on eager's shapes, so it should be exact. These bounds are not
# meant to cover another order of summation, which in bf16 can grow as large as a fault.
REPLAY_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 5e-2}


def row_buckets(rows: int) -> list[int]:
    """1, 2, 4, then every multiple of 8, and `rows` itself."""
    return [bucket for bucket in (1, 2, 4, *range(8, rows, 8)) if bucket < rows] + [rows]


class CudaCapture:
    """Captures graphs into one memory pool, which is safe because no replay leaves a result in the pool."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __call__(self, function: Callable[[], None]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):  # also restores the stream when a capture fails
                function()  # libraries make their handles and plans on first use, which capture forbids
                with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                    function()
        finally:
            torch.cuda.synchronize()
        return graph.replay


class Stepper:
    """Steps the first rows of the slots. Building it with a `capture` overwrites the slots."""

    def __init__(self, model: Model, slots: Slots, capture: Capture | None) -> None:
        self._model = model
        self._slots = slots
        self._graphs: dict[tuple[int, int], Replay] = {}
        self.eager_reason: str | None = None
        if capture is None:
            self.eager_reason = f"CUDA graphs are not used on {model.device.type}"
            return
        try:
            self._graphs = self._capture_all(capture)
        except Exception as error:  # whatever stops a capture, the eager step is still right
            self.eager_reason = f"{type(error).__name__}: {error}"
            logger.warning("Running without CUDA graphs, which is slower. %s", self.eager_reason)
        slots.clear()

    def __call__(self, rows: int, span: int) -> None:
        """A graph also steps the free rows up to its bucket; they sit at position 0, and nobody reads them."""
        if self._graphs:
            self._graphs[min(key for key in self._graphs if key[0] >= rows and key[1] >= span)]()
        else:
            step(self._model, self._slots.view(slice(rows), span + -span % _EAGER_SPAN_STEP))

    def _capture_all(self, capture: Capture) -> dict[tuple[int, int], Replay]:
        # Largest first, so that the smaller graphs fit in the memory that it leaves in the pool.
        keys = sorted(product(row_buckets(len(self._slots)), SPAN_BUCKETS), reverse=True)
        views = {(rows, span): self._slots.view(slice(rows), span) for rows, span in keys}
        graphs = {key: capture(partial(step, self._model, view)) for key, view in views.items()}
        # Checked only now, in case a later capture has disturbed an earlier one.
        for (rows, span), view in views.items():
            expected = probe(view, partial(step, self._model, view))
            error = worst_row_error(probe(view, graphs[rows, span]), expected)
            if not error <= REPLAY_TOLERANCE[self._model.dtype]:
                raise RuntimeError(
                    f"the graph for {rows} streams over {span} positions differs from the eager step "
                    f"by {error:.2g} (relative L2)"
                )
        return graphs


def probe(slots: Slots, run: Replay) -> list[Tensor]:
    """All that `run` writes, each [B, ...], starting from a seeded state unlike the one at capture."""
    generator = torch.Generator(slots.kv.device).manual_seed(0)
    for tensor in (slots.noise, slots.kv, slots.patch, *slots.history, slots.audio, slots.stop_margin):
        tensor.normal_(generator=generator)
    span = slots.kv.shape[-2]
    slots.position.random_(span // 2, span, generator=generator)
    slots.cfg.uniform_(1, 3, generator=generator)
    slots.token.fill_(PATCH)
    slots.token[1::3] = AUDIO_START
    run()
    rows = torch.arange(len(slots), device=slots.kv.device)
    new_kv = slots.kv[:, :, rows, :, slots.position]
    # A margin can lie near zero, where a relative error means nothing.
    stop_odds = torch.stack([slots.stop_margin, -slots.stop_margin], 1).sigmoid()
    return [tensor.clone() for tensor in (slots.audio, stop_odds, slots.patch, new_kv, *slots.history)]


def worst_row_error(actual: list[Tensor], expected: list[Tensor]) -> float:
    """The largest relative L2 error of any row of any tensor; NaN if there is a NaN."""
    errors = [
        (got.float() - want.float()).flatten(1).norm(dim=1) / want.float().flatten(1).norm(dim=1)
        for got, want in zip(actual, expected, strict=True)
    ]
    return torch.cat(errors).max().item()
