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
from vox_tts.voxcpm.weights import find_config


def tune(settings: Settings, _: Namespace) -> None:
    """Time the tiles for the model's shapes, and save the fastest for this card."""
    device = pick_device(settings.device)
    obstacle = find_obstacle(device, torch.bfloat16)
    if obstacle:
        raise LoadError(f"There is nothing to tune: {obstacle}.")
    from vox_tts.voxcpm.kernels import tuner  # needs Triton

    model = DEFAULT_MODEL if settings.model == "auto" else settings.model
    config = read_config(find_config(model))
    streams = settings.max_streams or most_streams(device)
    path = tuner.tune(config, device, streams)
    print(f"The tiles are in {path}. The server uses them from its next start.")
