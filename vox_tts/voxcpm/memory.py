"""The default number of streams: as many as a device has the memory and the speed for."""

import logging
from collections.abc import Callable

import torch

from vox_tts.voxcpm import rehearsal
from vox_tts.voxcpm.device import free_gpu_bytes
from vox_tts.voxcpm.graphs import Capture, count_graphs
from vox_tts.voxcpm.host_memory import available_bytes
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.prefill import CLIP_CACHE_BYTES, PREFIX_CACHE_BYTES
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.step import step
from vox_tts.voxcpm.warm_up import warm_prompts

logger = logging.getLogger(__name__)

# Estimates that stand in for `_working_bytes` where torch keeps no record of its peak.
_PROMPT_BYTES = 150 * 10**6
_STREAM_BYTES = 25 * 10**6

AMPLE_STREAMS = 16  # a GPU's ceiling is never lower, and Whisper may take none of their memory unasked

_MEASURED_STREAMS = 8
_STREAMS_OFF_CUDA = 4  # by then the arithmetic is the limit, so more would only slow each one


def default_streams(model: Model, reserve: int, capture: Capture | None = None) -> int:
    """Return how many streams fit beside the loaded model and `reserve` bytes, and on a GPU also run in real time.

    `capture` is of the kind that the runner will have. Its graphs are only measured.
    """
    streams = _streams_that_fit(model, reserve, capture)
    if is_measurable(model.device):
        streams = rehearsal.streams_in_real_time(model, streams, capture)
    logger.info("Chose %d streams. Change this with --max-streams.", streams)
    return streams


def _streams_that_fit(model: Model, reserve: int, capture: Capture | None) -> int:
    """Return how many streams the free memory holds, with their graphs and the caches. At least one."""
    slot_bytes = sum(tensor.nbytes for tensor in Slots.allocate(model, 1).carried)
    if is_measurable(model.device):  # first, so that what the libraries keep after their first use is not free
        prompt_bytes, stream_bytes = _working_bytes(model)
        graph_bytes = rehearsal.graph_bytes(model, capture)
    else:
        prompt_bytes = _PROMPT_BYTES
        stream_bytes = _STREAM_BYTES
        graph_bytes = 0

    most = most_streams(model.device)
    free = free_bytes(model.device)
    if free is None:
        return most
    logger.info("%s has %.1f GB free after loading.", model.device, free / 1e9)

    for streams in range(most, 0, -1):
        needed = bytes_beside_weights(streams, slot_bytes, prompt_bytes, stream_bytes)
        if needed + count_graphs(model, streams) * graph_bytes <= free - reserve:
            return streams
    logger.warning("With so little free, cloning or recognition may run out of memory.")
    return 1


def bytes_beside_weights(
    streams: int, slot_bytes: int, prompt_bytes: int = _PROMPT_BYTES, stream_bytes: int = _STREAM_BYTES
) -> int:
    """Return the memory of so many streams, of their working memory and a prompt's, and of the caches."""
    caches = CLIP_CACHE_BYTES + PREFIX_CACHE_BYTES
    prefill = prompt_bytes + slot_bytes  # between its pieces, a long prompt keeps up to a slot's keys and values
    return caches + prefill + streams * (slot_bytes + stream_bytes)


def free_bytes(device: torch.device) -> int | None:
    """Return the device's free memory, or None where the system doesn't say."""
    if device.type == "cuda":
        free = free_gpu_bytes(device)
        if torch.cuda.get_device_properties(device).is_integrated:  # CUDA counts the host's page cache as taken
            return available_bytes() or free
        return free
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return available_bytes()


def _working_bytes(model: Model) -> tuple[int, int]:
    """Measure the temporary memory of a prompt, and that of each stream in a step.

    A prompt's is that of one piece of it or of its clip, however long the whole is.
    """
    prompt_bytes = _peak_bytes(lambda: warm_prompts(model))
    slots = Slots.allocate(model, _MEASURED_STREAMS, span=128)
    step_bytes = _peak_bytes(lambda: step(model, slots))
    # Twice: in the graphs' pool, and outside it for the eager step that checks them.
    return prompt_bytes, 2 * step_bytes // _MEASURED_STREAMS


def is_measurable(device: torch.device) -> bool:
    """Return whether torch records the device's peak of memory, and can time its work."""
    return device.type == "cuda"


def _peak_bytes(work: Callable[[], None]) -> int:
    """Run `work`, and return the most that the allocator took from the GPU for it, gaps included."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    work()
    return torch.cuda.max_memory_reserved() - before


def most_streams(device: torch.device) -> int:
    """Return the ceiling of `default_streams`, which is known before the model is loaded.

    Beyond it, streams take memory and add little speed.
    """
    if device.type != "cuda":
        return _STREAMS_OFF_CUDA
    return max(AMPLE_STREAMS, int(torch.cuda.get_device_properties(device).multi_processor_count) // 2)
