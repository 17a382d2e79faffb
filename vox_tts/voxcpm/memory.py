"""How many streams a device has room for."""

import logging
from collections.abc import Callable

import torch

from vox_tts.voxcpm.host_memory import available_bytes
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.prefill import CLIP_CACHE_BYTES, PREFIX_CACHE_BYTES
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.step import step
from vox_tts.voxcpm.warm_up import warm_prompts

logger = logging.getLogger(__name__)

_ESTIMATES = 150 * 10**6, 25 * 10**6  # in place of `_working_bytes`, where torch keeps no record of its peak
_MEASURED_STREAMS = 8
_STREAMS_OFF_CUDA = 4  # by then the arithmetic is the limit, so more would only slow each one


def default_streams(model: Model, reserve: int) -> int:
    """As many as fit beside the loaded model and `reserve` bytes, up to what the device can keep in real time."""
    slot_bytes = sum(tensor.nbytes for tensor in Slots.allocate(model, 1).carried)
    # First, so that what the libraries keep after their first use no longer counts as free.
    prompt_bytes, stream_bytes = _working_bytes(model) if _records_peaks(model.device) else _ESTIMATES
    useful, free = useful_streams(model.device), free_bytes(model.device)
    if free is None:
        return useful
    shared = reserve + CLIP_CACHE_BYTES + PREFIX_CACHE_BYTES + prompt_bytes + slot_bytes  # a long prompt, so far
    fitting = (free - shared) // (slot_bytes + stream_bytes)
    if fitting < 1:
        logger.warning(
            "%s has only %.1f GB free after loading, so cloning or recognition may run out of memory.",
            model.device,
            free / 1e9,
        )
    streams = max(1, min(fitting, useful))
    logger.info("Chose %d streams, with %.1f GB free. Change this with --max-streams.", streams, free / 1e9)
    return streams


def free_bytes(device: torch.device) -> int | None:
    """None where the system doesn't say."""
    if device.type == "cuda":
        torch.cuda.empty_cache()  # what loading has left with the allocator
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return available_bytes()


def _working_bytes(model: Model) -> tuple[int, int]:
    """For one piece of a clip or a prompt, however long the whole is; and for each stream in a step."""
    prompt = _peak_bytes(lambda: warm_prompts(model))
    slots = Slots.allocate(model, _MEASURED_STREAMS, span=128)
    # Twice: in the graphs' pool, and outside it for the eager step that checks them.
    return prompt, 2 * _peak_bytes(lambda: step(model, slots)) // _MEASURED_STREAMS


def _records_peaks(device: torch.device) -> bool:
    return device.type == "cuda"


def _peak_bytes(work: Callable[[], None]) -> int:
    """What the allocator takes from the device for it, gaps included."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    work()
    return torch.cuda.max_memory_reserved() - before


def useful_streams(device: torch.device) -> int:
    """A stream in real time takes 0.6 TFLOP/s. A multiprocessor is rated at 1 to 7 in bf16, from Ampere on."""
    if device.type != "cuda":
        return _STREAMS_OFF_CUDA
    return int(torch.cuda.get_device_properties(device).multi_processor_count) // 2
