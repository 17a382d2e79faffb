"""The two functions that CUDA graphs record.

Whatever varies must come from their buffers and go back there in place: a Python value would be frozen at
capture, and reading a tensor on the host would abort it.
"""

from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.state import PrefillBuffers, Slots


def step(model: Model, slots: Slots) -> None:
    """Make 160 ms of audio for every row: feed its latest position to the LMs, solve for its next patch, and decode it.

    Prefill stops one position short of the prompt's end, so a stream's first step is like any other.
    """
    loras = slots.lora if model.named_loras else None
    audio = model.patch_encoder(slots.patch, loras)
    semantic, residual = model.backbone(
        slots.token[:, None], audio[:, None], slots.position[:, None], slots.kv, loras=loras
    )
    semantic = semantic[:, 0]
    residual = residual[:, 0]
    slots.stop_margin.copy_(model.backbone.stop_margin(semantic, loras))
    slots.patch.copy_(model.flow.solve(semantic, residual, slots.patch, slots.noise, slots.cfg, loras))
    slots.audio.copy_(model.audio_decoder(slots.patch.float(), slots.history)[..., 0])


def prefill(model: Model, pieces: PrefillBuffers) -> None:
    """Write the pieces' keys and values. To the LMs each block is a stream, so no prompt sees another."""
    by_block = (len(pieces.rows), -1)
    tokens = pieces.tokens.unflatten(0, by_block)
    audio = pieces.audio.unflatten(0, by_block)
    positions = pieces.positions.unflatten(0, by_block)
    loras = pieces.loras if model.named_loras else None
    model.backbone(tokens, audio, positions, pieces.kv, pieces.rows, loras)
