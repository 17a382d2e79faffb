"""A check of a device against the CPU. On Apple GPUs, some of torch's operators have been silently wrong."""

from collections.abc import Iterator

import torch
from torch import Tensor

from vox_tts.errors import LoadError
from vox_tts.voxcpm.clips import PIECE_PATCHES
from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.graphs import worst_row_error
from vox_tts.voxcpm.kernels.cases import BASE, Network, Variant
from vox_tts.voxcpm.kernels.random_networks import outputs, prepare, random_models
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS

_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 5e-2}  # relative L2
# Few rows and many, since torch chooses its kernels by shape.
_ROWS: dict[Network, tuple[int, ...]] = {
    "encoder": (1, PIECE_PATCHES),
    "lm": (1, 4),
    "prefill": (7, 64),
    "dit": (1, 4),
    "decoder": (1, 4),
}


def check_against_cpu(config: ModelConfig, device: torch.device, dtype: torch.dtype, variant: Variant = BASE) -> None:
    """Run each network on both, with the real widths, few layers and random weights. Raises if one differs."""
    model, exact = random_models(config, device, dtype, exact_device=torch.device("cpu"), variant=variant)
    for (name, actual), (_, expected) in zip(_results(model), _results(exact), strict=True):
        error = worst_row_error([tensor.cpu() for tensor in actual], expected)
        if not error <= _TOLERANCE[dtype]:  # NaN fails too
            raise LoadError(
                f"With torch {torch.__version__}, {device} gives wrong results: the {name} differs from the CPU's "
                f"by {error:.2g} (relative L2). Try another release of torch, or pass --device cpu."
            )


def _results(model: Model) -> Iterator[tuple[str, list[Tensor]]]:
    """Run each network on seeded inputs, and yield its name for messages, with its outputs."""
    for network, sizes in _ROWS.items():
        for rows in sizes:
            yield f"{network} network at {rows} rows", outputs(model, network, rows)
    yield "lm network at its last position", prepare(model, "lm", 1, start=MAX_POSITIONS - 1).run(model)

    hidden = _seeded_noise(64, model.config.base_lm.width).bfloat16()  # so that every dtype holds it exactly
    margins = model.backbone.stop_margin(hidden.to(model.device, model.dtype))
    yield "stop head", [margins[None]]

    clip = 0.1 * _seeded_noise(1, 2 * model.config.input_samples_per_patch, 1)
    latents = model.audio_encoder(clip.to(model.device), model.audio_encoder.new_history(1))
    yield "clip encoder", [latents]


def _seeded_noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))
