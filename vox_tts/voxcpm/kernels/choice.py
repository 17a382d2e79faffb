"""What `--kernels` comes to on this machine: which cases run fused, and why the others don't."""

import os
import shutil
import sysconfig
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import torch

from vox_tts.errors import LoadError, summarize
from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.kernels import cache
from vox_tts.voxcpm.kernels.cards import Card
from vox_tts.voxcpm.kernels.cases import Case, cases_for, describe, takes_widths
from vox_tts.voxcpm.kernels.tiles import Plan, for_interpreter, layouts
from vox_tts.voxcpm.kernels.verdict import Request, Verdict, recall_or_try
from vox_tts.voxcpm.lora import Lora
from vox_tts.voxcpm.model import Model

_OLDEST_TRITON = (3, 6)


@dataclass(frozen=True)
class Choice:
    plan: Plan
    reason: str | None = None  # why some or all of the model runs on the plain operators
    verdict: Verdict = field(default_factory=dict)
    chain: frozenset[Case] = frozenset()  # the cases that use dependent launch

    @property
    def name(self) -> Literal["fused", "mixed", "plain"]:
        return "plain" if not self.plan else "mixed" if self.reason else "fused"

    def apply(self, plain: Model) -> Model:
        if not self.plan:
            return plain
        from vox_tts.voxcpm.kernels.networks import fuse

        return fuse(plain, self.plan, chain=self.chain)

    def attempts(self) -> list[Self]:
        """This choice, and if it has dependent launch, then the same without."""
        return [self, replace(self, chain=frozenset())] if self.chain else [self]

    def noting(self, lora: Lora | None) -> Self:
        """Once the model is built, which is when a LoRA's layers are merged or not."""
        if not (self.plan and lora and lora.kept_apart):
            return self
        note = f"{lora.kept_apart} layers keep the LoRA's factors apart"
        return replace(self, reason=f"{self.reason}; {note}" if self.reason else note)


def choose(kernels: str, config: ModelConfig, device: torch.device, dtype: torch.dtype, streams: int) -> Choice:
    """Call it before the model is loaded, so that the trial has the card's time and memory to itself."""
    if kernels == "plain":
        return Choice({}, "--kernels plain was given")
    insist, needed = kernels == "fused", cases_for(streams)
    plan: Plan = {}
    verdict: Verdict = {}
    chain: set[Case] = set()
    faults: dict[Case, str] = {}
    if obstacle := find_obstacle(device, dtype, may_interpret=insist):
        faults = dict.fromkeys(needed, obstacle)
    elif unfit := [case for case in needed if not takes_widths(config, case.network)]:
        faults = dict.fromkeys(unfit, "the kernels don't take this model's widths")

    cases = [case for case in needed if case not in faults]
    if device.type != "cuda":
        plan = {case: for_interpreter(config, case) for case in cases}
    elif cases and not (insist and faults):
        card = Card.of(device)
        tuned = cache.load_tiles(card, config, cases)
        candidates = {case: [tuned[case]] if case in tuned else layouts(config, case, card) for case in cases}
        verdict = recall_or_try(Request(config, device, dtype, candidates, card.can_chain), card)
        for case, outcome in verdict.items():
            if outcome.fault:
                faults[case] = f"the kernels are not trusted, as {outcome.fault}"
            elif insist or outcome.best_speed_up > 1:
                plan[case] = candidates[case][outcome.layout]
                if outcome.gains_from_chaining:
                    chain.add(case)
            else:
                faults[case] = "the plain operators are faster"

    if insist and faults:
        raise refusal(_explain(faults, needed))
    return Choice(plan, _explain(faults, needed) or None, verdict, frozenset(chain))


def refusal(reason: str) -> LoadError:
    return LoadError(f"--kernels fused can't be used: {reason}. --kernels auto falls back by itself.")


def find_obstacle(device: torch.device, dtype: torch.dtype, may_interpret: bool = False) -> str | None:
    """What rules the kernels out, whatever the model."""
    if device.type != "cuda" and not (may_interpret and device.type == "cpu"):
        return "the kernels need an NVIDIA GPU"
    try:
        import triton

        if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
            return f"the kernels need Triton {'.'.join(map(str, _OLDEST_TRITON))} or later, not {triton.__version__}"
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
    by_fault = defaultdict(list)
    for case, fault in faults.items():
        by_fault[fault].append(case)
    return "; ".join(
        fault if len(cases) == len(needed) else f"{describe(cases)}: {fault}" for fault, cases in by_fault.items()
    )
