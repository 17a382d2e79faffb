"""How many streams a device has the memory and the speed for."""

import logging
from collections.abc import Callable

import torch

from vox_tts.voxcpm import rehearsal
from vox_tts.voxcpm.graphs import Capture, count_graphs
from vox_tts.voxcpm.host_memory import available_bytes
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.prefill import CLIP_CACHE_BYTES, PREFIX_CACHE_BYTES
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.step import step
from vox_tts.voxcpm.warm_up import warm_prompts

logger = logging.getLogger(__name__)

# In place of `_working_bytes`, where torch keeps no record of its peak.
_PROMPT_BYTES = 150 * 10**6
_STREAM_BYTES = 25 * 10**6
_MEASURED_STREAMS = 8
_STREAMS_OFF_CUDA = 4  # by then the arithmetic is the limit, so more would only slow each one


def default_streams(model: Model, reserve: int, capture: Capture | None = None) -> int:
    """As many as fit beside the loaded model and `reserve` bytes, and as a GPU can keep in real time.

    `capture` is of the kind that the runner will have. Its graphs are only measured.
    """
    streams = _streams_that_fit(model, reserve, capture)
    if _is_measurable(model.device):
        streams = rehearsal.streams_in_real_time(model, streams, capture)
    logger.info("Chose %d streams. Change this with --max-streams.", streams)
    return streams


def _streams_that_fit(model: Model, reserve: int, capture: Capture | None) -> int:
    slot_bytes = sum(tensor.nbytes for tensor in Slots.allocate(model, 1).carried)
    prompt_bytes, stream_bytes, graph_bytes = _PROMPT_BYTES, _STREAM_BYTES, 0
    if _is_measurable(model.device):  # first, so that what the libraries keep after their first use is not free
        prompt_bytes, stream_bytes = _working_bytes(model)
        graph_bytes = rehearsal.graph_bytes(model, capture)
    most, free = most_streams(model.device), free_bytes(model.device)
    if free is None:
        return most
    logger.info("%s has %.1f GB free after loading.", model.device, free / 1e9)
    shared = reserve + CLIP_CACHE_BYTES + PREFIX_CACHE_BYTES + prompt_bytes + slot_bytes  # a long prompt, so far
    for streams in range(most, 0, -1):
        if shared + streams * (slot_bytes + stream_bytes) + count_graphs(model, streams) * graph_bytes <= free:
            return streams
    logger.warning("With so little free, cloning or recognition may run out of memory.")
    return 1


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


def _is_measurable(device: torch.device) -> bool:
    """Whether torch keeps its peaks of memory, and times its work."""
    return device.type == "cuda"


def _peak_bytes(work: Callable[[], None]) -> int:
    """What the allocator takes from the device for it, gaps included."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    work()
    return torch.cuda.max_memory_reserved() - before


def most_streams(device: torch.device) -> int:
    """The default's ceiling, known before the model is loaded. Beyond it, streams take memory and add little speed."""
    if device.type != "cuda":
        return _STREAMS_OFF_CUDA
    return int(torch.cuda.get_device_properties(device).multi_processor_count) // 2
