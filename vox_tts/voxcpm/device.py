"""Choosing where the model runs, and in what precision."""

import re
from typing import Self

import numpy as np
import torch
from torch import Tensor

from vox_tts.errors import LoadError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_DTYPE_ALIASES = {"fp32": "float32", "bf16": "bfloat16"}
_OUT_OF_MEMORY = re.compile(r"out of memory|_STATUS_\w*ALLOC(ATION)?_FAILED|DefaultCPUAllocator")


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "cpu" or (name == "mps" and torch.backends.mps.is_available()):
        return torch.device(name)
    if kind == "cuda" and (name == "cuda" or index.isdecimal()):
        if int(index or 0) < torch.cuda.device_count():
            return torch.device("cuda", int(index or 0))
        build = "" if torch.version.cuda else ", and was built without CUDA"
        raise LoadError(
            f"There is no device {name}: torch {torch.__version__} sees {torch.cuda.device_count()} NVIDIA GPUs{build}."
        )
    if name == "mps":
        raise LoadError("There is no device mps: torch sees no Apple GPU.")
    raise LoadError(f"The device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.")


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    """By default, bf16 where the GPU has it in hardware, else fp32.

    Half precision glitches on Apple GPUs, and on most CPUs bf16 products are several times slower.
    """
    if name == "auto":
        native_bf16 = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if native_bf16 else torch.float32
    try:
        return DTYPES[_DTYPE_ALIASES.get(name, name)]
    except KeyError:
        raise LoadError(f"The dtype must be auto, float32 or bfloat16, not {name!r}.") from None


def claim_gpu(device: torch.device) -> None:
    """Make it this thread's device."""
    torch.cuda.set_device(device)
    # cuDNN's attention builds a plan for each new shape, so every new prompt length would stall all streams.
    torch.backends.cuda.enable_cudnn_sdp(False)


def large_zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type == "cpu" and dtype == torch.float32:
        # numpy's cost nothing until they are touched, and then come in huge pages. torch's take seconds a gigabyte.
        return torch.from_numpy(np.zeros(shape, np.float32))
    return torch.zeros(shape, dtype=dtype, device=device)


def upload(source: Tensor, target: Tensor) -> Tensor:
    """Copy from the host without waiting for the device. `source` may change as soon as this returns.

    torch keeps its pinned blocks for reuse, each once the copy from it is done.
    """
    return target.copy_(source.pin_memory() if target.is_cuda else source, non_blocking=not target.is_mps)


def download(source: Tensor) -> Tensor:
    """A copy on the host. On CUDA it is pinned, and is filled only once a `Timer` around it has been waited for."""
    return source.to("cpu", non_blocking=source.is_cuda, copy=True)


class Timer:
    """Around work that is queued on the device. Off CUDA, a download has ended that work already."""

    def __init__(self, device: torch.device) -> None:
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)] if device.type == "cuda" else []
        self._seconds = 0.0

    def __enter__(self) -> Self:
        if self._events:
            self._events[0].record()
        return self

    def __exit__(self, *_: object) -> None:
        if self._events:
            self._events[1].record()

    def wait_for_start(self) -> bool:
        """Whether earlier work was still in the way."""
        if not self._events or self._events[0].query():
            return False
        self._events[0].synchronize()
        return True

    def wait(self) -> float:
        """The seconds that it took on the device."""
        if self._events:
            start, end = self._events
            end.synchronize()
            self._events, self._seconds = [], start.elapsed_time(end) / 1000
        return self._seconds


def is_out_of_memory(error: Exception) -> bool:
    """CUDA's allocator has an error class of its own. The driver, the libraries and the other devices have words."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))
