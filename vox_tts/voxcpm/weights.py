"""A checkpoint's files, and strict access to their tensors.

Each layer asks for the tensors that it needs, by name and shape, as it is built. So nothing is ever
initialised at random, and a wrong file is an error that names the tensor, not a voice full of noise.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from torch import Tensor

from vox_tts.errors import LoadError
from vox_tts.utils import hub
from vox_tts.utils.heap import trim_heap
from vox_tts.voxcpm.device import is_out_of_memory, large_zeros

logger = logging.getLogger(__name__)

# The names that each of a `Checkpoint`'s files may have.
# They are in order of size, so that a wrong repository fails before gigabytes are fetched.
_FILES = (
    ("config.json",),
    ("tokenizer.json",),
    ("audiovae.safetensors", "audiovae.pth"),
    ("model.safetensors",),
)
_TRAINING_ONLY = ("encoder.fc_logvar.", "decoder.sr_bin_boundaries")  # tensors that are rightly unused
_MAX_BUILDERS = 8  # threads; each holds up to 200 MB of a layer that it has not packed yet

EVERY_ROW = 0  # the owner of an update that applies to all requests. Named LoRAs are numbered from 1

Layer = TypeVar("Layer")


@dataclass(frozen=True)
class Checkpoint:
    """A model's name, and its files on this machine."""

    name: str
    config: Path
    tokenizer: Path
    vae: Path
    model: Path


def find_checkpoint(model: str) -> Checkpoint:
    """Find the files in a folder, or download those of a hub repository. None of a repository's code is fetched."""
    files = [_find_file(model, names) for names in _FILES]
    folder = Path(model).expanduser()
    name = folder.resolve().name if folder.is_dir() else model
    return Checkpoint(name, *files)


def find_config(model: str) -> Path:
    """Find or download a checkpoint's config.json, and none of its weights."""
    return _find_file(model, _FILES[0])


def _find_file(model: str, names: tuple[str, ...]) -> Path:
    """Return the file's absolute path, since it may be read again from another working directory."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return first_present(folder, names).absolute()
    if folder.exists():
        raise LoadError(f"{model} is a file; name the checkpoint's folder.")
    if model.startswith((".", "/", "~")) or model.count("/") != 1:
        raise LoadError(f"{model!r} is neither a folder nor a hub id such as openbmb/VoxCPM2.")
    return hub.download(model, *names).absolute()


def first_present(folder: Path, names: tuple[str, ...], whole: str = "VoxCPM2 checkpoint") -> Path:
    """Return the first of these files that the folder has. `whole` is what the error calls such a folder."""
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise LoadError(f"{folder} has no {' or '.join(names)}, so it is not a whole {whole}.")


def fingerprint(tensors: Mapping[str, Tensor]) -> str:
    """Return a short hash of each tensor's name, its size and a few evenly spaced runs of its values.

    Sampling each tensor, not the file, notices a fine-tune of one small layer and ignores how the file was
    written. Folders on users' disks are named after the result, so the recipe must never change.
    """
    digest = hashlib.sha256()
    for name in sorted(tensors):
        values = tensors[name].flatten()
        run_length = min(len(values), 64)
        spacing = max(len(values) // 4, 1)
        runs = values.unfold(0, run_length, spacing)
        digest.update(f"{name} {len(values)} ".encode())
        digest.update(runs.float().numpy().astype("<f4").tobytes())
    return digest.hexdigest()[:12]


@dataclass
class Update:
    """A LoRA's change to a dense layer's weight, `b @ a`, in fp32."""

    a: Tensor  # [rank, inputs]
    b: Tensor  # [outputs, rank]
    owner: int = EVERY_ROW  # or the number of the named LoRA whose rows alone get it
    merged: bool | None = None  # set by the layer that takes it

    @property
    def rank(self) -> int:
        return len(self.a)


@dataclass(frozen=True)
class Weights:
    """What a layer is built from, chiefly the tensors under one prefix: `(weights / "norm").get("weight", 2048)`."""

    fetch: Callable[[str, tuple[int, ...]], Tensor]  # gives the tensor of a full name, which must have this shape
    device: torch.device
    dtype: torch.dtype
    prefix: str = ""
    updates: Mapping[str, Sequence[Update]] = field(default_factory=dict)  # by layer
    named_loras: int = 0  # how many there are
    builders: Executor | None = None  # threads that build layers side by side
    pack: bool = True  # whether dense layers may trade their matrices for a CPU library's own layout
    quantize: bool = False  # whether dense layers keep their matrices in int8

    def __truediv__(self, name: str | int) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def get(self, name: str, *shape: int) -> Tensor:
        """Return the named tensor, which must have this shape, on the device and in the dtype."""
        # Copied, because the source may be a map of a file that someone later overwrites.
        return self._read_into(large_zeros(shape, self.dtype, self.device), name)

    def join(self, columns: int, rows: Mapping[str, int]) -> Tensor:
        """Return several matrices as one, each below the last. `rows` gives each one's name and its number of rows."""
        joined = large_zeros((sum(rows.values()), columns), self.dtype, self.device)
        for name, part in zip(rows, joined.split(list(rows.values())), strict=True):
            self._read_into(part, name)
        return joined

    def build_each(self, build: Callable[["Weights"], Layer], names: Iterable[str | int]) -> list[Layer]:
        """Build a layer from the tensors under each name, side by side where there are builders."""

        def build_one(name: str | int) -> Layer:
            layer = build(self / name)
            if self.quantize:
                trim_heap()  # of the wide matrices, which would add 0.2 GB to the peak
            return layer

        each = self.builders.map if self.builders else map
        return list(each(build_one, names))

    def own_updates(self, inputs: int, outputs: int) -> Sequence[Update]:
        """Return the LoRAs' changes to the dense layer at this prefix. Where there is none, it is one of rank 0."""
        unchanged = Update(torch.empty(0, inputs), torch.empty(outputs, 0))
        return self.updates.get(self.prefix.removesuffix("."), [unchanged])

    def _read_into(self, tensor: Tensor, name: str) -> Tensor:
        tensor.copy_(self.fetch(self.prefix + name, tuple(tensor.shape)))
        if not tensor.sum().isfinite():
            raise LoadError(f"The tensor {self.prefix}{name} holds NaN or infinity: its file is damaged.")
        return tensor


@contextmanager
def open_weights(path: Path, device: torch.device, dtype: torch.dtype) -> Iterator[Weights]:
    """Open a file's tensors for building layers. On leaving, it warns of those that nobody asked for."""
    tensors = read_tensors(path)
    unused = {name for name in tensors if not name.startswith(_TRAINING_ONLY)}

    def fetch(name: str, shape: tuple[int, ...]) -> Tensor:
        tensor = tensors.get(name)
        if tensor is None:
            raise LoadError(f"{path} has no tensor {name}.")
        if tensor.shape != shape:
            raise LoadError(f"In {path}, {name} has the shape {list(tensor.shape)}; config.json implies {list(shape)}.")
        if not tensor.is_floating_point():
            raise LoadError(f"In {path}, {name} is {tensor.dtype}; quantised checkpoints are not supported.")
        unused.discard(name)
        if path.suffix != ".safetensors":
            return tensor
        # A map of its own, which goes when the tensor does. One shared map would end up with the whole file resident.
        with safetensors.safe_open(path, "pt") as file:
            mapped: Tensor = file.get_tensor(name)
        return mapped

    # Packing weights for the CPU is most of a load there, and each weight is packed on one core.
    threads = min(torch.get_num_threads(), _MAX_BUILDERS)
    with ThreadPoolExecutor(threads, "voxcpm-builder") as builders:
        yield Weights(fetch, device, dtype, builders=builders if device.type == "cpu" else None)
    if unused:
        logger.warning("%s has %d unused tensors, such as %s", path, len(unused), min(unused))


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Return a file's tensors by name. A safetensors file is only mapped, so its values cost nothing until used."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
        state = saved.get("state_dict", saved)
        return {str(name): value for name, value in state.items() if isinstance(value, Tensor)}
    except Exception as error:  # a damaged pickle or archive can raise nearly anything
        if is_out_of_memory(error):
            raise
        raise LoadError(f"{path} can't be read as tensors: {_diagnose(path, error)}") from error


def _diagnose(path: Path, error: Exception) -> str:
    """Say why the file could not be read, and what to do about it."""
    if not path.exists():
        return "it is gone."
    if isinstance(error, PermissionError):
        return "permission denied."
    with path.open("rb") as file:
        if file.read(64).startswith(b"version https://git-lfs"):
            return "it is a Git LFS pointer. Run `git lfs pull` in its folder."
    return f"it is damaged, cut short, or holds more than tensors ({type(error).__name__}). Fetch it again."
