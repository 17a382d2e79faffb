"""The trial: whether the kernels are right on this card, and how fast. `verdict.py` runs it as a program."""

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
from vox_tts.voxcpm.kernels.cases import BASE, Case, Network, Variant
from vox_tts.voxcpm.kernels.networks import fuse
from vox_tts.voxcpm.kernels.ops.launch import compile_only, compiling_in_parallel
from vox_tts.voxcpm.kernels.random_networks import outputs, prepare, random_models
from vox_tts.voxcpm.kernels.tiles import Tiles
from vox_tts.voxcpm.kernels.timing import best_times, capture_for
from vox_tts.voxcpm.kernels.verdict import TRY_AGAIN, Outcome, TrialRequest, Verdict, fastest
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS

_ERROR_RATIO = 1.5  # to the plain form's error. The kernels round less often, so theirs should be the smaller
_DECODER_ERROR = 3e-3  # its plain form is fp32 itself, and its kernels multiply in TF32
_LEAST_ERROR = 1e-5  # from the order of a sum, where the plain form is fp32
# Positions at which one key too few, or too many, shows: the first, the end of a block of the cache, and the last.
_EDGES = (0, 127, MAX_POSITIONS - 1)
_CHAINED_REPLAYS = 16  # in which a race between two kernels can show


def is_compile_error(error: Exception) -> bool:
    """Return whether Triton's compiler raised it. Its middle passes have no error class, only their words."""
    return isinstance(error, triton.TritonError) or "PassManager" in str(error)


class Trial:
    """Compares and times the fused and the plain form of each case, on random networks."""

    def __init__(self, config: ModelConfig, device: torch.device, dtype: torch.dtype, variant: Variant = BASE) -> None:
        if device.type == "cuda":
            claim_gpu(device)
            torch.backends.cuda.matmul.allow_tf32 = False  # fp32 is the truth
            torch.backends.cudnn.allow_tf32 = False
            triton.runtime.driver.active.get_current_target()  # builds Triton's own C module, or says why it can't
        self.plain, self._exact = random_models(config, device, dtype, variant=variant)

    def compile(self, candidates: list[tuple[Case, Tiles]], chained: bool = False) -> None:
        """Compile the candidates' kernels in parallel. What fails here fails again, with its cause, when it is run."""
        with compiling_in_parallel(ignore_errors=True):
            for case, tiles in candidates:
                chain = [case] if chained else []
                model = fuse(self.plain, {case: tiles}, compile_only, chain)
                with suppress(torch.OutOfMemoryError):
                    outputs(model, case.network, case.fewest_rows)

    def judge_layouts(self, case: Case, layouts: list[Tiles]) -> list[Outcome]:
        return [replace(self.judge(case, tiles), layout=number) for number, tiles in enumerate(layouts)]

    def judge(self, case: Case, tiles: Tiles) -> Outcome:
        """Check and time one layout of a case. Raises what may have spoilt the device, such as an illegal access."""
        fused = fuse(self.plain, {case: tiles})
        try:
            for rows, start in _probes(case):
                outcome = self.compare(fused, case.network, rows, start)
                if outcome.fault:
                    return outcome
            if not self._keeps_nan(fused, case.network, case.fewest_rows):
                return replace(outcome, fault="they lose or spread a NaN")
            plain_time, fused_time = self.time(case, [self.plain, fused])
        except triton.OutOfResources as error:
            return Outcome(f"a tile needs more {error.name} than the card has")
        except Exception as error:
            if is_compile_error(error):
                cause = str(error).strip().splitlines()[-1].strip()  # one that quotes the source ends with that
                return Outcome(f"one fails to compile ({cause})")
            if is_out_of_memory(error):
                return Outcome("the card had too little free memory to try them", lasting=False)
            raise
        return replace(outcome, speed_up=plain_time / fused_time)

    def judge_chaining(self, case: Case, tiles: Tiles) -> float:
        """Return dependent launch's speed-up. Raises if it changes a bit, since a race in one case may be in all."""
        usual = fuse(self.plain, {case: tiles})
        chained = fuse(self.plain, {case: tiles}, chain=[case])
        for rows in {case.fewest_rows, case.rows}:
            expected = self._replayed(usual, case.network, rows)
            actual = self._replayed(chained, case.network, rows)
            if not all(map(torch.equal, actual, expected)):
                raise RuntimeError(f"dependent launch changes the results of {case.network} at {rows} rows")
        usual_time, chained_time = self.time(case, [usual, chained])
        return usual_time / chained_time

    def time(self, case: Case, models: list[Model]) -> list[float]:
        """Return each model's seconds, at the case's most rows."""
        call = prepare(self.plain, case.network, case.rows)
        return best_times([partial(call.run, model) for model in models], self.plain.device)

    def compare(self, fused: Model, network: Network, rows: int, start: int | None = None) -> Outcome:
        """Compare the fused network's error from fp32 with the plain one's."""
        truth = prepare(self._exact, network, rows, start).run(self._exact)
        plain = prepare(self.plain, network, rows, start).run(self.plain)
        got = prepare(fused, network, rows, start, stale=True).run(fused)
        error = worst_row_error(got, truth)
        if network == "decoder":
            allowed = _DECODER_ERROR
        else:
            allowed = max(_ERROR_RATIO * worst_row_error(plain, truth), _LEAST_ERROR)
        fault = None if error <= allowed else "their error is too large"
        return Outcome(fault, error=error, allowed_error=allowed)

    def _replayed(self, model: Model, network: Network, rows: int) -> Iterator[Tensor]:
        """Yield a graph's outputs, each valid until its next replay. Python's launches are too far apart to overlap."""
        call = prepare(model, network, rows)
        latest: list[Tensor] = []

        def run() -> None:
            latest[:] = call.run(model)

        capture = capture_for(model.device)
        replay = capture(run)
        for _ in range(_CHAINED_REPLAYS):
            call.first_input.neg_()  # so that what the last replay left is the wrong value to read
            replay()
            yield from latest

    def _keeps_nan(self, fused: Model, network: Network, rows: int) -> bool:
        """Return whether a NaN in one row ends up where it does in fp32.

        One that became a number would pass for speech, and one that left its row would spoil another's.
        """
        results = []
        for model in (self._exact, fused):
            call = prepare(model, network, rows)
            call.first_input[0] = torch.nan
            results.append([tensor.isnan() for tensor in call.run(model)])
        return all(map(torch.equal, *results))


def _probes(case: Case) -> list[tuple[int, int | None]]:
    """Return the rows and first positions at which a case is compared: with tiles partly filled, and then full."""
    probes: list[tuple[int, int | None]] = []
    if case.network in ("lm", "prefill"):
        probes += [(case.fewest_rows, position) for position in _EDGES]
    probes += [(rows, None) for rows in sorted({case.fewest_rows, case.rows})]
    return probes


def _verdicts(trial: Trial, request: TrialRequest) -> Iterator[Verdict]:
    """Yield the verdict without dependent launch, and then with it, so that a crash in the second leaves the first."""
    candidates = [(case, tiles) for case, layouts in request.layouts.items() for tiles in layouts]
    trial.compile(candidates)
    outcomes = {case: trial.judge_layouts(case, layouts) for case, layouts in request.layouts.items()}
    yield {case: fastest(each) for case, each in outcomes.items()}
    if not request.chain:
        return
    # Every sound layout is tried again, since dependent launch changes what each of them loses: the gaps between
    # launches, or the wait for weights.
    sound = []
    for case, each in outcomes.items():
        sound += [(case, outcome.layout) for outcome in each if not outcome.fault]
    trial.compile([(case, request.layouts[case][layout]) for case, layout in sound], chained=True)
    for case, layout in sound:
        speed_up = trial.judge_chaining(case, request.layouts[case][layout])
        outcomes[case][layout] = replace(outcomes[case][layout], chained_speed_up=speed_up)
    yield {case: fastest(each) for case, each in outcomes.items()}


@torch.inference_mode()
def main(question: Path, answer: Path) -> int:
    """Read the pickled request, write each verdict as it is reached, and return the exit status."""
    trial = None
    try:
        request: TrialRequest = pickle.loads(question.read_bytes())
        trial = Trial(request.config, request.device, request.dtype, request.variant)
        for verdict in _verdicts(trial, request):
            with files.writing(answer) as file:
                pickle.dump(verdict, file)
    except Exception as error:
        traceback.print_exc()
        print(summarize(error), file=sys.stderr, flush=True)
        is_machines_fault = trial is None or isinstance(error, OSError) or is_out_of_memory(error)
        return TRY_AGAIN if is_machines_fault else 1
    return 0


def _exit_with_parent() -> None:
    """End this process when its input closes, which is when its parent dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(TRY_AGAIN)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    status = main(question=Path(sys.argv[1]), answer=Path(sys.argv[2]))
    os._exit(status)  # at once: a spoilt device can hang or crash the libraries' clean-up
