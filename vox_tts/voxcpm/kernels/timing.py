"""Timing calls as the server would run them: on CUDA, replayed from graphs."""

import math
import time
from collections.abc import Callable, Sequence

import torch

from vox_tts.voxcpm.graphs import Capture, CudaCapture

_ROUNDS = 5
_REPLAYS = 8  # in a round, so that the host's launch and wait are a small part of it


def capture_for(device: torch.device) -> Capture:
    """Return CUDA's capture, which must outlive its graphs, or elsewhere one that leaves a call as it is."""
    if device.type == "cuda":
        return CudaCapture()
    return lambda function: function


def best_times(calls: Sequence[Callable[[], object]], device: torch.device) -> list[float]:
    """Return each call's seconds. They take turns, so that a change of clock speed, or another program, hits all."""
    capture = capture_for(device)
    on_cuda = device.type == "cuda"
    calls = [capture(call) for call in calls]
    best = [math.inf] * len(calls)
    replays = _REPLAYS if on_cuda else 1
    for _ in range(_ROUNDS):
        for number, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(replays):
                call()
            if on_cuda:
                torch.cuda.synchronize()
            best[number] = min(best[number], (time.perf_counter() - start) / replays)
    return best
