"""The trial's verdict on a card: read from the cache, or got by running the trial.

The trial has a process of its own, where a kernel that crashes or hangs takes nothing else with it.
"""

import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.kernels import cache
from vox_tts.voxcpm.kernels.cards import Card
from vox_tts.voxcpm.kernels.cases import BASE, Case, Variant
from vox_tts.voxcpm.kernels.tiles import Tiles

logger = logging.getLogger(__name__)

TIME_LIMIT = 600  # seconds. Triton keeps what it has compiled, so a start after a timeout gets further
TRY_AGAIN = 75  # the trial's exit status where the machine stopped it, and not a kernel

# Not multiprocessing, which would import the caller's script again.
COMMAND = (sys.executable, "-P", "-m", "vox_tts.voxcpm.kernels.trial")
_DRIVER = Path("/proc/driver/nvidia/version")
_STOPPED_FROM_OUTSIDE = ("SIGHUP", "SIGINT", "SIGKILL", "SIGTERM")  # SIGKILL is also a lack of memory


@dataclass(frozen=True)
class TrialRequest:
    """What the trial is asked to judge."""

    config: ModelConfig
    device: torch.device
    dtype: torch.dtype
    layouts: dict[Case, list[Tiles]]  # of which the fastest sound one is chosen
    chain: bool = False  # whether to try dependent launch
    variant: Variant = BASE


@dataclass(frozen=True)
class Outcome:
    """What the trial found for one case."""

    fault: str | None = None  # why the kernels can't be trusted with this case
    lasting: bool = True  # whether another trial would find the same
    error: float | None = None  # relative L2 against fp32
    allowed_error: float | None = None
    speed_up: float | None = None  # over the plain operators
    layout: int = 0  # which of the case's layouts this is about
    chained_speed_up: float | None = None  # of dependent launch over the usual kind, if it gave the same bits

    @property
    def gains_from_chaining(self) -> bool:
        return self.chained_speed_up is not None and self.chained_speed_up > 1

    @property
    def best_speed_up(self) -> float:
        """The speed-up over the plain operators, with the faster kind of launch. It is 0 after a fault."""
        if self.speed_up is None:
            return 0
        if self.chained_speed_up is None:
            return self.speed_up
        return self.speed_up * max(self.chained_speed_up, 1)


Verdict = dict[Case, Outcome]


def fastest(outcomes: list[Outcome]) -> Outcome:
    """Return the fastest of a case's sound layouts. If none is sound, the first, which lasts only if they all do."""
    best = max(outcomes, key=lambda outcome: outcome.best_speed_up)
    if best.fault:
        return replace(best, lasting=all(outcome.lasting for outcome in outcomes))
    return best


def recall_or_try(request: TrialRequest, card: Card) -> Verdict:
    """Return the verdict, trying only the cases of which this card has no lasting outcome yet with these tiles."""
    path = _verdict_path(request, card)
    names = {case: f"{case}: {layouts}" for case, layouts in request.layouts.items()}
    known = _load(path)

    untried = {case: layouts for case, layouts in request.layouts.items() if names[case] not in known}
    if untried:
        logger.info("Trying the fused kernels on this card, which can take a few minutes. --kernels plain skips this.")
        for case, outcome in run_trial(replace(request, layouts=untried)).items():
            known[names[case]] = outcome
        _save(path, known)
    else:
        logger.info("The kernels have been tried on this card. To try them again, delete %s", path)

    verdict = {case: known[name] for case, name in names.items()}
    sound = [outcome for outcome in known.values() if not outcome.fault]
    if any(outcome.chained_speed_up is None for outcome in sound):
        # Dependent launch has failed in one trial, and a race in one case may be in all.
        return {case: replace(outcome, chained_speed_up=None) for case, outcome in verdict.items()}
    return verdict


def _verdict_path(request: TrialRequest, card: Card) -> Path:
    import triton

    package = Path(__file__).parents[1]  # the plain model too, since the kernels are measured against it
    source = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    driver = _DRIVER.read_bytes() if _DRIVER.exists() else None
    versions = (torch.__version__, torch.version.cuda, triton.__version__, driver)
    return cache.path_for("verdict", card, versions, source, request.config, request.dtype, request.variant)


def _load(path: Path) -> dict[str, Outcome]:
    """Return the saved outcomes, or none if the file is missing or damaged."""
    try:
        return {name: Outcome(**fields) for name, fields in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, AttributeError, TypeError):
        return {}


def _save(path: Path, outcomes: dict[str, Outcome]) -> None:
    lasting = {name: asdict(outcome) for name, outcome in outcomes.items() if outcome.lasting}
    try:
        cache.write(path, lasting)
    except OSError as error:
        logger.warning("The kernels will be tried at every start, since the verdict can't be saved: %s", error)


def run_trial(request: TrialRequest) -> Verdict:
    """Run the trial, and return once its process has gone, and its memory on the card with it."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _run_in(Path(scratch), request)
    except OSError as error:
        return dict.fromkeys(request.layouts, Outcome(f"their trial could not be run ({error})", lasting=False))


def _run_in(folder: Path, request: TrialRequest) -> Verdict:
    question = folder / "request"
    answer = folder / "verdict"
    log = folder / "log"
    question.write_bytes(pickle.dumps(request))
    # It finds the modules that this process does, and ends when its input closes, which is when this process dies.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [*COMMAND, str(question), str(answer)]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment) as child,
    ):
        try:
            status = child.wait(TIME_LIMIT)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            child.kill()
            child.wait()
    if status == 0:
        return _read(answer)
    lines = log.read_text(errors="replace").strip().splitlines()
    failure = _failure(status, lines)
    logger.warning("Not all of the kernels can be used, as %s:\n%s", failure.fault, "\n".join(lines[-30:]))
    if not answer.exists():
        return dict.fromkeys(request.layouts, failure)
    # Only dependent launch has failed, and the next start tries again unless that was the kernels' fault.
    return {case: replace(found, lasting=found.lasting and failure.lasting) for case, found in _read(answer).items()}


def _read(answer: Path) -> Verdict:
    verdict: Verdict = pickle.loads(answer.read_bytes())
    return verdict


def _failure(status: int | None, log: list[str]) -> Outcome:
    """Return the outcome of a trial that ended with this exit status, or with None, did not end."""
    if status is None:
        return Outcome(f"their trial did not end within {TIME_LIMIT} s", lasting=False)
    if status < 0:
        cause = signal.Signals(-status).name
    elif log:
        cause = log[-1][:300]
    else:
        cause = f"status {status}"
    if status == TRY_AGAIN or cause in _STOPPED_FROM_OUTSIDE:
        return Outcome(f"their trial stopped ({cause})", lasting=False)
    return Outcome(f"their trial crashed ({cause})")
