"""The least that one step must read and compute, from the config alone.

Only matrix products with weights count. Attention, norms and activations add about 1 % at full size.
"""

from collections.abc import Iterator
from typing import NamedTuple

from vox_tts.voxcpm.config import ModelConfig, StackConfig

_VAE_WEIGHT_BYTES = 4  # it is always in fp32
_VAE_TAPS = 7
_VAE_UNITS = 3  # residual units after each upsampling


class Cost(NamedTuple):
    """One step's memory traffic and arithmetic."""

    bytes: int  # of weights, which all streams share
    flop: int  # for each stream


class _Matmul(NamedTuple):
    """A number of weights, and the rows of input that are multiplied by them."""

    weights: int
    rows: int  # for each stream


def step_cost(config: ModelConfig, timesteps: int, weight_bytes: int) -> Cost:
    """Return the cost of one step. The DiT's weights count once for each pass: at full size no cache holds them."""
    idle_intervals = max(1, int(0.04 * (timesteps + 1)))  # the solver's first ones
    dense = list(_once_a_step(config))
    for _ in range(timesteps - idle_intervals):
        dense.extend(_dit_pass(config))
    vae = list(_vae_decoder(config))

    dense_bytes = sum(matmul.weights for matmul in dense) * weight_bytes
    vae_bytes = sum(matmul.weights for matmul in vae) * _VAE_WEIGHT_BYTES
    multiply_adds = sum(matmul.weights * matmul.rows for matmul in dense + vae)
    return Cost(bytes=dense_bytes + vae_bytes, flop=2 * multiply_adds)


def _transformer(stack: StackConfig, rows: int, output_rows: int) -> Iterator[_Matmul]:
    """A stack of layers. In the last, only the `output_rows` need more than their keys and values."""
    keys_and_values = 2 * stack.width * stack.kv_heads * stack.head_size
    rest = stack.width * (2 * stack.heads * stack.head_size + 3 * stack.ffn_width)
    yield _Matmul(stack.layers * keys_and_values + (stack.layers - 1) * rest, rows)
    yield _Matmul(rest, output_rows)


def _once_a_step(config: ModelConfig) -> Iterator[_Matmul]:
    """The patch encoder, both language models, and the projections between them."""
    lm = config.base_lm.width
    encoder = config.encoder.width
    dit = config.dit.width
    yield _Matmul(config.vae.latent_size * (encoder + dit), config.patch_frames)  # the last patch, into both
    yield from _transformer(config.encoder, rows=1 + config.patch_frames, output_rows=1)
    yield from _transformer(config.base_lm, rows=1, output_rows=1)
    yield from _transformer(config.residual_lm, rows=1, output_rows=1)
    yield _Matmul(lm * encoder, 1)  # from the encoder
    yield _Matmul(2 * lm * config.quantizer_size, 1)  # the quantiser
    yield _Matmul(2 * lm * lm, 1)  # the fusion
    yield _Matmul(lm * (lm + 2), 1)  # the stop head
    yield _Matmul(2 * lm * dit, 1)  # the two conditions


def _dit_pass(config: ModelConfig) -> Iterator[_Matmul]:
    """One pass of the diffusion transformer. Guidance doubles its rows."""
    frames = config.patch_frames
    projection = config.vae.latent_size * config.dit.width
    yield _Matmul(projection, frames)
    yield from _transformer(config.dit, rows=2 * (3 + 2 * frames), output_rows=2 * frames)
    yield _Matmul(projection, 2 * frames)


def _vae_decoder(config: ModelConfig) -> Iterator[_Matmul]:
    """The convolutions. Each upsampling multiplies the frames by its stride, and halves the width."""
    frames = config.patch_frames
    width = config.vae.decoder_width
    yield _Matmul(config.vae.latent_size * (_VAE_TAPS + width), frames)
    for stride in config.vae.decoder_strides:
        yield _Matmul(2 * stride * width * (width // 2), frames)
        frames *= stride
        width //= 2
        yield _Matmul(_VAE_UNITS * width * (_VAE_TAPS + width), frames)
    yield _Matmul(_VAE_TAPS * width, frames)
