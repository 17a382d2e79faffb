"""Seeded random weights, for stand-in checkpoints and for trying the kernels."""

import math

import torch
from torch import Tensor

from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.model import vae
from vox_tts.voxcpm.weights import Weights


class RandomTensors:
    """A source of weights that invents each tensor when it is first asked for.

    They are scaled so that signals neither die out nor blow up. With default initialisation the model is nearly
    silent, and any two programs agree on silence.
    """

    def __init__(self, seed: int, dtype: torch.dtype) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self.tensors: dict[str, Tensor] = {}
        self.weights = Weights(self._fetch, torch.device("cpu"), dtype)

    def _fetch(self, name: str, shape: tuple[int, ...]) -> Tensor:
        if name not in self.tensors:
            mean, deviation = _distribution(name, shape)
            values = torch.empty(shape).normal_(mean, deviation, generator=self._generator)
            self.tensors[name] = values.to(self.weights.dtype)
        return self.tensors[name]


def _distribution(name: str, shape: tuple[int, ...]) -> tuple[float, float]:
    """Return a tensor's mean and deviation. No gain is exactly 1 and no bias 0, so that leaving one out shows."""
    if name.endswith(("bias", "bias_embed.weight")):
        return 0, 0.05
    if name.endswith("block.3.weight_g"):  # the end of a residual branch
        return 0.3, 0.03
    if name.endswith(("norm.weight", "alpha", "weight_g", "scale_embed.weight")):
        return 1, 0.1
    if name.endswith(("embed_tokens.weight", "special_token", "weight_v")):
        return 0, 1
    return 0, 1 / math.sqrt(shape[1])


def calibrate_vae(config: ModelConfig, source: RandomTensors, generator: torch.Generator) -> None:
    """Scale the VAE's two output layers, so that a clip's latents are near unit size and the audio is near 0.1 RMS."""

    def rescale(layer: str, output: Tensor, target_rms: float) -> None:
        gain = target_rms / output.square().mean().sqrt()
        source.tensors[f"{layer}.weight_g"] *= gain
        source.tensors[f"{layer}.bias"] *= gain

    encoder = vae.build_encoder(source.weights / "encoder", config.vae)
    clip = 0.1 * torch.randn(1, 8 * config.input_samples_per_patch, 1, generator=generator)
    rescale("encoder.fc_mu", encoder(clip, encoder.new_history(1)), 1.0)

    latents = torch.randn(1, 8 * config.patch_frames, config.vae.latent_size, generator=generator)
    last_layer = f"decoder.model.{len(config.vae.decoder_strides) + 3}"
    for _ in range(2):  # the first pass is measured through a saturated tanh
        decoder = vae.build_decoder(source.weights / "decoder", config.vae)
        audio = decoder(latents, decoder.new_history(1))
        source.tensors[f"{last_layer}.bias"] -= audio.mean()  # an offset would hide errors in a relative measure
        rescale(last_layer, audio, 0.1)
