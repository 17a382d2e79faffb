"""A LoRA in the folder that OpenBMB's trainer writes. Each layer that it names becomes W + (alpha / r) · B · A.

This module reads and checks it; `model/linear.py` applies it.
"""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vox_tts.errors import LoadError
from vox_tts.voxcpm.weights import Update, first_present, read_tensors

logger = logging.getLogger(__name__)

_FACTORS = ("lora_A", "lora_B")


@dataclass(frozen=True)
class Lora:
    """A LoRA that has been read, with its scale folded into each update."""

    name: str
    path: Path
    updates: dict[str, Update]  # by layer, such as base_lm.layers.0.self_attn.q_proj

    @property
    def tensors(self) -> dict[str, Tensor]:
        """Its factors by name. They hold all that sets it apart from another LoRA, alpha included."""
        tensors = {}
        for layer, update in self.updates.items():
            tensors[f"{layer}.lora_A"] = update.a
            tensors[f"{layer}.lora_B"] = update.b
        return tensors

    @property
    def kept_apart(self) -> int:
        """The number of layers that did not merge their updates, once the model is built."""
        return len([update for update in self.updates.values() if update.merged is False])

    def check_fits(self, model: Mapping[str, Tensor]) -> None:
        """Refuse a LoRA that was made for another model. It needs only shapes, so it can come before any loading."""
        for layer, update in self.updates.items():
            weight = model.get(f"{layer}.weight")
            shape = [len(update.b), update.a.shape[1]]
            if weight is None:
                raise LoadError(f"{self.path} adapts {layer}, which this model does not have.")
            if list(weight.shape) != shape:
                raise LoadError(
                    f"{self.path} was made for another model: {layer} has the shape {shape} there, "
                    f"and {list(weight.shape)} here."
                )

    def check_applied(self) -> None:
        """Refuse an update that no layer of the built model took, and log what became of the rest."""
        for layer, update in self.updates.items():
            if update.merged is None:
                raise LoadError(f"{self.path} adapts {layer}, which is not a dense layer of this model.")
        logger.info(
            "LoRA %s: %d layers merged, %d kept apart because merging would round their updates",
            self.name,
            len(self.updates) - self.kept_apart,
            self.kept_apart,
        )


def read_lora(location: str) -> Lora:
    """Read and check the LoRA at `location`, which is its folder or a file in that."""
    path = Path(location).expanduser()
    if not path.exists():
        raise LoadError(f"There is no LoRA folder {location}.")
    folder = path if path.is_dir() else path.parent
    rank, alpha = _read_config(first_present(folder, ("lora_config.json",), "LoRA"))
    if path.is_dir() or path.suffix == ".json":
        path = first_present(folder, ("lora_weights.safetensors", "lora_weights.ckpt"), "LoRA")
    return Lora(folder.resolve().name, path, _read_updates(path, rank, alpha))


def _read_config(path: Path) -> tuple[int, float]:
    """Return the LoRA's rank and its alpha."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise LoadError(f"{path} is not readable JSON: {error}") from error
    match document:
        case {"lora_config": {"r": rank, "alpha": alpha}}:
            is_rank_valid = type(rank) is int and rank > 0
            is_alpha_valid = type(alpha) in (int, float) and 0 < alpha < math.inf
            if is_rank_valid and is_alpha_valid:
                return rank, alpha
            raise LoadError(
                f"In {path}, r must be a positive whole number and alpha a positive number, not {rank!r} and {alpha!r}."
            )
    raise LoadError(f'{path} must give both r and alpha, as in {{"lora_config": {{"r": 32, "alpha": 16}}}}.')


def _read_updates(path: Path, rank: int, alpha: float) -> dict[str, Update]:
    """Return each layer's update, with `alpha / rank` folded into its B."""
    # torch.compile puts its wrapper's name into the keys of the modules that it wraps.
    tensors = {name.replace("_orig_mod.", ""): tensor for name, tensor in read_tensors(path).items()}
    others = [name for name in tensors if name.rpartition(".")[2] not in _FACTORS]
    if len(others) == len(tensors):
        raise LoadError(f"{path} holds no LoRA: no tensor's name ends in .lora_A or .lora_B.")
    if others:
        raise LoadError(f"{path} holds {others[0]}, which is no part of a LoRA and would not be applied.")

    updates = {}
    layers = {name.rpartition(".")[0] for name in tensors}
    for layer in sorted(layers):
        a = _checked_factor(path, tensors, f"{layer}.lora_A")
        b = _checked_factor(path, tensors, f"{layer}.lora_B")
        if a.shape[:-1] != (rank,) or b.shape[1:] != (rank,):
            raise LoadError(
                f"In {path}, the factors of {layer} have the shapes {list(a.shape)} and {list(b.shape)}, "
                f"but lora_config.json gives the rank r = {rank}."
            )
        updates[layer] = Update(a, b * (alpha / rank))
    return updates


def _checked_factor(path: Path, tensors: Mapping[str, Tensor], name: str) -> Tensor:
    """Return an fp32 copy of the named factor. `path` is its file, for the errors."""
    if name not in tensors:
        raise LoadError(f"{path} has only half of a pair: {name} is missing.")
    stored = tensors[name]
    if not stored.is_floating_point():
        raise LoadError(f"In {path}, {name} is {stored.dtype}; quantised LoRAs are not supported.")
    factor = stored.detach().to(torch.float32, copy=True)  # the source may be a map of the file
    if not factor.isfinite().all():
        raise LoadError(f"In {path}, {name} holds NaN or infinity: its training diverged, or the file is damaged.")
    return factor
