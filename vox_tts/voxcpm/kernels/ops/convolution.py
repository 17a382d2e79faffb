"""The audio decoder's convolutions, each with its Snakes and its history in the same kernel.

Signals are [B, T, C] in fp32. A layer's past is its convolution's latest inputs, [B, frames * C]. Programs read it
in any order, so the next past goes into another buffer, with the same strides.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from vox_tts.voxcpm.kernels.ops.launch import INTERPRETED, Grid, Launch, wait_for_inputs
from vox_tts.voxcpm.kernels.ops.matmul import round_operand
from vox_tts.voxcpm.kernels.tiles import UnitTile
from vox_tts.voxcpm.model import vae

_BLOCK = 2048  # values in a program of a kernel without a product


@triton.jit
def _snake(x: tl.tensor, Alpha: tl.tensor | None, Inverse: tl.tensor | None, c: tl.tensor) -> tl.tensor:
    """Apply the Snake activation, if there is one, to the channels `c`."""
    if Alpha is not None:
        angle = x * tl.load(Alpha + c)
        sine = tl.sin(angle) if INTERPRETED else libdevice.fast_sinf(angle)
        x += sine * sine * tl.load(Inverse + c)
    return x


@triton.jit
def _inputs(
    X: tl.tensor,  # [frames, channels], of one stream
    PastEnd: tl.tensor,  # just after its past's last frame
    Scale: tl.tensor | None,
    Shift: tl.tensor | None,
    Alpha: tl.tensor | None,
    Inverse: tl.tensor | None,
    t: tl.tensor,
    c: tl.tensor,
    frames: tl.tensor,
    channels: tl.tensor,
) -> tl.tensor:
    """Return the convolution's inputs at frames `t`: the past where they are negative, else the activated signal."""
    # Each frame is aligned to 16 bytes. The compiler loses that in the choice, and would load value by value.
    Frames = tl.multiple_of(tl.where(t >= 0, X + t * channels, PastEnd + t * channels), (16, 16))
    x = tl.load(Frames + c, t < frames, 0.0)
    scaled = x
    if Scale is not None:
        scaled = x * tl.load(Scale + c) + tl.load(Shift + c)
    return tl.where(t >= 0, _snake(scaled, Alpha, Inverse, c), x)


@triton.jit
def _save_past(
    X: tl.tensor,
    PastEnd: tl.tensor,
    NextPast: tl.tensor,
    Scale: tl.tensor | None,
    Shift: tl.tensor | None,
    Alpha: tl.tensor | None,
    Inverse: tl.tensor | None,
    c: tl.tensor,
    frames: tl.tensor,
    channels: tl.tensor,
    reach: tl.tensor,  # frames in the past
) -> None:
    """Write the next past. The program that has the first frames does it."""
    if tl.program_id(1) == 0:
        for first in range(0, reach, 16):
            j = first + tl.arange(0, 16)[:, None]
            latest = _inputs(X, PastEnd, Scale, Shift, Alpha, Inverse, frames - reach + j, c, frames, channels)
            tl.store(NextPast + j * channels + c, latest, j < reach)


@triton.jit
def _depthwise(
    X: tl.tensor,
    PastEnd: tl.tensor,
    Alpha: tl.tensor | None,
    Inverse: tl.tensor | None,
    Taps: tl.tensor,  # each channel's oldest tap
    tap_stride: tl.tensor,
    t: tl.tensor,
    c: tl.tensor,
    frames: tl.tensor,
    channels: tl.tensor,
    dilation: tl.tensor,
) -> tl.tensor:
    """Return the 7-tap depthwise convolution at frames `t`, without its bias."""
    total = 0.0
    for tap in tl.static_range(7):
        x = _inputs(X, PastEnd, None, None, Alpha, Inverse, t - (6 - tap) * dilation, c, frames, channels)
        total += tl.load(Taps + tap * tap_stride) * x
    return total


@triton.jit(do_not_specialize=["frames", "dilation"])
def _filter(
    X: tl.tensor,
    Past: tl.tensor,
    NextPast: tl.tensor,
    Out: tl.tensor,
    past_stride: tl.tensor,
    frames: tl.tensor,
    channels: tl.tensor,
    AlphaIn: tl.tensor | None,
    InverseIn: tl.tensor | None,
    Taps: tl.tensor,  # [channels, 7]
    Bias: tl.tensor,
    dilation: tl.tensor,
    AlphaOut: tl.tensor | None,
    InverseOut: tl.tensor | None,
    FRAMES: tl.constexpr,
    CHANNELS: tl.constexpr,
    TF32: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Filter FRAMES frames and CHANNELS channels of one stream, for `filter_signal`."""
    stream = tl.program_id(0)
    t = (tl.program_id(1) * FRAMES + tl.arange(0, FRAMES))[:, None]
    c = (tl.program_id(2) * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    reach = 6 * dilation
    X = X + stream * frames * channels
    PastEnd = Past + stream * past_stride + reach * channels
    wait_for_inputs(CHAINED)
    y = _depthwise(X, PastEnd, AlphaIn, InverseIn, Taps + 7 * c, 1, t, c, frames, channels, dilation)
    y = _snake(y + tl.load(Bias + c), AlphaOut, InverseOut, c)
    tl.store(Out + (stream * frames + t) * channels + c, round_operand(y, TF32), t < frames)
    _save_past(X, PastEnd, NextPast + stream * past_stride, None, None, AlphaIn, InverseIn, c, frames, channels, reach)


def filter_signal(
    launch: Launch, x: Tensor, past: Tensor, next_past: Tensor, layer: vae.DecoderInput | vae.ResidualUnit, tf32: bool
) -> Tensor:
    """Run the layer up to its product: a depthwise convolution, between two Snakes if it has them."""
    grid, block = _blocks(x)
    out = x.new_empty(x.shape)
    launch(_filter, grid)(*_signal(x, past, next_past, out), *_filter_weights(layer), **block, TF32=tf32)
    return out


@triton.jit(do_not_specialize=["frames", "dilation"])
def _unit(
    X: tl.tensor,
    Past: tl.tensor,
    NextPast: tl.tensor,
    Out: tl.tensor,
    past_stride: tl.tensor,
    frames: tl.tensor,
    C: tl.constexpr,
    AlphaIn: tl.tensor,
    InverseIn: tl.tensor,
    Taps: tl.tensor,
    Bias: tl.tensor,
    dilation: tl.tensor,
    AlphaOut: tl.tensor,
    InverseOut: tl.tensor,
    Mix: tl.tensor,  # [C, C]
    MixBias: tl.tensor,
    FRAMES: tl.constexpr,
    CHANNELS: tl.constexpr,
    TF32: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Run FRAMES frames of one stream through a residual unit, filtering and mixing CHANNELS channels at a time."""
    stream = tl.program_id(0)
    t = (tl.program_id(1) * FRAMES + tl.arange(0, FRAMES))[:, None]
    output = tl.arange(0, C)[None, :]
    reach = 6 * dilation
    X = X + stream * frames * C
    PastEnd = Past + stream * past_stride + reach * C
    wait_for_inputs(CHAINED)
    total = tl.zeros((FRAMES, C), tl.float32)
    for first in range(0, C, CHANNELS):
        c = first + tl.arange(0, CHANNELS)[None, :]
        y = _depthwise(X, PastEnd, AlphaIn, InverseIn, Taps + 7 * c, 1, t, c, frames, C, dilation)
        y = _snake(y + tl.load(Bias + c), AlphaOut, InverseOut, c)
        mix = tl.load(Mix + output * C + first + tl.arange(0, CHANNELS)[:, None])
        total = tl.dot(round_operand(y, TF32), mix, total)
    total += tl.load(X + t * C + output, t < frames, 0.0) + tl.load(MixBias + output)
    tl.store(Out + (stream * frames + t) * C + output, total, t < frames)
    _save_past(X, PastEnd, NextPast + stream * past_stride, None, None, AlphaIn, InverseIn, output, frames, C, reach)


def residual_unit(
    launch: Launch, x: Tensor, past: Tensor, next_past: Tensor, layer: vae.ResidualUnit, tile: UnitTile, tf32: bool
) -> Tensor:
    """Run the whole layer, where one program can hold all its channels."""
    out = x.new_empty(x.shape)
    grid = (len(x), triton.cdiv(x.shape[1], tile.frames))
    launch(_unit, grid)(
        *_signal(x, past, next_past, out),
        *_filter_weights(layer),
        layer.mix.weight,
        layer.mix.bias,
        FRAMES=tile.frames,
        CHANNELS=tile.channels,
        TF32=tf32,
        num_stages=1,
        num_warps=tile.warps,
    )
    return out


@triton.jit(do_not_specialize=["frames"])
def _pair(
    X: tl.tensor,
    Past: tl.tensor,
    NextPast: tl.tensor,
    Out: tl.tensor,  # [B, frames, 2, channels]
    past_stride: tl.tensor,
    frames: tl.tensor,
    channels: tl.tensor,
    Scale: tl.tensor,
    Shift: tl.tensor,
    Alpha: tl.tensor,
    Inverse: tl.tensor,
    FRAMES: tl.constexpr,
    CHANNELS: tl.constexpr,
    TF32: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Activate and pair FRAMES frames and CHANNELS channels of one stream, for `pair_frames`."""
    stream = tl.program_id(0)
    t = (tl.program_id(1) * FRAMES + tl.arange(0, FRAMES))[:, None]
    c = (tl.program_id(2) * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    X = X + stream * frames * channels
    PastEnd = Past + stream * past_stride + channels
    wait_for_inputs(CHAINED)
    for tap in tl.static_range(2):
        y = _inputs(X, PastEnd, Scale, Shift, Alpha, Inverse, t - 1 + tap, c, frames, channels)
        tl.store(Out + ((stream * frames + t) * 2 + tap) * channels + c, round_operand(y, TF32), t < frames)
    _save_past(X, PastEnd, NextPast + stream * past_stride, Scale, Shift, Alpha, Inverse, c, frames, channels, 1)


def pair_frames(launch: Launch, x: Tensor, past: Tensor, next_past: Tensor, layer: vae.Upsample, tf32: bool) -> Tensor:
    """Run the layer up to its product: scale, shift and Snake, with each frame after the one before, [B, T, 2C]."""
    grid, block = _blocks(x)
    out = x.new_empty(*x.shape[:2], 2 * x.shape[2])
    weights = layer.scale, layer.shift, layer.snake.alpha, layer.snake.inverse
    launch(_pair, grid)(*_signal(x, past, next_past, out), *weights, **block, TF32=tf32)
    return out


@triton.jit(do_not_specialize=["frames"])
def _samples(
    X: tl.tensor,
    Past: tl.tensor,
    NextPast: tl.tensor,
    Out: tl.tensor,  # [B, frames]
    past_stride: tl.tensor,
    frames: tl.tensor,
    C: tl.constexpr,
    Alpha: tl.tensor,
    Inverse: tl.tensor,
    Taps: tl.tensor,  # [7, C]
    Bias: tl.tensor,
    FRAMES: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Make FRAMES samples of one stream."""
    stream = tl.program_id(0)
    t = tl.program_id(1) * FRAMES + tl.arange(0, FRAMES)
    c = tl.arange(0, C)[None, :]
    X = X + stream * frames * C
    PastEnd = Past + stream * past_stride + 6 * C
    wait_for_inputs(CHAINED)
    by_channel = _depthwise(X, PastEnd, Alpha, Inverse, Taps + c, C, t[:, None], c, frames, C, 1)
    y = tl.sum(by_channel, 1) + tl.load(Bias)
    tanh = 2 * tl.sigmoid(2 * y) - 1
    tl.store(Out + stream * frames + t, tanh, t < frames)
    _save_past(X, PastEnd, NextPast + stream * past_stride, None, None, Alpha, Inverse, c, frames, C, 6)


def to_samples(launch: Launch, x: Tensor, past: Tensor, next_past: Tensor, layer: vae.DecoderOutput) -> Tensor:
    """Run the whole layer: Snake, a convolution to one channel, and tanh."""
    out = x.new_empty(*x.shape[:2], 1)
    frames = _BLOCK // x.shape[2]
    weights = layer.snake.alpha, layer.snake.inverse, layer.taps, layer.bias
    grid = (len(x), triton.cdiv(x.shape[1], frames))
    launch(_samples, grid)(*_signal(x, past, next_past, out), *weights, FRAMES=frames)
    return out


def _signal(x: Tensor, past: Tensor, next_past: Tensor, out: Tensor) -> tuple[Tensor | int, ...]:
    """Return the arguments with which every kernel here begins."""
    return x, past, next_past, out, past.stride(0), *x.shape[1:]


def _filter_weights(layer: vae.DecoderInput | vae.ResidualUnit) -> tuple[Tensor | int | None, ...]:
    """Return the arguments of the first Snake, the convolution and the second Snake."""
    taps = layer.depthwise.kernel, layer.depthwise.bias, layer.depthwise.dilation
    if isinstance(layer, vae.DecoderInput):
        return None, None, *taps, None, None
    return layer.snake_in.alpha, layer.snake_in.inverse, *taps, layer.snake_out.alpha, layer.snake_out.inverse


def _blocks(x: Tensor) -> tuple[Grid, dict[str, int]]:
    """Return the grid and the block's sides, for a kernel without a product."""
    streams, frames, channels = x.shape
    width = min(channels, 64)
    grid = streams, triton.cdiv(frames, _BLOCK // width), channels // width
    return grid, {"FRAMES": _BLOCK // width, "CHANNELS": width}
