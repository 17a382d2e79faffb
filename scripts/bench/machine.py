"""What the device is, and the most that torch gets out of it."""

import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

from vox_tts.voxcpm.weights import Checkpoint, read_tensors

_BUFFER_BYTES = 2**30  # far beyond any cache
_TRIES = 4


def describe(device: torch.device) -> dict[str, str | int]:
    gpu = {"gpu": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}
    return {"device": device.type, **gpu, "threads": torch.get_num_threads()}


def bytes_a_weight(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> int:
    """FBGEMM computes in fp32 from 2-byte storage, which the engine uses for weights that were saved in 2 bytes."""
    if device.type == "cpu" and "fbgemm" in torch.backends.quantized.supported_engines:
        largest = max(read_tensors(checkpoint.model).values(), key=torch.numel)
        return min(dtype.itemsize, largest.element_size())
    return dtype.itemsize


def bandwidth(device: torch.device) -> float:
    """Bytes read a second, by the better of two kernels that do little but read."""
    matrix = torch.ones(_BUFFER_BYTES // 4, device=device).view(-1, 4096)
    return _BUFFER_BYTES / min(_best_time(device, read) for read in (matrix.sum, lambda: matrix @ matrix[0]))


def arithmetic(device: torch.device, dtype: torch.dtype) -> float:
    """FLOP a second in one large product. The values are random, since a GPU clocks higher on plain ones."""
    size = 8192 if device.type == "cuda" else 2048
    x, weight = torch.randn(2, size, size, device=device, dtype=dtype)
    return 2 * size**3 / _best_time(device, lambda: F.linear(x, weight))


def _best_time(device: torch.device, work: Callable[[], object]) -> float:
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
