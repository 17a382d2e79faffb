"""What differs between devices: choosing one and its precision, its memory, copying to it, and timing its work."""

import gc
import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vox_tts.errors import LoadError, summarize
from vox_tts.utils.heap import trim_heap

logger = logging.getLogger(__name__)

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
ENGINE_PRIORITY = -1  # of a CUDA stream; the lower goes first, and the default is 0

_DTYPE_ALIASES = {"fp32": "float32", "bf16": "bfloat16"}
_OLDEST_TORCH_FOR_MPS = "2.13"  # earlier ones have operators that are silently wrong there
_OUT_OF_MEMORY = re.compile(r"out of memory|_STATUS_\w*ALLOC(ATION)?_FAILED|DefaultCPUAllocator")
_CUDA_TURN = threading.Lock()


def pick_device(name: str = "auto") -> torch.device:
    """Return the device that `--device` names, or raise a LoadError that says why it can't be used."""
    if name == "auto":
        return _best_device()
    if name == "cpu":
        return torch.device("cpu")
    if name == "mps":
        return _apple_gpu()
    if name == "cuda":
        return _nvidia_gpu(0)
    kind, _, index = name.partition(":")
    if kind == "cuda" and index.isdecimal():
        return _nvidia_gpu(int(index))
    raise LoadError(f"The device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.")


def _best_device() -> torch.device:
    """Return a GPU that works, or else the CPU."""
    try:
        if torch.cuda.device_count():  # which, unlike is_available(), also counts GPUs whose driver is too old
            return _nvidia_gpu(0)
        if torch.backends.mps.is_available():
            return _apple_gpu()
    except LoadError as error:
        logger.warning("Using the CPU. %s", error)
    return torch.device("cpu")


def _nvidia_gpu(index: int) -> torch.device:
    count = torch.cuda.device_count()
    if index >= count:
        build = "" if torch.version.cuda else ", and was built without CUDA"
        raise LoadError(f"There is no device cuda:{index}: torch {torch.__version__} sees {count} NVIDIA GPUs{build}.")
    with _explaining_cuda():
        torch.cuda.init()
    return torch.device("cuda", index)


def _apple_gpu() -> torch.device:
    if not torch.backends.mps.is_available():
        raise LoadError("There is no device mps: torch sees no Apple GPU.")
    if torch.__version__ < _OLDEST_TORCH_FOR_MPS:  # torch's own class, which compares as a version
        raise LoadError(
            f"An Apple GPU needs torch {_OLDEST_TORCH_FOR_MPS} or later, and this is {torch.__version__}. "
            "Run `pip install --upgrade torch`."
        )
    return torch.device("mps")


@contextmanager
def _explaining_cuda() -> Iterator[None]:
    """Explain an error in CUDA's first use, where a build of torch that doesn't suit the driver or the card fails."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise LoadError(
            f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, can't use the NVIDIA GPU "
            f"({summarize(error)}). Update the driver (CUDA 13 needs 580 or later), or install a build of torch that "
            "suits the driver and the card, as scripts/setup.sh does."
        ) from error


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    """Return the dtype that `--dtype` names. `auto` is the checkpoint's own bf16 where hardware has it, else fp32."""
    if name == "auto":
        return torch.bfloat16 if _has_fast_bf16(device) else torch.float32
    try:
        return DTYPES[_DTYPE_ALIASES.get(name, name)]
    except KeyError:
        raise LoadError(f"The dtype must be auto, float32 or bfloat16, not {name!r}.") from None


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "cpu":  # one with AMX has AVX-512 BF16 too
        uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()
        return uses_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return False  # half precision glitches on Apple GPUs


def claim_gpu(device: torch.device, priority: int = ENGINE_PRIORITY) -> None:
    """Make the GPU this thread's device, with a CUDA stream of the thread's own."""
    with _explaining_cuda():
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream(priority=priority))
        torch.ones(1, device=device)  # fails if this build has no kernels for the card
    # cuDNN's attention builds a plan for each new shape, so every new prompt length would stall all streams.
    torch.backends.cuda.enable_cudnn_sdp(False)


def turn_on(device: torch.device) -> AbstractContextManager[object]:
    """Return the lock that keeps Whisper's work on CUDA apart from an engine's loading and unloading.

    Another thread's calls would spoil the capture of a graph, or lose their workspace. Steps need no turn.
    """
    return _CUDA_TURN if device.type == "cuda" else nullcontext()


def free_gpu_bytes(device: torch.device) -> int:
    """Return an NVIDIA GPU's free memory, beside this process's CUDA context, which the first call makes."""
    try:
        with _explaining_cuda():
            torch.cuda.empty_cache()  # what loading has left with the allocator
            free, _ = torch.cuda.mem_get_info(device)
    except RuntimeError:  # there is no room even for the context
        return 0
    return free


def release_memory(device: torch.device, workspaces: bool = False) -> None:
    """Hand back all that a model which was dropped has left with Python and the allocators.

    cuBLAS's `workspaces` go for the whole process, so no CUDA graph in it may be left: it would write to freed memory.
    """
    gc.collect()  # the frames of a failed load, for one
    if device.type == "cuda":
        torch.cuda.synchronize(device)
        if workspaces:
            torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
        torch._C._host_emptyCache()  # pinned buffers
    if device.type == "mps":
        torch.mps.empty_cache()
    trim_heap()


def seeded_generator(device: torch.device, seed: int) -> torch.Generator:
    """Return a generator on an NVIDIA GPU, which draws too many values for a CPU, or else on the CPU.

    An Apple GPU must get the CPU's values, to be compared with it.
    """
    source = device if device.type == "cuda" else "cpu"
    return torch.Generator(source).manual_seed(seed)


def large_zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return zeros as `torch.zeros` does, but quickly on the CPU too."""
    if device.type == "cpu":
        # numpy's cost nothing until they are touched, and then come in huge pages. torch's take seconds a gigabyte.
        memory = np.zeros(math.prod(shape) * dtype.itemsize, np.uint8)
        return torch.from_numpy(memory).view(dtype).view(shape)
    return torch.zeros(shape, dtype=dtype, device=device)


def upload(source: NDArray[Any], target: Tensor) -> Tensor:
    """Copy from the host without waiting for the device. `source` may change as soon as this returns.

    numpy does the host's copy. torch's would wake every OpenMP thread, which then spin for milliseconds.
    """
    if target.is_cpu:
        np.copyto(target.numpy(), source)
        return target
    # torch keeps its pinned buffers, and hands one out again only when the copy from it is done.
    staged = torch.empty(target.shape, dtype=target.dtype, pin_memory=target.is_cuda)
    np.copyto(staged.numpy(), source)
    return target.copy_(staged, non_blocking=not target.is_mps)


def download(source: Tensor) -> Tensor:
    """Copy to the host. On CUDA the copy is pinned, and is filled only once a `Timer` around it has been waited for."""
    return source.to("cpu", non_blocking=source.is_cuda, copy=True)


class Timer:
    """A context manager that times the work queued on the device inside it, and can wait for that work.

    Off CUDA it does nothing, since a download there has ended the work already.
    """

    def __init__(self, device: torch.device) -> None:
        self._events: list[torch.cuda.Event] = []  # the start and the end, until they have been waited for
        if device.type == "cuda":
            self._events = [torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)]
        self._seconds = 0.0

    def __enter__(self) -> Self:
        if self._events:
            self._events[0].record()
        return self

    def __exit__(self, *_: object) -> None:
        if self._events:
            self._events[1].record()

    def wait_for_start(self) -> bool:
        """Wait until the work begins, and return whether earlier work was still in its way."""
        if not self._events or self._events[0].query():
            return False
        self._events[0].synchronize()
        return True

    def wait(self) -> float:
        """Wait until the work ends, and return the seconds that it took on the device."""
        if self._events:
            start, end = self._events
            end.synchronize()
            self._seconds = start.elapsed_time(end) / 1000
            self._events = []
        return self._seconds


def is_out_of_memory(error: Exception) -> bool:
    """Return whether the error means that a device, or the host, ran out of memory."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    # Only CUDA's allocator has an error class. The driver, the libraries and the other devices say it in words.
    return bool(_OUT_OF_MEMORY.search(str(error)))
