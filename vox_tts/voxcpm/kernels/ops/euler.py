"""All that lies between two passes of the DiT: guidance, the Euler step, and laying out the next pass's tokens."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vox_tts.voxcpm.kernels.ops.launch import Launch, wait_for_inputs
from vox_tts.voxcpm.model.linear import Linear

_BLOCK = 128  # channels in a program


@triton.jit
def _euler(
    X: tl.tensor,  # [B, FRAMES, LATENT]
    Velocity: tl.tensor | None,  # [2, B, FRAMES, LATENT]: with the conditions, then without
    Cfg: tl.tensor,
    Context: tl.tensor,  # [2, B, 3 + FRAMES, C]: two conditions, a place for the time, and the previous patch
    Time: tl.tensor,  # [1 + named LoRAs, C]
    Loras: tl.tensor | None,  # [B]
    Weight: tl.tensor,  # [C, LATENT]
    Bias: tl.tensor,
    Moved: tl.tensor,  # X after the step
    Tokens: tl.tensor,  # [2, B, 3 + 2 * FRAMES, C]
    interval: tl.tensor,  # the step's length
    C: tl.constexpr,
    LATENT: tl.constexpr,
    FRAMES: tl.constexpr,
    BLOCK: tl.constexpr,
    CHAINED: tl.constexpr = False,
) -> None:
    """Move one stream, and write BLOCK channels of its tokens.

    Each block repeats the guidance, which is cheaper than another kernel.
    """
    CONTEXT: tl.constexpr = 3 + FRAMES
    LENGTH: tl.constexpr = CONTEXT + FRAMES
    stream = tl.program_id(0)
    streams = tl.num_programs(0)
    token = tl.arange(0, 16)[:, None]
    latent = tl.arange(0, LATENT)
    c = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    is_noisy = (token >= CONTEXT) & (token < LENGTH)
    at = (stream * FRAMES + token - CONTEXT) * LATENT + latent[None, :]
    weight = tl.load(Weight + c * LATENT + latent[:, None])
    bias = tl.load(Bias + c)
    wait_for_inputs(CHAINED)

    if Loras is not None:
        Time += tl.load(Loras + stream) * C
    time = tl.load(Time + c)
    x = tl.load(X + at, is_noisy, 0.0)
    if Velocity is not None:
        conditioned = tl.load(Velocity + at, is_noisy, 0.0).to(tl.float32)
        unconditioned = tl.load(Velocity + streams * FRAMES * LATENT + at, is_noisy, 0.0).to(tl.float32)
        unconditioned *= tl.sum(conditioned * unconditioned) / (tl.sum(unconditioned * unconditioned) + 1e-8)
        guided = unconditioned + tl.load(Cfg + stream) * (conditioned - unconditioned)
        x = (x.to(tl.float32) - interval * guided).to(x.dtype)
        if tl.program_id(1) == 0:
            tl.store(Moved + at, x, is_noisy)
    projected = (tl.dot(x, weight) + bias.to(tl.float32)).to(x.dtype)
    for branch in tl.static_range(2):
        sequence = branch * streams + stream
        context = tl.load(Context + (sequence * CONTEXT + token) * C + c, token < CONTEXT, 0.0)
        tokens = tl.where(is_noisy, projected, tl.where(token == 2, time, context))
        tl.store(Tokens + (sequence * LENGTH + token) * C + c, tokens, token < LENGTH)


def euler(
    launch: Launch,
    x: Tensor,
    velocity: Tensor | None,
    interval: float,
    cfg: Tensor,
    context: Tensor,
    time: Tensor,
    loras: Tensor | None,
    project_in: Linear,
) -> tuple[Tensor, Tensor]:
    """Return the noisy patch, moved over `interval` if there is a velocity, and the DiT's tokens, [2B, T, C]."""
    streams, frames, latent = x.shape
    width = context.shape[-1]
    moved = x if velocity is None else torch.empty_like(x)
    tokens = x.new_empty(2 * streams, 3 + 2 * frames, width)
    launch(_euler, (streams, width // _BLOCK))(
        x,
        velocity,
        cfg,
        context,
        time,
        loras,
        project_in.weight,
        project_in.bias,
        moved,
        tokens,
        interval=interval,
        C=width,
        LATENT=latent,
        FRAMES=frames,
        BLOCK=_BLOCK,
    )
    return moved, tokens
