"""The work that loads the model: a survey of the device, and the in-process subjects.

Each piece runs in a child process, so that its time and memory are its own.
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
from bench.runner import run_cases
from bench.subject import Subject, describe
from bench.workload import Plan
from vox_tts.engine import EngineConfig

T = TypeVar("T")


@dataclass(frozen=True)
class Survey:
    """What is found out about the device and the checkpoint before any subject runs."""

    config: EngineConfig  # with its device and dtype settled
    files: tuple[Path, ...]  # the checkpoint's, all in one folder
    setting: dict[str, str | int]
    roofline: Roofline
    checkout: Path | None = None  # another commit's files, to run in place of ours


def in_child(function: Callable[..., T], *arguments: object) -> T:
    """Call the function in a new process, and return its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def write_standin(folder: Path, size: str) -> None:
    """Write a stand-in that never stops by itself, so that each request makes all its patches."""
    from make_standin import make_standin

    make_standin(folder, size, stop_rate=0)


def write_loras(folder: Path, checkpoint: Path, count: int) -> dict[str, str]:
    from make_standin import make_loras

    return make_loras(folder, checkpoint, count)


def take_survey(config: EngineConfig) -> Survey:
    """Settle the config's device and dtype, find the checkpoint, and measure the roofline."""
    from bench import machine
    from bench.cost import step_cost
    from vox_tts.voxcpm.config import read_config
    from vox_tts.voxcpm.device import pick_device, pick_dtype
    from vox_tts.voxcpm.weights import find_checkpoint

    device = pick_device(config.device)
    dtype = pick_dtype(config.dtype, device)
    checkpoint = find_checkpoint(config.model)
    config = replace(config, device=str(device), dtype=str(dtype).removeprefix("torch."))
    weight_bytes = machine.bytes_per_weight(checkpoint, device, dtype)
    cost = step_cost(read_config(checkpoint.config), config.timesteps, weight_bytes)
    roofline = Roofline(
        bandwidth=machine.bandwidth(device),
        arithmetic=machine.arithmetic(device, dtype),
        step_bytes=cost.bytes,
        step_flop=cost.flop,
    )
    files = (checkpoint.config, checkpoint.tokenizer, checkpoint.vae, checkpoint.model)
    setting = {
        "model": checkpoint.name,
        **machine.describe(device),
        "dtype": config.dtype,
        "timesteps": config.timesteps,
    }
    return Survey(config, files, setting, roofline)


def run_subject(name: str, survey: Survey, plan: Plan) -> Run:
    """Measure one subject in a child. If it can't start, or is killed for its memory, that is its result."""
    for path in survey.files:
        _read_into_page_cache(path)  # so that no subject waits for the disk
    print(f"{name}: starting", file=sys.stderr, flush=True)
    run = _run_makers if name == MAKERS else _run_ours
    launched = time.time()  # the one clock that two processes are sure to share
    try:
        return in_child(run, name, survey, plan, launched)
    except Exception as error:
        return Run(outcomes=[], notes=[], failure=describe(error))


def _read_into_page_cache(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        while file.read(2**24):
            pass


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
        makers = Makers(oracle, config.timesteps, Path(scratch))
        return _measure(name, makers, config, plan, launched)


def _measure(name: str, subject: Subject, config: EngineConfig, plan: Plan, launched: float) -> Run:
    """Run the cases on a subject that has just become ready, and add its footprint."""
    import torch

    startup = time.time() - launched
    run = run_cases(name, subject, plan)
    peak_device = None
    if config.device.startswith("cuda"):
        peak_device = torch.cuda.max_memory_reserved(config.device)
    run["footprint"] = Footprint(startup=startup, peak_resident=_peak_resident(), peak_device=peak_device)
    return run


def _peak_resident() -> int:
    """Return this process's peak memory in bytes. On Linux `ru_maxrss` starts from the parent's, so /proc is read."""
    with suppress(OSError):
        match = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
        if match:
            return int(match[1]) * 1024
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
