"""What the device is, and the most that torch gets out of it."""

import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

from vox_tts.voxcpm.weights import Checkpoint, read_tensors

_BUFFER_BYTES = 2**30  # far beyond any cache
_TRIES = 4


def describe(device: torch.device) -> dict[str, str | int]:
    """Return the device's part of the results' setting."""
    setting: dict[str, str | int] = {"device": device.type}
    if device.type == "cuda":
        setting["gpu"] = torch.cuda.get_device_name(device)
    setting["threads"] = torch.get_num_threads()
    return setting


def bytes_per_weight(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> int:
    """Return the size in which the engine keeps a weight.

    FBGEMM computes in fp32 from 2-byte storage, which the engine uses for weights that were saved in 2 bytes.
    """
    if device.type == "cpu" and "fbgemm" in torch.backends.quantized.supported_engines:
        largest = max(read_tensors(checkpoint.model).values(), key=torch.numel)
        return min(dtype.itemsize, largest.element_size())
    return dtype.itemsize


def bandwidth(device: torch.device) -> float:
    """Measure the bytes read a second, by the better of two kernels that do little but read."""
    matrix = torch.ones(_BUFFER_BYTES // 4, device=device).view(-1, 4096)
    sum_seconds = _best_time(device, matrix.sum)
    product_seconds = _best_time(device, lambda: matrix @ matrix[0])
    return _BUFFER_BYTES / min(sum_seconds, product_seconds)


def arithmetic(device: torch.device, dtype: torch.dtype) -> float:
    """Measure the FLOP a second in one large product. The values are random: a GPU clocks higher on plain ones."""
    size = 8192 if device.type == "cuda" else 2048
    x, weight = torch.randn(2, size, size, device=device, dtype=dtype)
    return 2 * size**3 / _best_time(device, lambda: F.linear(x, weight))


def _best_time(device: torch.device, work: Callable[[], object]) -> float:
    """Return the seconds that one call of `work` takes, in the quickest of several tries."""
    repeats = 1 if device.type == "cpu" else 20  # a GPU's launch and wait would rival a single call
    times = []
    for _ in range(_TRIES):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        times.append((time.perf_counter() - start) / repeats)
    return min(times)
