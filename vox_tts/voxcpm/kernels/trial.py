"""Whether the kernels are right on this card, and how fast, in each case. `verdict.py` runs this as a program."""

import os
import pickle
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import triton
from torch import Tensor

from vox_tts.errors import summarize
from vox_tts.utils import files
from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.device import claim_gpu, is_out_of_memory
from vox_tts.voxcpm.graphs import worst_row_error
from vox_tts.voxcpm.kernels.cases import Case, Network
from vox_tts.voxcpm.kernels.networks import fuse
from vox_tts.voxcpm.kernels.ops.launch import compile_only, compiling_in_parallel
from vox_tts.voxcpm.kernels.thin import outputs, prepare, thin_models
from vox_tts.voxcpm.kernels.tiles import Tiles
from vox_tts.voxcpm.kernels.timing import best_times, capture_for
from vox_tts.voxcpm.kernels.verdict import TRY_AGAIN, Outcome, Request, Verdict, fastest
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS

_ERROR_RATIO = 1.5  # to the plain form's error. The kernels round less often, so theirs should be the smaller
_DECODER_ERROR = 3e-3  # its plain form is fp32 itself, and its kernels multiply in TF32
# Positions at which one key too few, or too many, shows: the first, the end of a block of the cache, and the last.
_EDGES = (0, 127, MAX_POSITIONS - 1)
_CHAINED_REPLAYS = 16  # in which a race between two kernels can show


def is_compile_error(error: Exception) -> bool:
    """Triton's front end and assembler have error classes. The passes between them have only their words."""
    return isinstance(error, triton.TritonError) or "PassManager" in str(error)


class Trial:
    def __init__(self, config: ModelConfig, device: torch.device, dtype: torch.dtype) -> None:
        if device.type == "cuda":
            claim_gpu(device)
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False  # fp32 is the truth
            triton.runtime.driver.active.get_current_target()  # builds Triton's own C module, or says why it can't
        self.plain, self._exact = thin_models(config, device, dtype)

    def compile(self, candidates: list[tuple[Case, Tiles]], chained: bool = False) -> None:
        """Side by side, to save time. What fails here fails again, with its cause, when it is run."""
        with compiling_in_parallel(ignore_errors=True):
            for case, tiles in candidates:
                model = fuse(self.plain, {case: tiles}, compile_only, chain=[case] if chained else [])
                with suppress(torch.OutOfMemoryError):
                    outputs(model, case.network, case.fewest_rows)

    def judge_layouts(self, case: Case, layouts: list[Tiles]) -> list[Outcome]:
        return [replace(self.judge(case, tiles), layout=number) for number, tiles in enumerate(layouts)]

    def judge(self, case: Case, tiles: Tiles) -> Outcome:
        """Raises what may have spoilt the device, such as an illegal access."""
        fused = fuse(self.plain, {case: tiles})
        try:
            edges = _EDGES if case.network in ("lm", "prefill") else ()
            # Tiles partly filled, and then full.
            for rows, start in dict.fromkeys([*((case.fewest_rows, at) for at in (*edges, None)), (case.rows, None)]):
                if (outcome := self.compare(fused, case.network, rows, start)).fault:
                    return outcome
            if not self._keeps_nan(fused, case.network, case.fewest_rows):
                return replace(outcome, fault="they lose or spread a NaN")
            plain_time, fused_time = self.time(case, [self.plain, fused])
        except triton.OutOfResources as error:
            return Outcome(f"a tile needs more {error.name} than the card has")
        except Exception as error:
            if is_compile_error(error):  # one that quotes the source ends with its cause
                return Outcome(f"one fails to compile ({str(error).strip().splitlines()[-1].strip()})")
            if is_out_of_memory(error):
                return Outcome("the card had too little free memory to try them", lasting=False)
            raise
        return replace(outcome, speed_up=plain_time / fused_time)

    def judge_chaining(self, case: Case, tiles: Tiles) -> float:
        """The speed-up from dependent launch. Raises if that changes a bit, since a race in one case may be in all."""
        usual = fuse(self.plain, {case: tiles})
        chained = fuse(self.plain, {case: tiles}, chain=[case])
        for rows in {case.fewest_rows, case.rows}:
            expected = self._replayed(usual, case.network, rows)
            if not all(map(torch.equal, self._replayed(chained, case.network, rows), expected)):
                raise RuntimeError(f"dependent launch changes the results of {case.network} at {rows} rows")
        usual_time, chained_time = self.time(case, [usual, chained])
        return usual_time / chained_time

    def time(self, case: Case, models: list[Model]) -> list[float]:
        """Seconds for each, at the case's most rows."""
        call = prepare(self.plain, *case)
        return best_times([partial(call.run, model) for model in models], self.plain.device)

    def compare(self, fused: Model, network: Network, rows: int, start: int | None = None) -> Outcome:
        truth, plain, got = (
            prepare(model, network, rows, start, stale=model is fused).run(model)
            for model in (self._exact, self.plain, fused)
        )
        error = worst_row_error(got, truth)
        allowed = _DECODER_ERROR if network == "decoder" else _ERROR_RATIO * worst_row_error(plain, truth)
        allowed = max(allowed, 1e-5)  # the order of a sum, where the plain form is fp32
        return Outcome(None if error <= allowed else "their error is too large", error=error, allowed_error=allowed)

    def _replayed(self, model: Model, network: Network, rows: int) -> Iterator[Tensor]:
        """The outputs of a graph's replays, each until the next. Python's launches are too far apart to overlap."""
        call, latest = prepare(model, network, rows), list[Tensor]()

        def run() -> None:
            latest[:] = call.run(model)

        capture = capture_for(model.device)
        replay = capture(run)
        for _ in range(_CHAINED_REPLAYS):
            call.first_input.neg_()  # so that what the last replay left is the wrong value to read
            replay()
            yield from latest

    def _keeps_nan(self, fused: Model, network: Network, rows: int) -> bool:
        """A NaN that became a number would pass for speech, and one that left its row would spoil another's."""
        results = []
        for model in (self._exact, fused):
            call = prepare(model, network, rows)
            call.first_input[0] = torch.nan
            results.append([tensor.isnan() for tensor in call.run(model)])
        return all(map(torch.equal, *results))


def _verdicts(trial: Trial, request: Request) -> Iterator[Verdict]:
    """The verdict without dependent launch, and then with it, so that a crash in the second leaves the first."""
    trial.compile([(case, tiles) for case, layouts in request.layouts.items() for tiles in layouts])
    outcomes = {case: trial.judge_layouts(case, layouts) for case, layouts in request.layouts.items()}
    yield {case: fastest(each) for case, each in outcomes.items()}
    if not request.chain:
        return
    # Both layouts, since it changes what each of them loses: the gaps between launches, or the wait for weights.
    sound = [(case, outcome.layout) for case, each in outcomes.items() for outcome in each if not outcome.fault]
    trial.compile([(case, request.layouts[case][layout]) for case, layout in sound], chained=True)
    for case, layout in sound:
        speed_up = trial.judge_chaining(case, request.layouts[case][layout])
        outcomes[case][layout] = replace(outcomes[case][layout], chained_speed_up=speed_up)
    yield {case: fastest(each) for case, each in outcomes.items()}


@torch.inference_mode()
def main(question: Path, answer: Path) -> int:
    trial = None
    try:
        request: Request = pickle.loads(question.read_bytes())
        trial = Trial(request.config, request.device, request.dtype)
        for verdict in _verdicts(trial, request):
            with files.writing(answer) as file:
                pickle.dump(verdict, file)
    except Exception as error:
        traceback.print_exc()
        print(summarize(error), file=sys.stderr, flush=True)
        return TRY_AGAIN if trial is None or isinstance(error, OSError) or is_out_of_memory(error) else 1
    return 0


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(TRY_AGAIN)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os._exit(main(*map(Path, sys.argv[1:])))  # at once: a spoilt device can hang or crash the libraries' clean-up
