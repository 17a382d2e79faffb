"""VoxCPM2's networks: maths alone, with state and noise as arguments.

Their weights are public, because `kernels/` runs the same networks on the same tensors.

Shapes in comments: B streams, T positions or frames, C channels, N any other count. A patch is 4 frames of 64 latent
values, and stands for 160 ms of audio. `loras` [B] is the number of each stream's named LoRA, or 0 for none.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.lora import Lora, updates_by_layer
from vox_tts.voxcpm.model import vae
from vox_tts.voxcpm.model.backbone import Backbone, PatchEncoder
from vox_tts.voxcpm.model.flow import Flow
from vox_tts.voxcpm.weights import Checkpoint, Weights, open_weights, read_tensors


class Model:
    """VoxCPM2's five networks, on one device. It holds weights, and no stream's state."""

    def __init__(
        self, config: ModelConfig, weights: Weights, vae_weights: Weights, timesteps: int, quantize: bool = False
    ) -> None:
        self.config = config
        self.device = weights.device
        self.dtype = weights.dtype
        self.named_loras = weights.named_loras
        self.audio_encoder = vae.build_encoder(vae_weights / "encoder", config.vae)
        self.audio_decoder = vae.build_decoder(vae_weights / "decoder", config.vae)
        self.patch_encoder = PatchEncoder(weights, config)
        self.backbone = Backbone(weights, config, quantize)
        self.flow = Flow(weights, config, timesteps)


def load_model(
    checkpoint: Checkpoint,
    config: ModelConfig,
    device: torch.device,
    dtype: torch.dtype,
    timesteps: int,
    loras: Sequence[Lora] = (),
    pack: bool = True,
    quantize: bool = False,
) -> Model:
    """Build the model from the checkpoint's files.

    With `pack`, a CPU's dense layers take a library's own layout. With `quantize`, the LMs' layers are kept in int8.
    """
    for lora in loras:
        lora.check_fits(read_tensors(checkpoint.model))
    named_loras = len([lora for lora in loras if lora.is_named])
    with (
        open_weights(checkpoint.model, device, dtype) as weights,
        open_weights(checkpoint.vae, device, torch.float32) as vae_weights,  # half precision is audible here
    ):
        weights = replace(weights, updates=updates_by_layer(loras), named_loras=named_loras, pack=pack)
        vae_weights = replace(vae_weights, pack=pack)
        model = Model(config, weights, vae_weights, timesteps, quantize)
    for lora in loras:
        lora.check_applied()
    return model
