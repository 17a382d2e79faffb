"""How many streams a device has room for."""

import logging
import re
from pathlib import Path

import torch

from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.runner import CLIP_CACHE_BYTES
from vox_tts.voxcpm.staging import PREFIX_CACHE_BYTES
from vox_tts.voxcpm.state import Slots

logger = logging.getLogger(__name__)

_PIECE_BYTES = 150 * 10**6  # working memory for one piece of a clip or a prompt, however long the whole is
_LIBRARY_BYTES = 200 * 10**6  # a guess at what CUDA takes later: convolution kernels, workspaces, prefill graphs
_STEP_BYTES = 25 * 10**6  # for each stream: its activations, in the graphs' pool and outside it, and its graphs
_STREAMS_OFF_CUDA = 4  # by then the arithmetic is the limit, so more would only slow each one


def default_streams(model: Model, reserve: int) -> int:
    """As many as fit beside the loaded model and `reserve` bytes, up to what the device can keep in real time."""
    slot_bytes = sum(tensor.nbytes for tensor in vars(Slots.allocate(model, 1)).values())
    useful, free = _useful_streams(model.device), free_bytes(model.device)
    if free is None:
        return useful
    fitting = streams_that_fit(free - reserve, slot_bytes)
    if fitting < 1:
        logger.warning(
            "%s has only %.1f GB free after loading, so cloning or recognition may run out of memory.",
            model.device,
            free / 1e9,
        )
    streams = max(1, min(fitting, useful))
    logger.info("Chose %d streams, with %.1f GB free. Change this with --max-streams.", streams, free / 1e9)
    return streams


def streams_that_fit(free: int, slot_bytes: int) -> int:
    caches, staging_row = CLIP_CACHE_BYTES + PREFIX_CACHE_BYTES, slot_bytes
    shared = caches + staging_row + _PIECE_BYTES + _LIBRARY_BYTES
    return (free - shared) // (slot_bytes + _STEP_BYTES)


def free_bytes(device: torch.device) -> int | None:
    """None where the system doesn't say."""
    if device.type == "cuda":
        torch.cuda.empty_cache()  # what loading has left with the allocator
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    try:
        available = re.search(r"MemAvailable: +(\d+) kB", Path("/proc/meminfo").read_text())
    except OSError:
        return None
    return int(available[1]) * 1024 if available else None


def _useful_streams(device: torch.device) -> int:
    """A stream in real time takes 0.6 TFLOP/s. A multiprocessor is rated at 1 to 7 in bf16, from Ampere on."""
    if device.type != "cuda":
        return _STREAMS_OFF_CUDA
    return int(torch.cuda.get_device_properties(device).multi_processor_count) // 2
