"""Whether the model fits a device, and Whisper beside it. It is computed from config.json, before any download."""

import logging
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from vox_tts.engine import EngineConfig
from vox_tts.errors import NoRoomError
from vox_tts.voxcpm import memory
from vox_tts.voxcpm.config import ModelConfig, StackConfig, VaeConfig
from vox_tts.voxcpm.device import pick_device
from vox_tts.voxcpm.lora import Lora
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS
from vox_tts.voxcpm.model.int8 import GROUP_SIZE

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footprint:
    """The memory that a model takes. Biases and such are left out, so no size is above the true one."""

    config: ModelConfig
    dtype: torch.dtype
    is_quantized: bool = False
    lora_values: int = 0

    @classmethod
    def of(
        cls, config: ModelConfig, device: torch.device, dtype: torch.dtype, is_quantized: bool, loras: Sequence[Lora]
    ) -> "Footprint":
        """Count the named LoRAs alone, since another may be merged into the weights."""
        if device.type == "cpu":
            dtype = torch.bfloat16  # fp32 weights may be stored in half there
        named = [lora for lora in loras if lora.is_named]
        values = sum(factor.numel() for lora in named for factor in lora.tensors.values())
        return cls(config, dtype, is_quantized, values)

    @property
    def weight_bytes(self) -> int:
        config = self.config
        size = self.dtype.itemsize
        lm_size = 1 + size / GROUP_SIZE if self.is_quantized else size
        lms = _stack_values(config.base_lm) + _stack_values(config.residual_lm)
        others = _stack_values(config.encoder) + _stack_values(config.dit) + _joining_values(config) + self.lora_values
        return int(lms * lm_size) + others * size + _vae_values(config.vae) * torch.float32.itemsize

    @property
    def slot_bytes(self) -> int:
        """Those of one stream's keys and values."""
        lm = self.config.base_lm
        layers = lm.layers + self.config.residual_lm.layers
        return layers * 2 * lm.kv_heads * MAX_POSITIONS * lm.head_size * self.dtype.itemsize

    def least_bytes(self, streams: int) -> int:
        """Return the memory without which so many streams can't even start."""
        return self.weight_bytes + streams * self.slot_bytes

    def ample_bytes(self, streams: int) -> int:
        """Return the memory in which so many streams have their working memory too, and the caches theirs."""
        return self.weight_bytes + memory.bytes_beside_weights(streams, self.slot_bytes)

    def streams_in(self, free: int) -> int:
        """Return how many streams have ample memory in so many bytes. It may be none."""
        each = self.ample_bytes(1) - self.ample_bytes(0)
        return max(0, (free - self.ample_bytes(0)) // each)


def check_fits(footprint: Footprint, device: torch.device, free: int, streams: int | None) -> None:
    """Refuse a device on which the model can't start, and warn of one where it will be short. `streams` is as given."""
    if free >= footprint.ample_bytes(streams or 1):
        return
    problem = describe_shortage(footprint, device, free, streams)
    if free < footprint.least_bytes(streams or 1) and _is_limit_hard(device):
        raise NoRoomError(problem)
    logger.warning("%s Trying all the same.", problem)


def describe_shortage(footprint: Footprint, device: torch.device, free: int, streams: int | None) -> str:
    """Say that the device has too little memory, and what would fit."""
    wanted = streams or 1
    needed = footprint.ample_bytes(wanted)
    ways = []
    if 0 < footprint.streams_in(free) < wanted:
        ways.append(f"--max-streams {footprint.streams_in(free)}")
    for flags, smaller in _smaller(footprint).items():
        room = min(wanted, smaller.streams_in(free))
        if room == wanted:
            ways.append(flags)
        elif room:
            ways.append(f"{flags} --max-streams {room}")
    if device.type != "cpu":
        ways.append("--device cpu, which is slower than real time")
    ways.append(f"{max(needed - free, 10**8) / 1e9:.1f} GB more of free memory")
    subject = f"the model with {streams} streams" if wanted > 1 else "the model"
    return (
        f"{device} has too little free memory: {free / 1e9:.1f} GB, where {subject} needs {needed / 1e9:.1f} GB. "
        f"It would fit with {'; or '.join(ways)}."
    )


def place_whisper(footprint: Footprint, device: torch.device, free: int | None, config: EngineConfig) -> str:
    """Return Whisper's device: the one that was asked for, or else the engine's GPU if that starves no stream."""
    if config.asr_device != "auto":
        return str(pick_device(config.asr_device))
    if device.type != "cuda" or free is None:
        return "cpu"
    streams = config.max_streams or memory.AMPLE_STREAMS
    if free >= footprint.ample_bytes(streams) + config.reserve:
        return str(device)
    if config.reserve:
        logger.info("Whisper will run on the CPU, to leave %s to the streams. Change this with --asr-device.", device)
    return "cpu"


def _is_limit_hard(device: torch.device) -> bool:
    """Return whether no more than the free memory can be had. A host swaps, and Windows' driver spills to the host."""
    is_windows = platform.system() == "Windows" or "microsoft" in platform.release().lower()  # the latter is WSL
    if device.type != "cuda" or is_windows:
        return False
    return not torch.cuda.get_device_properties(device).is_integrated  # whose memory is the host's


def _smaller(footprint: Footprint) -> dict[str, Footprint]:
    """Return the smaller forms of the model, by the flags that give them."""
    forms = {}
    if not footprint.is_quantized:
        forms["--quantization int8"] = replace(footprint, is_quantized=True)
    if footprint.dtype != torch.bfloat16:
        for flags, form in [("", footprint), *forms.items()]:
            forms[f"--dtype bfloat16 {flags}".strip()] = replace(form, dtype=torch.bfloat16)
    return forms


def _stack_values(stack: StackConfig) -> int:
    attention = 2 * (stack.heads + stack.kv_heads) * stack.head_size  # queries and output, keys and values
    return stack.layers * stack.width * (attention + 3 * stack.ffn_width)


def _joining_values(config: ModelConfig) -> int:
    """Count the embeddings, and the dense layers between the transformers. Each has the LMs' width on one side."""
    width = config.base_lm.width
    fusion_and_stop = 3 * width
    projections = 2 * config.quantizer_size + config.encoder.width + 2 * config.dit.width
    return width * (config.vocab_size + fusion_and_stop + projections)


def _vae_values(vae: VaeConfig) -> int:
    """Count each stage's convolution of 2s taps between its two widths, and its three pointwise ones."""
    values = 0
    for stage, stride in enumerate(vae.encoder_strides):
        narrow = vae.encoder_width << stage
        values += (4 * stride + 3) * narrow**2
    for stage, stride in enumerate(vae.decoder_strides, 1):
        narrow = vae.decoder_width >> stage
        values += (4 * stride + 3) * narrow**2
    return values
