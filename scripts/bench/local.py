"""The work that needs the model. Each piece runs in a process of its own, so its time and memory are its own.

The imports are inside the functions: they belong to each subject's start-up, and the parent needs no torch.
"""

import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from bench.checkout import import_from
from bench.results import MAKERS, Footprint, Roofline, Run
from bench.subject import Subject, describe
from bench.trial import run_cases
from bench.workload import Plan
from vox_tts.engine import EngineConfig

T = TypeVar("T")


@dataclass(frozen=True)
class Survey:
    config: EngineConfig  # with nothing left as "auto"
    files: tuple[Path, ...]  # the checkpoint's, all in one folder
    setting: dict[str, str | int]
    roofline: Roofline
    checkout: Path | None = None  # another commit's files, to run in place of ours


def in_child(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def write_standin(folder: Path, size: str) -> None:
    from make_standin import make_standin

    make_standin(folder, size, stop_rate=0)


def take_survey(config: EngineConfig) -> Survey:
    from bench import machine
    from bench.cost import step_cost
    from vox_tts.voxcpm.config import read_config
    from vox_tts.voxcpm.device import pick_device, pick_dtype
    from vox_tts.voxcpm.weights import find_checkpoint

    device = pick_device(config.device)
    dtype = pick_dtype(config.dtype, device)
    checkpoint = find_checkpoint(config.model)
    config = replace(config, device=str(device), dtype=str(dtype).removeprefix("torch."))
    weight_bytes = machine.bytes_a_weight(checkpoint, device, dtype)
    cost = step_cost(read_config(checkpoint.config), config.timesteps, weight_bytes)
    return Survey(
        config,
        (checkpoint.config, checkpoint.tokenizer, checkpoint.vae, checkpoint.model),
        {"model": checkpoint.name, **machine.describe(device), "dtype": config.dtype, "timesteps": config.timesteps},
        Roofline(
            bandwidth=machine.bandwidth(device),
            arithmetic=machine.arithmetic(device, dtype),
            step_bytes=cost.bytes,
            step_flop=cost.flop,
        ),
    )


def run_subject(name: str, survey: Survey, plan: Plan) -> Run:
    """A subject that can't start, or is killed for its memory, does not take the others' figures with it."""
    for path in survey.files:  # into the page cache, so that no subject waits for the disk
        with path.open("rb", buffering=0) as file:
            while file.read(2**24):
                pass
    print(f"{name}: starting", file=sys.stderr, flush=True)
    try:
        return in_child(_run_makers if name == MAKERS else _run_ours, name, survey, plan, time.time())
    except Exception as error:
        return Run(outcomes=[], notes=[], failure=describe(error))


def _run_ours(name: str, survey: Survey, plan: Plan, launched: float) -> Run:
    if survey.checkout:
        import_from(survey.checkout)
    from bench.ours import Ours

    with closing(Ours(survey.config, plan.most_streams)) as ours:
        return _measure(name, ours, survey.config, plan, launched)


def _run_makers(name: str, survey: Survey, plan: Plan, launched: float) -> Run:
    os.environ["TQDM_DISABLE"] = "1"
    from bench.makers import Makers
    from oracle import load_oracle

    config = survey.config
    oracle = load_oracle(survey.files[0].parent, config.dtype, config.device)
    with tempfile.TemporaryDirectory() as scratch:
        return _measure(name, Makers(oracle, config.timesteps, Path(scratch)), config, plan, launched)


def _measure(name: str, subject: Subject, config: EngineConfig, plan: Plan, launched: float) -> Run:
    import torch

    startup = time.time() - launched  # the one clock that two processes are sure to share
    run = run_cases(name, subject, plan)
    on_device = torch.cuda.max_memory_reserved(config.device) if config.device.startswith("cuda") else None
    run["footprint"] = Footprint(startup=startup, peak_resident=_peak_resident(), peak_device=on_device)
    return run


def _peak_resident() -> int:
    """Linux's own figure where there is one, because its `ru_maxrss` starts from the parent's."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
