"""The least that one step must read and compute, from the config alone.

Only products with weights count. Attention, norms and activations add about 1 % at full size.
"""

from collections.abc import Iterator
from typing import NamedTuple

from vox_tts.voxcpm.config import ModelConfig, StackConfig

_VAE_WEIGHT_BYTES = 4  # it is always in fp32
_VAE_TAPS = 7
_VAE_UNITS = 3  # residual units after each upsampling


class Cost(NamedTuple):
    bytes: int  # of weights, which all streams share
    flop: int  # for each stream


class _Product(NamedTuple):
    weights: int
    rows: int  # for each stream


def step_cost(config: ModelConfig, timesteps: int, weight_bytes: int) -> Cost:
    """The DiT's weights count once for each pass: at full size no cache holds them."""
    passes = timesteps - max(1, int(0.04 * (timesteps + 1)))  # the solver's first intervals are idle
    dense = [*_once_a_step(config), *list(_dit_pass(config)) * passes]
    vae = list(_decoder(config))
    return Cost(
        bytes=sum(p.weights for p in dense) * weight_bytes + sum(p.weights for p in vae) * _VAE_WEIGHT_BYTES,
        flop=2 * sum(p.weights * p.rows for p in dense + vae),
    )


def _stack(stack: StackConfig, rows: int, kept: int) -> Iterator[_Product]:
    """In the last layer, only the `kept` rows need more than their keys and values."""
    keys_and_values = 2 * stack.width * stack.kv_heads * stack.head_size
    rest = stack.width * (2 * stack.heads * stack.head_size + 3 * stack.ffn_width)
    yield _Product(stack.layers * keys_and_values + (stack.layers - 1) * rest, rows)
    yield _Product(rest, kept)


def _once_a_step(config: ModelConfig) -> Iterator[_Product]:
    lm, encoder, dit = config.base_lm.width, config.encoder.width, config.dit.width
    yield _Product(config.vae.latent_size * (encoder + dit), config.patch_frames)  # the last patch, into both
    yield from _stack(config.encoder, 1 + config.patch_frames, kept=1)
    yield from _stack(config.base_lm, 1, kept=1)
    yield from _stack(config.residual_lm, 1, kept=1)
    # From the encoder; the quantiser; the fusion; the stop head; the two conditions.
    yield _Product(lm * (encoder + 2 * config.quantizer_size + 2 * lm + (lm + 2) + 2 * dit), 1)


def _dit_pass(config: ModelConfig) -> Iterator[_Product]:
    """Guidance doubles the rows."""
    frames, projection = config.patch_frames, config.vae.latent_size * config.dit.width
    yield _Product(projection, frames)
    yield from _stack(config.dit, 2 * (3 + 2 * frames), kept=2 * frames)
    yield _Product(projection, 2 * frames)


def _decoder(config: ModelConfig) -> Iterator[_Product]:
    frames, width = config.patch_frames, config.vae.decoder_width
    yield _Product(config.vae.latent_size * (_VAE_TAPS + width), frames)
    for stride in config.vae.decoder_strides:
        yield _Product(2 * stride * width * (width // 2), frames)
        frames, width = frames * stride, width // 2
        yield _Product(_VAE_UNITS * width * (_VAE_TAPS + width), frames)
    yield _Product(_VAE_TAPS * width, frames)
