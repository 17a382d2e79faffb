"""Check the engine on an NVIDIA GPU: graphs against eager, batched against solo, and the time of a step.

    python scripts/gpu_check.py                           # on a full-size stand-in, made on the spot
    python scripts/gpu_check.py --model openbmb/VoxCPM2

Needs only torch, numpy, safetensors and tokenizers. Exits 0 if all is well, 1 if not, and 2 without a GPU.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

import numpy as np
import torch

from make_standin import make_standin
from vox_tts.engine import PATCH_SECONDS, Clip, Reference, Samples, Segment
from vox_tts.errors import LoadError
from vox_tts.voxcpm.config import read_config
from vox_tts.voxcpm.device import DTYPES, claim_gpu, pick_device
from vox_tts.voxcpm.fusion import Fuser, unfused
from vox_tts.voxcpm.graphs import (
    PIECE_BUCKETS,
    REPLAY_TOLERANCE,
    SPAN_BUCKETS,
    Buffers,
    Capture,
    CudaCapture,
    Graphs,
    PrefillGraphs,
    StepGraphs,
    row_buckets,
    worst_row_error,
)
from vox_tts.voxcpm.model import Model, load_model
from vox_tts.voxcpm.prompt import build_prompt
from vox_tts.voxcpm.runner import Row, Runner
from vox_tts.voxcpm.state import Piece, Slots
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.weights import find_checkpoint

# Relative L2 between runs at different batch sizes, whose kernels sum in different orders. That can tip a tie
# in the quantiser and carry one request well away, so only the median is held tight. A row that reads
# another's state is off by about 1.
MEDIAN_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15}
WORST_TOLERANCE = {torch.float32: 0.3, torch.bfloat16: 0.5}
# bf16 runs drift apart, so there only a stream's first patch can be compared.
COMPARED_PATCHES = {torch.float32: 4, torch.bfloat16: 1}


@dataclass(frozen=True)
class Finding:
    passed: bool
    text: str


def check(
    model: Model, tokenizer: Tokenizer, streams: int, new_capture: Callable[[], Capture], fuser: Fuser | None = None
) -> Iterator[Finding]:
    yield from check_graphs(StepGraphs(model, Slots.allocate(model, streams), new_capture()))
    piece = Piece.allocate(model, max(PIECE_BUCKETS), Slots.allocate(model, 1).kv)
    yield from check_graphs(PrefillGraphs(model, piece, new_capture()))
    runner = Runner(model, streams, new_capture())
    if fuser:
        fuser.settle()
        yield Finding(fuser.failure is None, f"compiled kernels against plain ones: {fuser.failure or 'passed'}")
    yield Finding(not runner.prefill_eager_reason, f"the runner's path: {runner.prefill_eager_reason or 'graphs'}")
    yield from check_batching(runner, tokenizer, streams)
    yield from time_steps(runner, tokenizer, streams)


def check_graphs(graphs: Graphs[Buffers]) -> Iterator[Finding]:
    outcome = graphs.eager_reason or "passed"
    yield Finding(graphs.eager_reason is None, f"capture and start-up check, {graphs.name}: {outcome}")
    for (smaller, bucket), span in product(pairwise([0, *graphs.buckets()]), SPAN_BUCKETS):
        for rows in sorted({smaller + 1, bucket}):  # as empty as the bucket gets, and full
            graphs.buffers.clear()
            live = graphs.buffers.view(slice(rows), span)
            eager = partial(graphs.run, graphs.buffers.view(slice(bucket), span))  # the graph's shapes, so its kernels
            error = worst_row_error(graphs.probe(live, partial(graphs, rows, span)), graphs.probe(live, eager))
            subject = f"graph against eager, {graphs.name} of {rows} in {bucket} rows over {span} positions"
            yield Finding(error <= REPLAY_TOLERANCE[graphs.model.dtype], f"{subject}: {error:.1e}")


def check_batching(runner: Runner, tokenizer: Tokenizer, streams: int) -> Iterator[Finding]:
    """One stream joins each step until the batch is full; then the oldest leaves each step, and a new one joins."""
    patches = COMPARED_PATCHES[runner.model.dtype]
    live: dict[Row, int] = {}
    heard: list[list[Samples]] = []
    while len(heard) < 2 * streams or live:
        if len(heard) < 2 * streams and len(live) < streams:
            live[_admit(runner, tokenizer, len(heard))] = len(heard)
            heard.append([])
        for row, patch in runner.step().items():
            heard[live[row]].append(patch.audio)
            if len(heard[live[row]]) == max(streams, patches):
                runner.release(row)
                del live[row]

    errors = []
    for number, batched in enumerate(heard):
        row = _admit(runner, tokenizer, number)
        solo = np.concatenate([runner.step()[row].audio for _ in range(patches)])
        runner.release(row)
        errors.append(float(np.linalg.norm(np.concatenate(batched[:patches]) - solo) / np.linalg.norm(solo)))
    for name, error, bounds in (
        ("median", float(np.median(errors)), MEDIAN_TOLERANCE),
        ("worst", float(np.max(errors)), WORST_TOLERANCE),
    ):
        yield Finding(
            error <= bounds[runner.model.dtype], f"batched against solo, {name} of {len(errors)}: {error:.1e}"
        )


def time_steps(runner: Runner, tokenizer: Tokenizer, streams: int, repeats: int = 10) -> Iterator[Finding]:
    prompt = build_prompt(
        Segment("A length of text that has not been seen yet."), tokenizer, runner.model.config.input_samples_per_patch
    )
    start = time.perf_counter()
    first = runner.admit(prompt, seed=0, cfg=2.0)
    runner.step()
    yield Finding(True, f"first audio for a new prompt: {(time.perf_counter() - start) * 1000:.1f} ms")
    rows = [first]
    for bucket in row_buckets(streams):
        rows += [_admit(runner, tokenizer, number) for number in range(len(rows), bucket)]
        times = [time.perf_counter()]
        for _ in range(repeats):
            runner.step()  # ends by copying the audio to the host, so the device has finished
            times.append(time.perf_counter())
        seconds = statistics.median(end - start for start, end in pairwise(times))
        speed = f"RTF {seconds / PATCH_SECONDS:.3f}, {bucket * PATCH_SECONDS / seconds:.1f} audio seconds a second"
        yield Finding(True, f"step time at {bucket} streams: {seconds * 1000:.1f} ms, {speed}")


def _admit(runner: Runner, tokenizer: Tokenizer, number: int) -> Row:
    """Each number has its own text length, seed, cfg and clip, and the four layouts take turns."""
    config = runner.model.config
    clip = Clip(np.random.default_rng(number).normal(0, 0.1, config.vae.input_rate + 999 * number).astype(np.float32))
    references = [None, Reference(clip), Reference(clip, "你好。", "continuation"), Reference(clip, "Hello.", "both")]
    segment = Segment("Good evening. 图书馆明天上午开门。" * (1 + number % 3), reference=references[number % 4])
    prompt = build_prompt(segment, tokenizer, config.input_samples_per_patch)
    return runner.admit(prompt, seed=number, cfg=1.5 + number % 3 / 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="a hub id or folder")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N")
    parser.add_argument("--dtype", choices=DTYPES, nargs="+", default=list(DTYPES), help="default: both in turn")
    parser.add_argument("--max-streams", type=int, default=16)
    parser.add_argument("--compile", action="store_true", help="with the kernels of `vox-tts serve --compile`")
    args = parser.parse_args()

    failures = 0
    try:
        if (device := pick_device(args.device)).type != "cuda":
            parser.error("--device must be an NVIDIA GPU")
        claim_gpu(device)
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        with tempfile.TemporaryDirectory() as standin, torch.inference_mode():
            if not args.model:
                make_standin(Path(standin), "full")
            checkpoint = find_checkpoint(args.model or standin)
            config, tokenizer = read_config(checkpoint.config), Tokenizer(checkpoint.tokenizer)
            for dtype in args.dtype:
                fuser = Fuser() if args.compile else None
                model = load_model(checkpoint, config, device, DTYPES[dtype], timesteps=10, fused=fuser or unfused)
                for finding in check(model, tokenizer, args.max_streams, CudaCapture, fuser):
                    print(f"{'ok  ' if finding.passed else 'FAIL'} {dtype} {finding.text}", flush=True)
                    failures += not finding.passed
                del model
    except LoadError as error:
        print(f"Nothing was checked. {error}", file=sys.stderr)
        return 2
    print(f"{failures} checks failed." if failures else "All checks passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
