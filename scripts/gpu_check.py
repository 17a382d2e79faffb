"""Check the engine on an NVIDIA GPU: the kernels, graphs against eager, batched against solo, and a step's time.

    python scripts/gpu_check.py                           # on a full-size stand-in, made on the spot
    python scripts/gpu_check.py --model openbmb/VoxCPM2
    python scripts/gpu_check.py --kernels fused --tune --profile

Needs only torch, triton, numpy, safetensors and tokenizers. Exits 0 if all is well, 1 if not, and 2 without a GPU.
"""

import argparse
import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import get_args

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

import numpy as np
import torch

from make_standin import make_standin
from vox_tts.engine import PATCH_SECONDS, Clip, Kernels, Reference, Samples, Segment
from vox_tts.errors import LoadError
from vox_tts.voxcpm.config import read_config
from vox_tts.voxcpm.device import DTYPES, claim_gpu, pick_device
from vox_tts.voxcpm.graphs import (
    PIECE_BUCKETS,
    REPLAY_TOLERANCE,
    Buffers,
    Capture,
    CudaCapture,
    Graphs,
    PrefillGraphs,
    StepGraphs,
    row_buckets,
    worst_row_error,
)
from vox_tts.voxcpm.kernels.cards import Card
from vox_tts.voxcpm.kernels.cases import describe
from vox_tts.voxcpm.kernels.choice import choose
from vox_tts.voxcpm.kernels.thin import outputs
from vox_tts.voxcpm.kernels.tiles import Plan
from vox_tts.voxcpm.kernels.verdict import Verdict
from vox_tts.voxcpm.model import Model, load_model
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.prompt import build_prompt
from vox_tts.voxcpm.runner import Row, Runner
from vox_tts.voxcpm.state import BLOCK, PrefillBuffers, Slots
from vox_tts.voxcpm.step import step
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.warm_up import warm_up
from vox_tts.voxcpm.weights import Checkpoint, find_checkpoint

# Relative L2 between runs at different batch sizes, whose kernels sum in different orders. That can tip a tie
# in the quantiser and carry one request well away, so only the median is held tight. A row that reads
# another's state is off by about 1.
MEDIAN_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15}
WORST_TOLERANCE = {torch.float32: 0.3, torch.bfloat16: 0.5}
NETWORK_TOLERANCE, DECODER_TOLERANCE = 5e-2, 3e-3  # between two bf16 forms of a network; and for TF32
# bf16 runs drift apart, so there only a stream's first patch can be compared.
COMPARED_PATCHES = {torch.float32: 4, torch.bfloat16: 1}


@dataclass(frozen=True)
class Finding:
    passed: bool
    text: str


def check(
    model: Model, tokenizer: Tokenizer, streams: int, new_capture: Callable[[], Capture] | None
) -> Iterator[Finding]:
    if new_capture:
        yield from check_graphs(StepGraphs(model, Slots.allocate(model, streams), new_capture()))
        pieces = PrefillBuffers.allocate(model, max(PIECE_BUCKETS), Slots.allocate(model, 2).kv)
        yield from check_graphs(PrefillGraphs(model, pieces, new_capture()))
    runner = Runner(model, streams, new_capture() if new_capture else None)
    if new_capture:
        yield Finding(not runner.prefill_eager_reason, f"the runner's path: {runner.prefill_eager_reason or 'graphs'}")
    yield from check_batching(runner, tokenizer, streams)
    yield from time_steps(runner, tokenizer, streams)


def check_kernels(verdict: Verdict, can_chain: bool) -> Iterator[Finding]:
    for case, outcome in verdict.items():
        layout = "norms apart" if outcome.layout else "first layout"
        notes = [outcome.fault or f"{outcome.speed_up:.2f} times the plain speed, {layout}"]
        if outcome.error is not None:
            notes.append(f"error {outcome.error:.1e}, of {outcome.allowed_error:.1e} allowed")
        if outcome.chained_speed_up:
            notes.append(f"{outcome.chained_speed_up:.2f} times that with dependent launch")
        yield Finding(not outcome.fault, f"kernels' trial, {describe([case])}: {'; '.join(notes)}")
    if can_chain and verdict:
        passed = any(outcome.chained_speed_up for outcome in verdict.values())
        yield Finding(passed, f"kernels' trial, dependent launch: {'the same bits' if passed else 'failed'}")


def check_networks(fused: Model, plain: Model, plan: Plan) -> Iterator[Finding]:
    """On the checkpoint's own weights and all its layers, which the trial never sees."""
    for network, rows in dict(reversed(plan.keys())).items():  # each network's first case
        error = worst_row_error(outputs(fused, network, rows), outputs(plain, network, rows))
        bound = DECODER_TOLERANCE if network == "decoder" else NETWORK_TOLERANCE
        yield Finding(error <= bound, f"fused against plain, {network} at {rows} rows: {error:.1e}")


def check_chaining(unchained: Model, chained: Model, streams: int, capture: Capture) -> Iterator[Finding]:
    """Whether dependent launch changes a bit over 30 steps of the whole model, and what it gains."""
    from vox_tts.voxcpm.kernels.timing import best_times

    for rows in sorted({1, streams}):
        states = [_busy_slots(model, rows) for model in (unchained, chained)]
        steps = [partial(step, model, slots) for model, slots in zip((unchained, chained), states, strict=True)]
        replays, same = list(map(capture, steps)), True
        for _ in range(30):
            for replay in replays:
                replay()
            same &= all(map(torch.equal, *((*slots.carried, slots.outputs) for slots in states)))
        times = " to ".join(f"{seconds * 1000:.2f}" for seconds in best_times(steps, unchained.device))
        yield Finding(same, f"dependent launch at {rows} streams: {'the same' if same else 'other'} bits, {times} ms")


def profile_step(model: Model, streams: int) -> Iterator[Finding]:
    for rows in sorted({1, streams}):
        slots = _busy_slots(model, rows)
        with torch.profiler.profile() as profiler:
            step(model, slots)
            slots.audio.cpu()  # waits for the device
        table = profiler.key_averages().table(sort_by="self_device_time_total", row_limit=15)
        yield Finding(True, f"profile of an eager step at {rows} streams:\n{table}")


def _busy_slots(model: Model, rows: int) -> Slots:
    slots, generator = Slots.allocate(model, rows), torch.Generator(model.device).manual_seed(0)
    for tensor in (slots.kv, slots.patch, slots.noise):
        tensor.normal_(generator=generator)
    for tensor, value in ((slots.token, PATCH), (slots.position, 200), (slots.cfg, 2)):
        tensor.fill_(value)
    return slots.view(slice(None), 256)


def check_graphs(graphs: Graphs[Buffers]) -> Iterator[Finding]:
    outcome = graphs.eager_reason or "passed"
    yield Finding(graphs.eager_reason is None, f"capture and start-up check, {graphs.name}: {outcome}")
    if graphs.eager_reason:  # there are no graphs to compare
        return
    for smaller, bucket in pairwise([0, *graphs.buckets()]):
        emptiest = smaller + (BLOCK if isinstance(graphs, PrefillGraphs) else 1)
        for span, rows in product(graphs.spans(bucket), sorted({emptiest, bucket})):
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


def check_setting(
    checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, kernels: str, args: argparse.Namespace
) -> Iterator[Finding]:
    config = read_config(checkpoint.config)
    setting = config, device, dtype, args.max_streams
    choice = choose("auto" if kernels == "fused" else kernels, *setting)  # so that each fault is a finding
    yield from check_kernels(choice.verdict, device.type == "cuda" and Card.of(device).can_chain)
    if kernels == "fused":
        try:
            choice = choose(kernels, *setting)
        except LoadError as error:
            yield Finding(False, str(error))
            return
    yield Finding(kernels == "plain" or bool(choice.plan), f"kernels: {choice.name} ({choice.reason or 'all of them'})")

    plain = load_model(checkpoint, config, device, dtype, timesteps=10)
    warm_up(model := choice.apply(plain), args.max_streams)
    if choice.plan:
        yield from check_networks(model, plain, choice.plan)
    yield from check(
        model, Tokenizer(checkpoint.tokenizer), args.max_streams, None if args.enforce_eager else CudaCapture
    )
    if args.profile:
        yield from profile_step(model, args.max_streams)
    if choice.chain:
        unchained = replace(choice, chain=frozenset()).apply(plain)
        yield from check_chaining(unchained, model, args.max_streams, CudaCapture())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--model", help="a hub id or folder")
    add("--device", default="cuda", help="cuda or cuda:N")
    add("--dtype", choices=DTYPES, nargs="+", default=["bfloat16", "float32"], help="default: both in turn")
    add("--kernels", choices=get_args(Kernels), nargs="+", default=["auto", "plain"], help="default: auto, then plain")
    add("--enforce-eager", action="store_true", help="no CUDA graphs")
    add("--max-streams", type=int, default=16)
    add("--tune", action="store_true", help="first do what `vox-tts tune` does")
    add("--profile", action="store_true", help="list the kernels that take most of a step")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    # The fused kernels take only bf16.
    settings = dict.fromkeys((d, k if d == "bfloat16" else "plain") for d, k in product(args.dtype, args.kernels))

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
            if args.tune:
                from vox_tts.voxcpm.kernels.tuner import tune

                tune(read_config(checkpoint.config), device, args.max_streams)
            for dtype, kernels in settings:
                torch.cuda.empty_cache()  # the trial's process needs the room
                for finding in check_setting(checkpoint, device, DTYPES[dtype], kernels, args):
                    print(f"{'ok  ' if finding.passed else 'FAIL'} {dtype} {kernels} {finding.text}", flush=True)
                    failures += not finding.passed
    except LoadError as error:
        print(f"Nothing was checked. {error}", file=sys.stderr)
        return 2
    print(f"{failures} checks failed." if failures else "All checks passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
