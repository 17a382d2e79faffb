"""The audio VAE: 16 kHz samples to latent frames, and latent frames to 48 kHz samples.

Every convolution is causal, so both directions stream. Each layer holds one convolution that looks back,
and is handed that convolution's latest inputs as `past`, which it updates in place. It may overwrite its input.
Signals are [B, T, C]: with channels last, every dense convolution is one matrix product.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.config import VaeConfig
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.weights import Weights

_KERNEL = 7  # taps
_DILATIONS = (1, 3, 9)


class Layer(Protocol):
    """One layer of a `CausalNetwork`."""

    past_shape: tuple[int, int]  # frames, channels

    def __call__(self, x: Tensor, past: Tensor) -> Tensor: ...


class CausalNetwork:
    """A chain of layers that takes a signal a piece at a time, and carries each stream's history between pieces."""

    def __init__(self, layers: Sequence[Layer], device: torch.device) -> None:
        self.layers = layers
        self.past_sizes = [math.prod(layer.past_shape) for layer in layers]
        self._device = device

    def new_history(self, streams: int) -> Tensor:
        """Return the history [B, N] of streams that have not begun.

        All layers' pasts lie in one row, so that one copy moves a stream.
        """
        return torch.zeros(streams, sum(self.past_sizes), device=self._device)

    def __call__(self, x: Tensor, history: Tensor) -> Tensor:
        for layer, past in zip(self.layers, history.split(self.past_sizes, 1), strict=True):
            x = layer(x, past.unflatten(1, layer.past_shape))
        return x


def build_encoder(weights: Weights, config: VaeConfig) -> CausalNetwork:
    """Build the network that turns samples [B, T, 1] into latents [B, T / 640, latent]."""
    width = config.encoder_width
    layers: list[Layer] = [Conv.load(weights / "block.0", 1, width, _KERNEL)]
    for number, stride in enumerate(config.encoder_strides, 1):
        stage = weights / "block" / number / "block"
        layers += [ResidualUnit(stage / n, width, dilation) for n, dilation in enumerate(_DILATIONS)]
        layers.append(Downsample(stage, width, stride))
        width *= 2
    layers.append(Conv.load(weights / "fc_mu", width, config.latent_size, 3))
    return CausalNetwork(layers, weights.device)


def build_decoder(weights: Weights, config: VaeConfig) -> CausalNetwork:
    """Build the network that turns latents [B, T, latent] into samples [B, T * 1920, 1]."""
    model = weights / "model"
    width = config.decoder_width
    layers: list[Layer] = [DecoderInput(model, config.latent_size, width)]
    for number, stride in enumerate(config.decoder_strides, 2):
        stage = model / number / "block"
        layers.append(Upsample(stage, weights / "sr_cond_model" / number, config, width, stride))
        width //= 2
        layers += [ResidualUnit(stage / n, width, dilation) for n, dilation in enumerate(_DILATIONS, 2)]
    end = 2 + len(config.decoder_strides)
    layers.append(DecoderOutput(model / end, model / (end + 1), width))
    return CausalNetwork(layers, weights.device)


def _kernel(weights: Weights, *shape: int) -> Tensor:
    """Read a convolution's weight, and fold its weight norm in."""
    direction = weights.get("weight_v", *shape)
    norm: Tensor = torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True)
    magnitude = weights.get("weight_g", shape[0], 1, 1)
    return direction * (magnitude / norm)


def _pointwise(weights: Weights, inputs: int, outputs: int) -> Linear:
    """Read a convolution of one tap, as a dense layer."""
    weight = _kernel(weights, outputs, inputs, 1)[..., 0]
    return Linear(weight, weights.get("bias", outputs), pack=weights.pack)


def _continue_from(past: Tensor, x: Tensor) -> Tensor:
    """Return `x` with its past in front, and leave in `past` what the next piece will need."""
    joined = torch.cat([past, x], 1)
    past.copy_(joined[:, -past.shape[1] :])
    return joined


class Snake:
    """The activation `x + sin(alpha * x) ** 2 / alpha`, with an alpha for each channel."""

    def __init__(self, weights: Weights, channels: int) -> None:
        self.alpha = weights.get("alpha", 1, channels, 1).flatten()
        self.inverse = (self.alpha + 1e-9).reciprocal()

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addcmul(x, (x * self.alpha).sin_().square_(), self.inverse)


class Conv:
    """A dense convolution, from a kernel [outputs, taps, inputs] with the oldest tap first."""

    def __init__(self, kernel: Tensor, bias: Tensor, pack: bool) -> None:
        _, self._taps, inputs = kernel.shape
        self.linear = Linear(kernel.flatten(1), bias, pack=pack)
        self.past_shape = (self._taps - 1, inputs)

    @classmethod
    def load(cls, weights: Weights, inputs: int, outputs: int, taps: int) -> "Conv":
        kernel = _kernel(weights, outputs, inputs, taps).mT
        return cls(kernel, weights.get("bias", outputs), weights.pack)

    def __call__(self, x: Tensor, past: Tensor) -> Tensor:
        windows = _continue_from(past, x).unfold(1, self._taps, 1).mT  # [B, T, taps, inputs]
        return self.linear(windows.flatten(2).contiguous())


class DepthwiseConv:
    """A dilated convolution that filters each channel by itself."""

    def __init__(self, weights: Weights, channels: int, dilation: int) -> None:
        self.kernel = _kernel(weights, channels, 1, _KERNEL)[:, :, None]  # [channels, 1, 1, taps], oldest first
        self.bias = weights.get("bias", channels)
        self.dilation = dilation
        self.past_shape = ((_KERNEL - 1) * dilation, channels)

    def __call__(self, x: Tensor, past: Tensor) -> Tensor:
        # As an image one row high, because conv1d would first copy the channels to the front.
        image = _continue_from(past, x)[:, None].permute(0, 3, 1, 2)
        image = F.conv2d(image, self.kernel, self.bias, dilation=(1, self.dilation), groups=x.shape[-1])
        return image[:, :, 0].mT


class ResidualUnit:
    """A depthwise and a pointwise convolution, each after a snake, whose result is added to the input."""

    def __init__(self, weights: Weights, channels: int, dilation: int) -> None:
        self.snake_in = Snake(weights / "block.0", channels)
        self.depthwise = DepthwiseConv(weights / "block.1", channels, dilation)
        self.snake_out = Snake(weights / "block.2", channels)
        self.mix = _pointwise(weights / "block.3", channels, channels)
        self.past_shape = self.depthwise.past_shape

    def __call__(self, x: Tensor, past: Tensor) -> Tensor:
        branch = self.snake_in(x)
        branch = self.depthwise(branch, past)
        branch = self.snake_out(branch)
        return self.mix.add_to(x, branch)


class Downsample:
    """A snake and a convolution of 2s taps at stride s, which doubles the channels.

    It runs as a convolution of two taps, over frames that each hold s of the input's.
    """

    def __init__(self, stage: Weights, channels: int, stride: int) -> None:
        self.snake = Snake(stage / 3, channels)
        conv = stage / 4
        outputs = 2 * channels
        kernel = _kernel(conv, outputs, channels, 2 * stride)
        self.conv = Conv(kernel.mT.reshape(outputs, 2, -1), conv.get("bias", outputs), stage.pack)
        self.past_shape = self.conv.past_shape

    def __call__(self, x: Tensor, past: Tensor) -> Tensor:
        frames = self.snake(x).reshape(len(x), -1, past.shape[-1])  # [B, T / s, s * C]
        return self.conv(frames, past)


class Upsample:
    """A snake and a transposed convolution of 2s taps at stride s, which halves the channels.

    It runs as a convolution of two taps, whose frames each hold s of the output's. Its input is first scaled and
    shifted, which conditions the decoder on its output rate.
    """

    def __init__(self, stage: Weights, rate: Weights, config: VaeConfig, channels: int, stride: int) -> None:
        bins = len(config.rate_boundaries) + 1
        rate_bin = bisect_left(config.rate_boundaries, config.output_rate)
        self.scale = rate.get("scale_embed.weight", bins, channels)[rate_bin]
        self.shift = rate.get("bias_embed.weight", bins, channels)[rate_bin]
        self.snake = Snake(stage / 0, channels)
        self.outputs = channels // 2
        conv = stage / 1
        # The kernel's first half acts on the current frame and its second half on the one before.
        halves = _kernel(conv, channels, self.outputs, 2 * stride).unflatten(2, (2, stride)).flip(2)
        kernel = halves.permute(3, 1, 2, 0).flatten(0, 1)  # [stride * outputs, 2, channels]
        bias = conv.get("bias", self.outputs).repeat(stride)
        self.conv = Conv(kernel, bias, stage.pack)
        self.past_shape = self.conv.past_shape

    def __call__(self, x: Tensor, past: Tensor) -> Tensor:
        x = self.snake(torch.addcmul(self.shift, x, self.scale))
        return self.conv(x, past).reshape(len(x), -1, self.outputs)


class DecoderInput:
    """The decoder's first layer: a depthwise convolution of the latents, and a pointwise one that widens them."""

    def __init__(self, model: Weights, latent_size: int, channels: int) -> None:
        self.depthwise = DepthwiseConv(model / 0, latent_size, dilation=1)
        self.widen = _pointwise(model / 1, latent_size, channels)
        self.past_shape = self.depthwise.past_shape

    def __call__(self, x: Tensor, past: Tensor) -> Tensor:
        return self.widen(self.depthwise(x, past))


class DecoderOutput:
    """The decoder's last layer: a snake, a convolution down to one channel, and tanh."""

    def __init__(self, snake: Weights, conv: Weights, channels: int) -> None:
        self.snake = Snake(snake, channels)
        self.taps = _kernel(conv, 1, channels, _KERNEL)[0].T.contiguous()  # [taps, channels], oldest first
        self.bias = conv.get("bias", 1)
        self.past_shape = (_KERNEL - 1, channels)

    def __call__(self, x: Tensor, past: Tensor) -> Tensor:
        # The product comes before the windows, which of the whole signal would be seven copies of it.
        by_tap = F.linear(_continue_from(past, self.snake(x)), self.taps)  # [B, 6 + T, taps]
        windows = by_tap.unfold(1, _KERNEL, 1)  # [B, T, taps, frames]
        terms = windows.diagonal(dim1=2, dim2=3)  # [B, T, taps]: each tap at its own frame
        return (terms.sum(2, keepdim=True) + self.bias).tanh_()
