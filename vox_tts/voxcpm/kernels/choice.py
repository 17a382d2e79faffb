"""What `--kernels` comes to on this machine: which cases run fused, and why the others don't."""

import os
import shutil
import sysconfig
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import torch
from torch.torch_version import TorchVersion

from vox_tts.errors import LoadError, summarize
from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.kernels import cache
from vox_tts.voxcpm.kernels.cards import Card
from vox_tts.voxcpm.kernels.cases import BASE, Case, Variant, cases_for, describe, takes_widths
from vox_tts.voxcpm.kernels.tiles import Plan, Tiles, for_interpreter, layouts
from vox_tts.voxcpm.kernels.verdict import TrialRequest, Verdict, recall_or_try
from vox_tts.voxcpm.model import Model

_OLDEST_TRITON = "3.6"


@dataclass(frozen=True)
class Choice:
    """The cases that run fused, each with its tiles and its kind of launch."""

    plan: Plan
    reason: str | None = None  # why some or all of the model runs on the plain operators
    verdict: Verdict = field(default_factory=dict)
    chain: frozenset[Case] = frozenset()  # the cases that use dependent launch

    @property
    def name(self) -> Literal["fused", "mixed", "plain"]:
        if not self.plan:
            return "plain"
        return "mixed" if self.reason else "fused"

    def apply(self, plain: Model) -> Model:
        """Return the model that runs as chosen, on the plain one's tensors."""
        if not self.plan:
            return plain
        from vox_tts.voxcpm.kernels.networks import fuse  # needs Triton

        return fuse(plain, self.plan, chain=self.chain)

    def attempts(self) -> list[Self]:
        """Return this choice, and if it has dependent launch, then the same without."""
        if not self.chain:
            return [self]
        return [self, replace(self, chain=frozenset())]

    def fitted_to(self, plain: Model) -> Self:
        """Return this choice without the DiT's cases if its in_proj keeps a LoRA apart, which `euler` can't take."""
        plan = {case: tiles for case, tiles in self.plan.items() if case.network != "dit"}
        if plain.flow.project_in.factors is None or plan == self.plan:
            return self
        note = "dit: a LoRA adapts its in_proj"
        reason = f"{self.reason}; {note}" if self.reason else note
        return replace(self, plan=plan, reason=reason, chain=self.chain.intersection(plan))


def choose(
    kernels: str, config: ModelConfig, device: torch.device, dtype: torch.dtype, streams: int, variant: Variant = BASE
) -> Choice:
    """Decide which cases run fused. Call it before the model is loaded, so that the trial has the card to itself."""
    if kernels == "plain":
        return Choice({}, "--kernels plain was given")
    insist = kernels == "fused"
    needed = cases_for(streams)

    obstacle = find_obstacle(device, dtype, may_interpret=insist)
    if obstacle:
        faults = dict.fromkeys(needed, obstacle)
    else:
        unfit = [case for case in needed if not takes_widths(config, case.network)]
        faults = dict.fromkeys(unfit, "the kernels don't take this model's widths")
    if insist and faults:
        raise refusal(_explain(faults, needed))
    cases = [case for case in needed if case not in faults]
    if not cases:
        return Choice({}, _explain(faults, needed))
    if device.type != "cuda":  # only `--kernels fused` gets this far
        return Choice({case: for_interpreter(config, case) for case in cases})

    card = Card.of(device)
    candidates = _candidates(config, cases, card)
    verdict = recall_or_try(TrialRequest(config, device, dtype, candidates, card.can_chain, variant), card)
    plan: Plan = {}
    for case, outcome in verdict.items():
        if outcome.fault:
            faults[case] = f"the kernels are not trusted, as {outcome.fault}"
        elif insist or outcome.best_speed_up > 1:
            plan[case] = candidates[case][outcome.layout]
        else:
            faults[case] = "the plain operators are faster"
    if insist and faults:
        raise refusal(_explain(faults, needed))
    chain = frozenset(case for case in plan if verdict[case].gains_from_chaining)
    return Choice(plan, _explain(faults, needed) or None, verdict, chain)


def _candidates(config: ModelConfig, cases: list[Case], card: Card) -> dict[Case, list[Tiles]]:
    """Return the layouts that the trial chooses between: a case's tuned tiles alone, if it has them."""
    candidates = {case: layouts(config, case, card) for case in cases}
    for case, tiles in cache.load_tiles(card, config, cases).items():
        candidates[case] = [tiles]
    return candidates


def refusal(reason: str) -> LoadError:
    """Return the error with which `--kernels fused` stops the start."""
    return LoadError(f"--kernels fused can't be used: {reason}. --kernels auto falls back by itself.")


def find_obstacle(device: torch.device, dtype: torch.dtype, may_interpret: bool = False) -> str | None:
    """Return what rules the kernels out on this machine, whatever the model."""
    if device.type != "cuda" and not (may_interpret and device.type == "cpu"):
        return "the kernels need an NVIDIA GPU"
    try:
        import triton

        if TorchVersion(triton.__version__) < _OLDEST_TRITON:  # a string that compares as a version
            return f"the kernels need Triton {_OLDEST_TRITON} or later, not {triton.__version__}"
    except Exception as error:  # a damaged install can raise anything
        return f"Triton can't be imported ({summarize(error)})"

    if device.type == "cpu":
        if triton.knobs.runtime.interpret and dtype == torch.float32:
            return None
        return "the kernels need an NVIDIA GPU, or on a CPU, TRITON_INTERPRET=1 and --dtype float32"
    if triton.knobs.runtime.interpret:
        return "TRITON_INTERPRET is set, which is for --device cpu"
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return "the kernels need an NVIDIA GPU from Ampere on"
    if dtype != torch.bfloat16:  # their products would be TF32, and too large for some cards' shared memory
        return "on a GPU the kernels need --dtype bfloat16"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler, and there is no gcc, clang or CC; install the package gcc"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        python = f"python{sysconfig.get_python_version()}"
        return f"Triton needs Python's headers; install {python}-dev (Debian, Ubuntu) or {python}-devel (Fedora, RHEL)"
    return None


def _explain(faults: dict[Case, str], needed: list[Case]) -> str:
    """Return each fault once, with the cases that have it."""
    by_fault = defaultdict(list)
    for case, fault in faults.items():
        by_fault[fault].append(case)
    reasons = []
    for fault, cases in by_fault.items():
        is_everywhere = len(cases) == len(needed)
        reasons.append(fault if is_everywhere else f"{describe(cases)}: {fault}")
    return "; ".join(reasons)
