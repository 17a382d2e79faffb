"""`vox-tts tune`: find the kernels' fastest tiles on this GPU."""

from argparse import Namespace

import torch

from vox_serving.settings import Settings
from vox_tts import LoadError
from vox_tts.engine import DEFAULT_MODEL
from vox_tts.voxcpm.config import read_config
from vox_tts.voxcpm.device import pick_device
from vox_tts.voxcpm.kernels.choice import find_obstacle
from vox_tts.voxcpm.memory import most_streams
from vox_tts.voxcpm.weights import find_checkpoint


def tune(settings: Settings, _: Namespace) -> None:
    device = pick_device(settings.device)
    if obstacle := find_obstacle(device, torch.bfloat16):
        raise LoadError(f"There is nothing to tune: {obstacle}.")
    from vox_tts.voxcpm.kernels import tuner  # needs Triton

    checkpoint = find_checkpoint(DEFAULT_MODEL if settings.model == "auto" else settings.model)
    path = tuner.tune(read_config(checkpoint.config), device, settings.max_streams or most_streams(device))
    print(f"The tiles are in {path}. The server uses them from its next start.")
