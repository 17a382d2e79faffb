"""The flow-matching DiT, which carries noise to the next patch."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import FullStack
from vox_tts.voxcpm.weights import Weights

# In bf16 the next two functions are ruled by rounding: an angle near 1,000 is off by up to 2 radians. They
# match OpenBMB's bf16 run only while every operation keeps its order and its precision.


def time_grid(timesteps: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the starting time and the length of each interval in which the DiT is called."""
    uniform = torch.linspace(1, 0, timesteps + 1, dtype=dtype, device=device)
    targets = uniform + ((torch.cos(math.pi / 2 * uniform) - 1) + uniform)
    starts = []
    lengths = []
    t = targets[0]
    for target in targets[1:]:
        length = t - target
        starts.append(t)
        lengths.append(length)
        t = t - length  # which rounding can set apart from the target
    idle = max(1, int(0.04 * (timesteps + 1)))  # the first intervals leave the noise as it is
    return torch.stack(starts)[idle:], torch.stack(lengths)[idle:]


def time_features(t: Tensor, width: int) -> Tensor:
    """Return the sinusoidal embedding [N, width] of the times [N]."""
    pairs = width // 2
    exponents = torch.arange(pairs, dtype=t.dtype, device=t.device) * -(math.log(10_000) / (pairs - 1))
    angles = (1000 * t)[:, None] * exponents.exp()
    return torch.cat([angles.sin(), angles.cos()], -1)


class Flow:
    """The DiT, with the schedule on which it is solved.

    Attributes:
        intervals: Each Euler step's time token and length, which are the same for every patch. The token is
            [1 + named LoRAs, C], since a LoRA may adapt the layers that make it.
    """

    def __init__(self, weights: Weights, config: ModelConfig, timesteps: int) -> None:
        own = weights / "feat_decoder.estimator"
        width = config.dit.width
        latent = config.vae.latent_size
        self.project_semantic = Linear.load(weights / "lm_to_dit_proj", config.base_lm.width, width)
        self.project_residual = Linear.load(weights / "res_to_dit_proj", config.base_lm.width, width)
        self.project_previous = Linear.load(own / "cond_proj", latent, width)
        self.project_in = Linear.load(own / "in_proj", latent, width)
        self.project_out = Linear.load(own / "out_proj", width, latent)
        # Its positions are two conditions, the time, and the frames of the previous patch and of the noisy one.
        self.stack = FullStack(own / "decoder", config.dit, 3 + 2 * config.patch_frames)

        loras = torch.arange(1 + weights.named_loras, device=weights.device)

        def embed(name: str, t: Tensor) -> Tensor:
            first = Linear.load(own / name / "linear_1", width, width)
            second = Linear.load(own / name / "linear_2", width, width)
            features = time_features(t, width).repeat(len(loras), 1, 1)
            return second(F.silu(first(features, loras)), loras).transpose(0, 1)

        starts, lengths = time_grid(timesteps, weights.dtype, weights.device)
        time_tokens = embed("time_mlp", starts) + embed("delta_time_mlp", torch.zeros_like(starts))
        self.intervals: list[tuple[Tensor, float]] = list(zip(time_tokens.contiguous(), lengths.tolist(), strict=True))

    def solve(
        self,
        semantic: Tensor,
        residual: Tensor,
        previous: Tensor,
        noise: Tensor,
        cfg: Tensor,
        loras: Tensor | None = None,
    ) -> Tensor:
        """Return the next patch, found by Euler steps under classifier-free guidance.

        `semantic` and `residual` are [B, C]; `previous`, `noise` and the result [B, frames, latent]; `cfg` [B].
        """
        conditions = torch.stack([self.project_semantic(semantic, loras), self.project_residual(residual, loras)], 1)
        # Rows B to 2B repeat the first B without their conditions.
        conditions = torch.cat([conditions, torch.zeros_like(conditions)])
        context = self.project_previous(previous, loras).repeat(2, 1, 1)
        both_loras = None if loras is None else loras.repeat(2)
        noisy_frames = slice(-noise.shape[1], None)
        x = noise
        for time_tokens, length in self.intervals:
            time = time_tokens[:1].expand(len(conditions), -1) if loras is None else time_tokens[both_loras]
            tokens = torch.cat([conditions, time[:, None], context, self.project_in(x, loras).repeat(2, 1, 1)], 1)
            velocities = self.project_out(self.stack(tokens, noisy_frames, both_loras), both_loras)
            x = torch.sub(x, _guide(velocities, cfg), alpha=length).to(x.dtype)
        return x


def _guide(velocities: Tensor, cfg: Tensor) -> Tensor:
    """Return the guided velocity [B, frames, latent], from B conditioned velocities and B unconditioned ones.

    Guidance pushes away from the unconditioned one, which is first scaled to its best fit of the conditioned one.
    """
    conditioned, unconditioned = velocities.float().chunk(2)
    dot = (conditioned * unconditioned).sum((1, 2), keepdim=True)
    squared_norm = unconditioned.square().sum((1, 2), keepdim=True)
    scale = dot / (squared_norm + 1e-8)
    return torch.lerp(scale * unconditioned, conditioned, cfg[:, None, None])
