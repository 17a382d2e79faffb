"""Random networks: the model's own, with the real widths but few layers and random weights, and seeded calls of them.

They launch the same kernels as the whole model, in a fraction of its memory, and need no checkpoint.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vox_tts.voxcpm.config import ModelConfig, StackConfig
from vox_tts.voxcpm.device import seeded_generator
from vox_tts.voxcpm.kernels.cases import BASE, Network, Variant
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS
from vox_tts.voxcpm.random_weights import RandomTensors, calibrate_vae
from vox_tts.voxcpm.state import allocate_kv
from vox_tts.voxcpm.weights import Update, Weights

_LAYERS = 4  # enough that a stack's weights outgrow any L2 cache, as the whole model's do
_TIMESTEPS = 3  # two passes of the DiT
_SPAN = 768  # positions, as far as a segment with a cloned voice goes
_LORAS = 2
_RANK = 32


def shallow_config(config: ModelConfig) -> ModelConfig:
    """Return the configuration with only a few layers in each stack, and no vocabulary."""

    def cut(stack: StackConfig, layers: int = _LAYERS) -> StackConfig:
        return replace(stack, layers=min(stack.layers, layers))

    return replace(
        config,
        base_lm=cut(config.base_lm, _LAYERS - 1),
        residual_lm=cut(config.residual_lm, 1),
        encoder=cut(config.encoder),
        dit=cut(config.dit),
        vocab_size=1,
    )


def random_models(
    config: ModelConfig,
    device: torch.device,
    dtype: torch.dtype,
    exact_device: torch.device | None = None,
    variant: Variant = BASE,
) -> tuple[Model, Model]:
    """Return one model in `dtype`, and an exact one in fp32 with the same weights, by default on the same device."""
    config = shallow_config(config)
    tensors = RandomTensors(0, dtype)
    vae_tensors = RandomTensors(1, torch.float32)
    calibrate_vae(config, vae_tensors, torch.Generator().manual_seed(0))

    source = with_random_loras(tensors.weights, config) if variant.has_loras else tensors.weights

    def build(device: torch.device, dtype: torch.dtype) -> Model:
        weights = replace(source, device=device, dtype=dtype, pack=False)
        vae_weights = replace(vae_tensors.weights, device=device, pack=False)
        return Model(config, weights, vae_weights, _TIMESTEPS, variant.is_quantized)

    model = build(device, dtype)
    exact = build(exact_device or device, torch.float32)
    # In bf16 the time tokens are mostly rounding, which is no kernel's error.
    exact.flow.intervals = [(token.to(exact.device, exact.dtype), length) for token, length in model.flow.intervals]
    return model, exact


def with_random_loras(weights: Weights, config: ModelConfig) -> Weights:
    """Return the weights with two named LoRAs, whose updates are a third of the size of a random weight."""
    generator = torch.Generator().manual_seed(2)

    def factor(rows: int, columns: int, size: float) -> Tensor:
        values: Tensor = torch.randn(rows, columns, generator=generator) * size / columns**0.5
        return values.bfloat16().float()

    updates = {}
    for layer, inputs, outputs in _adapted_layers(config):
        updates[layer] = [
            Update(factor(_RANK, inputs, 1), factor(outputs, _RANK, 1 / 3), owner) for owner in range(1, 1 + _LORAS)
        ]
    return replace(weights, updates=updates, named_loras=_LORAS)


def _adapted_layers(config: ModelConfig) -> Iterator[tuple[str, int, int]]:
    """Yield the name, inputs and outputs of each layer that the random LoRAs adapt.

    Of each stack they take every other block, so that each kernel runs both with factors and without. They leave out
    the keys, as a LoRA may any of the layers that are stacked in one weight.
    """
    dit = "feat_decoder.estimator"
    yield f"{dit}.time_mlp.linear_2", config.dit.width, config.dit.width
    yield f"{dit}.out_proj", config.dit.width, config.vae.latent_size
    stacks = {"base_lm": config.base_lm, "feat_encoder.encoder": config.encoder, f"{dit}.decoder": config.dit}
    for prefix, stack in stacks.items():
        for number in range(0, stack.layers, 2):
            block = f"{prefix}.layers.{number}"
            yield f"{block}.self_attn.q_proj", stack.width, stack.heads * stack.head_size
            yield f"{block}.self_attn.v_proj", stack.width, stack.kv_heads * stack.head_size
            yield f"{block}.self_attn.o_proj", stack.heads * stack.head_size, stack.width
            yield f"{block}.mlp.up_proj", stack.width, stack.ffn_width
            yield f"{block}.mlp.down_proj", stack.ffn_width, stack.width


@dataclass(frozen=True)
class Call:
    """One network's call on fixed inputs, which can be run on any model of their dtype."""

    run: Callable[[Model], list[Tensor]]  # gives all that the network writes, each [rows, ...]
    first_input: Tensor  # [rows, ...]


def prepare(model: Model, network: Network, rows: int, start: int | None = None, stale: bool = False) -> Call:
    """Return a call of the network. Its inputs depend on the arguments alone, and bf16 holds them exactly.

    The LMs begin at the position `start`, or as near as fits, and by default at random ones. With `stale`, their
    cache holds NaN from there on, which only the fused attention can bear.
    """
    config = model.config
    draw = _Draw(model, seed=rows)
    loras = _in_turn(model, rows)
    match network:
        case "encoder":
            patches = draw(rows, *config.patch_shape)
            return Call(lambda model: [model.patch_encoder(patches, loras)], patches)
        case "dit":
            semantic, residual = draw(2, rows, config.base_lm.width)
            previous, noise = draw(2, rows, *config.patch_shape)
            cfg = 1.5 + draw(rows).float().sigmoid()
            return Call(lambda model: [model.flow.solve(semantic, residual, previous, noise, cfg, loras)], semantic)
        case "decoder":
            latents = draw(rows, *config.patch_shape).float()
            history = model.audio_decoder.new_history(rows)
            return Call(lambda model: _decode_twice(model, latents, history), latents)
        case "lm":
            owners = torch.arange(rows, device=model.device)
            return _lm_call(model, draw, owners, 1, start, stale)
        case "prefill":
            # Two prompts, where the positions can be halved, and each writes to the other's row.
            prompts = 2 if rows > 2 and rows % 2 == 0 else 1
            owners = torch.arange(prompts, device=model.device).flip(0)
            return _lm_call(model, draw, owners, rows // prompts, start, stale)


def outputs(model: Model, network: Network, rows: int) -> list[Tensor]:
    """Return what the network writes for the inputs of `prepare`."""
    return prepare(model, network, rows).run(model)


def _in_turn(model: Model, streams: int) -> Tensor | None:
    """Return `loras` that give the streams each of the model's named LoRAs in turn, and then none."""
    if not model.named_loras:
        return None
    return torch.arange(1, 1 + streams, device=model.device) % (1 + model.named_loras)


class _Draw:
    """Seeded normal values, which bf16 holds exactly, on a model's device and in its dtype."""

    def __init__(self, model: Model, seed: int) -> None:
        self._model = model
        self._generator = seeded_generator(model.device, seed)

    def __call__(self, *shape: int) -> Tensor:
        values = torch.randn(shape, generator=self._generator, device=self._generator.device)
        return values.bfloat16().to(self._model.device, self._model.dtype)

    def below(self, limit: int, *shape: int) -> Tensor:
        """Draw whole numbers."""
        values = torch.randint(limit, shape, generator=self._generator, device=self._generator.device)
        return values.to(self._model.device)


def _decode_twice(model: Model, latents: Tensor, history: Tensor) -> list[Tensor]:
    """Decode two patches, so that the second reads the history that the first has left."""
    first = model.audio_decoder(latents, history)
    second = model.audio_decoder(latents, history)
    return [first, second, history]


def _lm_call(model: Model, draw: _Draw, owners: Tensor, length: int, start: int | None, stale: bool) -> Call:
    """Return a call of the LMs on `length` positions of each stream. `owners` are the streams' rows of the cache."""
    streams = len(owners)
    starts = draw.below(_SPAN - length, streams, 1)
    span = _SPAN
    if start is not None:
        starts.fill_(min(start, MAX_POSITIONS - length))
        span = min(start + length + 1, MAX_POSITIONS)
    x = draw(streams, length, model.config.base_lm.width)
    kv = allocate_kv(model, streams, span)
    for layer in kv:
        layer.copy_(draw(*layer.shape))
    if stale:
        is_unwritten = torch.arange(span, device=model.device) >= starts  # [streams, span]
        kv.masked_fill_(is_unwritten[:, None, :, None], torch.nan)
    positions = starts[owners] + torch.arange(length, device=model.device)
    loras = _in_turn(model, streams)
    return Call(lambda model: _run_lms(model, x, positions, kv, owners, loras), x.flatten(0, 1))


def _run_lms(
    model: Model, x: Tensor, positions: Tensor, kv: Tensor, owners: Tensor, loras: Tensor | None
) -> list[Tensor]:
    """Run both LMs on the same input. In series, a tie in the quantiser between them would swamp a kernel's error."""
    base_layers = model.config.base_lm.layers
    rows = owners if positions.shape[1] > 1 else None  # a step names no rows
    semantic = model.backbone.base_lm(x, positions, kv[:base_layers], rows, loras)
    residual = model.backbone.residual_lm(x, positions, kv[base_layers:], rows, loras)
    written = kv[:, :, owners[:, None], :, positions]
    return [tensor.flatten(0, 1) for tensor in (semantic, residual, written)]
