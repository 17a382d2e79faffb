"""Thin networks, with the real widths, few layers and random weights, and seeded calls of them.

They launch the same kernels as the whole model, in a fraction of its memory, and need no checkpoint.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vox_tts.voxcpm.config import ModelConfig, StackConfig
from vox_tts.voxcpm.kernels.cases import Network
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS
from vox_tts.voxcpm.random_weights import RandomTensors, calibrate_vae
from vox_tts.voxcpm.state import allocate_kv

_LAYERS = 4  # enough that a stack's weights outgrow any L2 cache, as the whole model's do
_TIMESTEPS = 3  # two passes of the DiT
_SPAN = 768  # positions, as far as a segment with a cloned voice goes


def thin_config(config: ModelConfig) -> ModelConfig:
    def thin(stack: StackConfig, layers: int = _LAYERS) -> StackConfig:
        return replace(stack, layers=min(stack.layers, layers))

    return replace(
        config,
        base_lm=thin(config.base_lm, _LAYERS - 1),
        residual_lm=thin(config.residual_lm, 1),
        encoder=thin(config.encoder),
        dit=thin(config.dit),
        vocab_size=1,
    )


def thin_models(
    config: ModelConfig, device: torch.device, dtype: torch.dtype, exact_device: torch.device | None = None
) -> tuple[Model, Model]:
    """One in `dtype`, and an exact one in fp32 with the same weights, by default on the same device."""
    config, tensors, vae_tensors = thin_config(config), RandomTensors(0, dtype), RandomTensors(1, torch.float32)
    calibrate_vae(config, vae_tensors, torch.Generator().manual_seed(0))

    def build(device: torch.device, dtype: torch.dtype) -> Model:
        weights = replace(tensors.weights, device=device, dtype=dtype, pack=False)
        return Model(config, weights, replace(vae_tensors.weights, device=device, pack=False), _TIMESTEPS)

    model, exact = build(device, dtype), build(exact_device or device, torch.float32)
    # In bf16 the time tokens are mostly rounding, which is no kernel's error.
    exact.flow.intervals = [(token.to(exact.device, exact.dtype), length) for token, length in model.flow.intervals]
    return model, exact


@dataclass(frozen=True)
class Call:
    run: Callable[[Model], list[Tensor]]  # gives all that the network writes, each [rows, ...]
    first_input: Tensor  # [rows, ...]


def prepare(model: Model, network: Network, rows: int, start: int | None = None, stale: bool = False) -> Call:
    """For any model of this one's dtype. The inputs depend on the arguments alone, and bf16 holds them exactly.

    The LMs begin at the position `start`, or as near as fits, and by default at random ones. With `stale`, their
    cache holds NaN from there on, which only the fused attention can bear.
    """
    config = model.config
    # An Apple GPU must get the CPU's values, to be compared with it. The trial draws too many for a CPU.
    generator = torch.Generator(model.device if model.device.type == "cuda" else "cpu").manual_seed(rows)

    def draw(*shape: int, dtype: torch.dtype = model.dtype) -> Tensor:
        return torch.randn(shape, generator=generator, device=generator.device).bfloat16().to(model.device, dtype)

    match network:
        case "encoder":
            patches = draw(rows, *config.patch_shape)
            return Call(lambda model: [model.patch_encoder(patches)], patches)
        case "dit":
            conditions, patches = draw(2, rows, config.base_lm.width), draw(2, rows, *config.patch_shape)
            (semantic, residual), (previous, noise) = conditions, patches
            cfg = 1.5 + draw(rows, dtype=torch.float32).sigmoid()
            return Call(lambda model: [model.flow.solve(semantic, residual, previous, noise, cfg)], semantic)
        case "decoder":
            latents = draw(rows, *config.patch_shape, dtype=torch.float32)
            history = model.audio_decoder.new_history(rows)
            # The second patch reads the history that the first has left.
            return Call(lambda model: [*(model.audio_decoder(latents, history) for _ in range(2)), history], latents)
        case "lm" | "prefill":
            # A prefill is of two prompts, where its positions can be halved, and each writes to the other's row.
            streams = rows if network == "lm" else 2 if rows > 2 and rows % 2 == 0 else 1
            length, owners = rows // streams, torch.arange(streams, device=model.device)
            owners = owners.flip(0) if network == "prefill" else owners
            starts = torch.randint(_SPAN - length, (streams, 1), generator=generator, device=generator.device)
            starts, span = starts.to(model.device), _SPAN
            if start is not None:
                starts.fill_(min(start, MAX_POSITIONS - length))
                span = min(start + length + 1, MAX_POSITIONS)
            kv, x = allocate_kv(model, streams, span), draw(streams, length, config.base_lm.width)
            for layer in kv:
                layer.copy_(draw(*layer.shape))
            if stale:
                kv.masked_fill_((torch.arange(span, device=model.device) >= starts)[:, None, :, None], torch.nan)
            positions = starts[owners] + torch.arange(length, device=model.device)
            return Call(lambda model: _run_lms(model, x, positions, kv, owners), x.flatten(0, 1))


def outputs(model: Model, network: Network, rows: int) -> list[Tensor]:
    return prepare(model, network, rows).run(model)


def _run_lms(model: Model, x: Tensor, positions: Tensor, kv: Tensor, owners: Tensor) -> list[Tensor]:
    """Side by side, since a tie in the quantiser between them would swamp any kernel's error."""
    base, rows = model.config.base_lm.layers, owners if positions.shape[1] > 1 else None  # as a step calls them
    lms = (model.backbone.base_lm, kv[:base]), (model.backbone.residual_lm, kv[base:])
    hidden = [lm(x, positions, cache, rows) for lm, cache in lms]
    return [tensor.flatten(0, 1) for tensor in (*hidden, kv[:, :, owners[:, None], :, positions])]
