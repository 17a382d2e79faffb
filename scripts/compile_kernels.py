"""Compile every fused kernel for GPUs that need not be there, and report what the compiler made.

    python scripts/compile_kernels.py                # for a card of each kind, from Ampere to Blackwell
    python scripts/compile_kernels.py 90 --chained
    python scripts/compile_kernels.py 86 --lora --int8

The kernels are those of the released widths in bf16, in each layout that the card's trial would try. Exits 1 if one
takes more shared memory than the card has, or spills registers.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

import triton
from triton.backends.compiler import GPUTarget

from count_operators import counting, pretend_model
from make_standin import config_document
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.kernels.cards import CARDS, Card
from vox_tts.voxcpm.kernels.cases import BASE, CASES, Variant
from vox_tts.voxcpm.kernels.networks import fuse
from vox_tts.voxcpm.kernels.ops.launch import Grid, chained, compile_only, compiling_in_parallel
from vox_tts.voxcpm.kernels.random_networks import shallow_config
from vox_tts.voxcpm.kernels.tiles import layouts
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.warm_up import warm_up

BY_CAPABILITY = {card.capability: card for card in CARDS.values()}


@dataclass(frozen=True)
class AbsentGpu:
    """As much of Triton's driver as compiling needs."""

    capability: int

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self) -> int:
        return self.capability  # Triton keeps each device's kernels apart

    def get_current_stream(self, device: int) -> int:
        return 0


class Compiler:
    """A way to launch that runs nothing, and keeps what it has compiled."""

    def __init__(self, capability: int) -> None:
        triton.runtime.driver.set_active(AbsentGpu(capability))
        self._functions: dict[str, Any] = {}
        self._capability = capability

    def __call__(self, kernel: Any, grid: Grid) -> Callable[..., object]:
        self._functions[kernel.__name__] = kernel
        return compile_only(kernel, grid)

    def kernels(self) -> list[Any]:
        """Return every variant that has been compiled, from Triton's own caches."""
        compiled: list[Any] = []
        for function in self._functions.values():
            variants, *_ = function.device_caches[self._capability]
            compiled += variants.values()
        return compiled


class Usage(NamedTuple):
    """What a compiled kernel takes of a multiprocessor."""

    shared: int  # bytes
    registers: int  # of each thread
    spilled: int  # bytes of each thread's stack


def usage(kernel: Any) -> Usage:
    cubin = next(path for name, path in kernel.metadata_group.items() if name.endswith(".cubin"))
    report = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin], text=True)
    registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", report)[0]
    return Usage(kernel.metadata.shared, int(registers), int(stack))


def fused_model(launch: Any, card: Card, layout: int, variant: Variant = BASE) -> Model:
    """Return a model without weights, whose every case has this layout of the card's."""
    config = shallow_config(parse_config(config_document("full")))
    plan = {case: layouts(config, case, card)[layout] for case in CASES}
    with counting():
        return fuse(pretend_model(config, 3, variant), plan, launch)


def report(card: Card, kernels: Iterable[Any]) -> bool:
    """Print each kernel's largest usage over its variants, and return whether all fit the card."""
    by_name = defaultdict(list)
    passed = True
    for kernel in kernels:
        by_name[kernel.name].append(usage(kernel))
    for name, variants in sorted(by_name.items()):
        most = Usage(*map(max, zip(*variants, strict=True)))
        fits = most.shared <= card.shared and not most.spilled
        figures = f"{len(variants):9}{most.shared / 1024:12.0f}{most.registers:11}{most.spilled:9}"
        print(f"{'ok' if fits else 'FAIL':5}sm_{card.capability:<5}{name:16}{figures}", flush=True)
        passed &= fits
    return passed


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("capability", type=int, nargs="*", help="such as 90, for sm_90")
    parser.add_argument("--chained", action="store_true", help="for dependent launch, which needs 90 or more")
    parser.add_argument("--lora", action="store_true", help="for a model that keeps LoRAs apart")
    parser.add_argument("--int8", action="store_true", help="for --quantization int8")
    args = parser.parse_args(arguments)
    known = [card.capability for card in CARDS.values() if card.can_chain or not args.chained]
    if triton.knobs.runtime.interpret or not set(args.capability) <= set(known):
        parser.error(f"TRITON_INTERPRET must be unset, and each capability one of {known}")

    print(f"{f'Triton {triton.__version__}':29}{'Variants':>9}{'Shared KiB':>12}{'Registers':>11}{'Spilled':>9}")
    passed = True
    for capability in args.capability or known:
        card = BY_CAPABILITY[capability]
        compiler = Compiler(capability)
        launch = chained(compiler) if args.chained else compiler
        for layout in (0, -1):
            model = fused_model(launch, card, layout, Variant(args.lora, args.int8))
            with compiling_in_parallel(), counting():
                warm_up(model, streams=max(case.rows for case in CASES if case.network == "lm"))
        passed &= report(card, compiler.kernels())
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
