"""One step: 160 ms of audio for every row."""

from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.state import Slots


def step(model: Model, slots: Slots) -> None:
    """Feed each row's latest position to the LMs, solve for its next patch, and decode that.

    Prefill stops one position short of the prompt's end, so a stream's first step is like any other.

    This function is what a CUDA graph records. So whatever varies must come from `slots` and go back there
    in place: a Python value would be frozen at capture, and reading a tensor on the host would abort it.
    """
    audio = model.patch_encoder(slots.patch)
    outputs = model.backbone(slots.token[:, None], audio[:, None], slots.position[:, None], slots.kv)
    semantic, residual = (output[:, 0] for output in outputs)
    slots.stop_margin.copy_(model.backbone.stop_margin(semantic))
    slots.patch.copy_(model.flow.solve(semantic, residual, slots.patch, slots.noise, slots.cfg))
    slots.audio.copy_(model.audio_decoder(slots.patch.float(), slots.history)[..., 0])
