"""LoRAs, each in the folder that OpenBMB's trainer writes. A layer that one names becomes W + (alpha / r) · B · A.

This module reads and checks them; `model/linear.py` applies them.
"""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vox_tts.errors import LoadError, LoraError
from vox_tts.voxcpm.weights import EVERY_ROW, Update, first_present, read_tensors

logger = logging.getLogger(__name__)

_FACTORS = ("lora_A", "lora_B")


@dataclass(frozen=True)
class Lora:
    """A LoRA that has been read, with its scale folded into each update."""

    name: str
    path: Path
    updates: dict[str, Update]  # by layer, such as base_lm.layers.0.self_attn.q_proj
    number: int = EVERY_ROW  # or its place among the named ones, from 1

    @property
    def is_named(self) -> bool:
        """Whether it applies only to the requests that choose it."""
        return self.number != EVERY_ROW

    @property
    def tensors(self) -> dict[str, Tensor]:
        """Its factors by name. They hold all that sets it apart from another LoRA, alpha included."""
        tensors = {}
        for layer, update in self.updates.items():
            tensors[f"{layer}.lora_A"] = update.a
            tensors[f"{layer}.lora_B"] = update.b
        return tensors

    def check_fits(self, model: Mapping[str, Tensor]) -> None:
        """Refuse a LoRA that was made for another model. It needs only shapes, so it can come before any loading."""
        for layer, update in self.updates.items():
            weight = model.get(f"{layer}.weight")
            shape = [len(update.b), update.a.shape[1]]
            if weight is None:
                raise LoraError(self.name, f"{self.path} adapts {layer}, which this model does not have.")
            if list(weight.shape) != shape:
                raise LoraError(
                    self.name,
                    f"{self.path} was made for another model: {layer} has the shape {shape} there, "
                    f"and {list(weight.shape)} here.",
                )

    def check_applied(self) -> None:
        """Refuse an update that no layer of the built model took, and log what became of the rest."""
        for layer, update in self.updates.items():
            if update.merged is None:
                raise LoraError(self.name, f"{self.path} adapts {layer}, which is not a dense layer of this model.")
        merged = len([update for update in self.updates.values() if update.merged])
        logger.info("LoRA %s: %d layers merged, %d kept apart", self.name, merged, len(self.updates) - merged)


def read_loras(common: str | None, named: Mapping[str, str]) -> list[Lora]:
    """Read the LoRA that applies to every request, if there is one, and then the named ones."""
    loras = [read_lora(common)] if common else []
    for number, (name, location) in enumerate(named.items(), 1):
        loras.append(read_lora(location, name, number))
    return loras


def read_lora(location: str, name: str | None = None, number: int = EVERY_ROW) -> Lora:
    """Read and check the LoRA at `location`, its folder or a file in that. By default it has the folder's name."""
    path = Path(location).expanduser()
    folder = path.parent if path.is_file() else path
    name = name or folder.resolve().name
    if not path.exists():
        raise LoraError(name, f"There is no LoRA folder or file {location}.")
    try:
        rank, alpha = _read_config(first_present(folder, ("lora_config.json",), "LoRA"))
        if path.is_dir() or path.suffix == ".json":
            path = first_present(folder, ("lora_weights.safetensors", "lora_weights.ckpt"), "LoRA")
        return Lora(name, path, _read_updates(path, rank, alpha, number), number)
    except LoadError as error:
        raise LoraError(name, str(error)) from error


def updates_by_layer(loras: Sequence[Lora]) -> dict[str, list[Update]]:
    by_layer = defaultdict(list)
    for lora in loras:
        for layer, update in lora.updates.items():
            by_layer[layer].append(update)
    return dict(by_layer)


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


def _read_updates(path: Path, rank: int, alpha: float, owner: int) -> dict[str, Update]:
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
        updates[layer] = Update(a, b * (alpha / rank), owner)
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
