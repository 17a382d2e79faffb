"""From the name of a model to a running engine. Each engine's libraries are imported only when it is chosen."""

import logging
from typing import Literal, get_args

from vox_tts.engine import Engine
from vox_tts.errors import LoadError

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "openbmb/VoxCPM2"

Kernels = Literal["auto", "fused", "plain"]

_WAYS_OUT = (
    "You can name a folder that holds the checkpoint (--model FOLDER), set HF_ENDPOINT to a mirror of the "
    "hub, or use a small English voice that needs no GPU (--model piper)."
)


def load_engine(
    model: str,
    *,
    device: str,
    dtype: str,
    timesteps: int,
    max_streams: int | None,
    max_queue: int,
    lora: str | None,
    kernels: Kernels,
    enforce_eager: bool,
    compile: bool,
    reserve: int,
) -> Engine:
    limits = (("timesteps", timesteps, 2), ("max_streams", max_streams, 1), ("max_queue", max_queue, 0))
    for name, value, least in limits:
        if value is not None and value < least:
            raise LoadError(f"{name} must be {least} or more, not {value}.")
    if kernels not in get_args(Kernels):
        raise LoadError(f"kernels must be auto, fused or plain, not {kernels!r}.")
    if compile:
        logger.warning("--compile is ignored: --kernels has taken its place, and is on by default.")
    if model == "auto":
        model = _choose_model(device)

    if model == "piper" or model.startswith("piper:"):
        from vox_tts.piper import PiperEngine

        if lora or kernels == "fused":
            flag = "--lora" if lora else "--kernels fused"
            raise LoadError(f"{flag} needs VoxCPM2, not Piper. Name the checkpoint, as in --model {DEFAULT_MODEL}.")
        return PiperEngine(model.partition(":")[2], max_streams=max_streams, max_queue=max_queue)

    from vox_tts.voxcpm.engine import VoxCpmEngine

    try:
        return VoxCpmEngine(
            model,
            device=device,
            dtype=dtype,
            timesteps=timesteps,
            max_streams=max_streams,
            max_queue=max_queue,
            lora=lora,
            kernels=kernels,
            enforce_eager=enforce_eager,
            reserve=reserve,
        )
    except LoadError as error:
        raise LoadError(f"{error}\n{_WAYS_OUT}") from error


def _choose_model(device: str) -> str:
    from vox_tts.voxcpm.device import pick_device

    if (chosen := pick_device(device)).type != "cpu":
        logger.info("Chose %s, for the GPU %s. Change this with --model.", DEFAULT_MODEL, chosen)
        return DEFAULT_MODEL
    logger.info(
        "Chose piper, a small English voice that is not VoxCPM2, because no GPU is in use. "
        "For VoxCPM2 on the CPU, slower than real time, pass --model %s.",
        DEFAULT_MODEL,
    )
    return "piper"
