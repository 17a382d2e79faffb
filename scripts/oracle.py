"""Load OpenBMB's `voxcpm` package on a checkpoint, for tests and benchmarks to compare against."""

import importlib.machinery
import importlib.util
import json
import sys
import tempfile
from pathlib import Path
from typing import Any


def import_oracle() -> Any:
    """Import the package without torchaudio, which is tied to one torch build, and serves only an older model."""
    if "torchaudio" in sys.modules:
        return importlib.import_module("voxcpm")
    spec = importlib.machinery.ModuleSpec("torchaudio", None)
    sys.modules["torchaudio"] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module("voxcpm")
    finally:
        del sys.modules["torchaudio"]


def load_oracle(folder: Path, dtype: str, device: str = "cpu", lora: Path | None = None) -> Any:
    """Return OpenBMB's `VoxCPM` pipeline on this checkpoint. Their model is its `tts_model`."""
    voxcpm = import_oracle()
    options = {}
    if lora:  # they don't read a LoRA's own JSON
        settings = json.loads((lora / "lora_config.json").read_bytes())["lora_config"]
        options["lora_config"] = voxcpm.model.voxcpm2.LoRAConfig(**settings)
        options["lora_weights_path"] = str(lora)

    # They take the dtype from config.json alone, so they are shown a copy that names the one we want.
    with tempfile.TemporaryDirectory() as scratch:
        for file in folder.iterdir():
            if file.name != "config.json":
                (Path(scratch) / file.name).symlink_to(file.resolve())
        config = json.loads((folder / "config.json").read_bytes())
        config["dtype"] = dtype
        (Path(scratch) / "config.json").write_text(json.dumps(config))
        return voxcpm.VoxCPM(scratch, enable_denoiser=False, optimize=False, device=device, **options)
