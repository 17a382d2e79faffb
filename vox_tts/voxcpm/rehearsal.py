"""Steps that are run only to be measured, before the number of streams is chosen: their time, and a graph's memory."""

import logging
import statistics
from functools import partial

import torch

from vox_tts.engine import PATCH_SECONDS
from vox_tts.errors import summarize
from vox_tts.voxcpm.device import Timer
from vox_tts.voxcpm.graphs import Capture, Replay, row_buckets
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.step import step

logger = logging.getLogger(__name__)

_STEP_BUDGET = 0.8 * PATCH_SECONDS  # the rest of a patch's time is for newcomers' prompts
_TYPICAL_SPAN = 256  # positions
_TIMED_STEPS = 3
_MEASURED_GRAPHS = 4


def streams_in_real_time(model: Model, most: int, capture: Capture | None) -> int:
    """Return the largest bucket, up to `most`, whose step keeps every stream ahead of its listener. At least one."""
    for rows in reversed(row_buckets(most)):  # largest first, so that the others fit in the memory that it leaves
        seconds = step_seconds(model, rows, capture)
        logger.info(
            "A step of %d streams takes %.0f ms, for %.0f ms of audio.", rows, seconds * 1e3, PATCH_SECONDS * 1e3
        )
        if seconds <= _STEP_BUDGET:
            return rows
    logger.warning("%s is too slow to keep even one stream well ahead of real time.", model.device)
    return 1


def step_seconds(model: Model, rows: int, capture: Capture | None) -> float:
    """Return how long a step of `rows` streams takes at best, by the GPU's own clock."""
    slots = Slots.allocate(model, rows, _TYPICAL_SPAN)
    slots.position.fill_(_TYPICAL_SPAN - 1)
    replay = _record(model, slots, capture)
    times = []
    for _ in range(_TIMED_STEPS):
        with Timer(model.device) as timer:
            replay()
        times.append(timer.wait())
    return min(times)


def graph_bytes(model: Model, capture: Capture | None) -> int:
    """Return the memory that the CUDA driver keeps for one graph of a step. Drivers before 550 keep far more."""
    if capture is None:
        return 0
    slots = Slots.allocate(model, 1, _TYPICAL_SPAN)
    costs = []
    for _ in range(_MEASURED_GRAPHS):
        before = _bytes_outside_torch()
        replay = _record(model, slots, capture)
        replay()  # the driver allocates some of the memory only now
        costs.append(_bytes_outside_torch() - before)
    # The first also pays for what they all share, and any may include what another program took meanwhile.
    cost = max(0, statistics.median_low(costs[1:]))
    logger.info("The driver keeps %.1f MB for each CUDA graph.", cost / 1e6)
    return cost


def _record(model: Model, slots: Slots, capture: Capture | None) -> Replay:
    """Return the step as the runner will have it: from a graph, or where none can be captured, as a plain call."""
    run = partial(step, model, slots)
    if capture is None:
        return run
    try:
        return capture(run)
    except Exception as error:  # the runner has a capture of its own, and reports what becomes of that
        logger.info("Measuring a step without a CUDA graph (%s).", summarize(error))
        return run


def _bytes_outside_torch() -> int:
    """Return the GPU's memory that is in use, but not by torch's allocator."""
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()
