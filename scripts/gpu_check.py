"""Check the engine on an NVIDIA GPU: the kernels, graphs against eager, batched against solo, and a step's time.

    python scripts/gpu_check.py                           # on a full-size stand-in, made on the spot
    python scripts/gpu_check.py --model openbmb/VoxCPM2
    python scripts/gpu_check.py --kernels fused --tune --profile
    python scripts/gpu_check.py --dtype bfloat16 --quantization int8 --loras 4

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

from make_standin import make_loras, make_standin
from vox_tts.engine import PATCH_SECONDS, Clip, Kernels, Quantization, Reference, Samples, Segment
from vox_tts.errors import LoadError
from vox_tts.voxcpm.config import read_config
from vox_tts.voxcpm.device import DTYPES, claim_gpu, pick_device, seeded_generator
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
from vox_tts.voxcpm.kernels.cases import Network, Variant, describe
from vox_tts.voxcpm.kernels.choice import choose
from vox_tts.voxcpm.kernels.random_networks import outputs
from vox_tts.voxcpm.kernels.tiles import Plan
from vox_tts.voxcpm.kernels.timing import best_times
from vox_tts.voxcpm.kernels.verdict import Verdict
from vox_tts.voxcpm.lora import Lora, read_loras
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
NETWORK_TOLERANCE = 5e-2  # between a network's fused and plain forms, in bf16
DECODER_TOLERANCE = 3e-3  # between the decoder's, in TF32 and in fp32
# bf16 runs drift apart, so there only a stream's first patch can be compared.
COMPARED_PATCHES = {torch.float32: 4, torch.bfloat16: 1}


@dataclass(frozen=True)
class Finding:
    """One line of the report."""

    passed: bool
    text: str


def check(
    model: Model, tokenizer: Tokenizer, streams: int, new_capture: Callable[[], Capture] | None
) -> Iterator[Finding]:
    """Check a model's graphs and its batching, and time its steps."""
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
    """Report the trial's outcomes."""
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
    """Compare fused with plain on the checkpoint's own weights and all its layers, which the trial never sees."""
    first_cases: dict[Network, int] = {}
    for network, rows in plan:
        first_cases.setdefault(network, rows)
    for network, rows in first_cases.items():
        error = worst_row_error(outputs(fused, network, rows), outputs(plain, network, rows))
        bound = DECODER_TOLERANCE if network == "decoder" else NETWORK_TOLERANCE
        yield Finding(error <= bound, f"fused against plain, {network} at {rows} rows: {error:.1e}")


def check_chaining(unchained: Model, chained: Model, streams: int, capture: Capture) -> Iterator[Finding]:
    """Check that dependent launch changes no bit over 30 steps of the whole model, and time what it gains."""
    for rows in sorted({1, streams}):
        expected = _busy_slots(unchained, rows)
        actual = _busy_slots(chained, rows)
        steps = [partial(step, unchained, expected), partial(step, chained, actual)]
        replays = [capture(run) for run in steps]
        same = True
        for _ in range(30):
            for replay in replays:
                replay()
            same &= torch.equal(actual.outputs, expected.outputs)
            same &= all(map(torch.equal, actual.carried, expected.carried))
        before, after = best_times(steps, unchained.device)
        bits = "the same bits" if same else "other bits"
        yield Finding(same, f"dependent launch at {rows} streams: {bits}, {before * 1e3:.2f} to {after * 1e3:.2f} ms")


def profile_step(model: Model, streams: int) -> Iterator[Finding]:
    """List the kernels that take most of a step."""
    for rows in sorted({1, streams}):
        slots = _busy_slots(model, rows)
        with torch.profiler.profile() as profiler:
            step(model, slots)
            slots.audio.cpu()  # waits for the device
        table = profiler.key_averages().table(sort_by="self_device_time_total", row_limit=15)
        yield Finding(True, f"profile of an eager step at {rows} streams:\n{table}")


def _busy_slots(model: Model, rows: int) -> Slots:
    """Return seeded streams that are 200 positions into their speech."""
    slots = Slots.allocate(model, rows)
    generator = seeded_generator(model.device, 0)
    for tensor in (slots.kv, slots.patch, slots.noise):
        tensor.normal_(generator=generator)
    slots.token.fill_(PATCH)
    slots.position.fill_(200)
    slots.lora.random_(1 + model.named_loras, generator=generator)
    slots.cfg.fill_(2)
    return slots.view(slice(None), 256)


def check_graphs(graphs: Graphs[Buffers]) -> Iterator[Finding]:
    """Compare each graph with the eager call, both full and as empty as it can be."""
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
            replayed = graphs.probe(live, partial(graphs, rows, span))
            error = worst_row_error(replayed, graphs.probe(live, eager))
            subject = f"graph against eager, {graphs.name} of {rows} in {bucket} rows over {span} positions"
            yield Finding(error <= REPLAY_TOLERANCE[graphs.model.dtype], f"{subject}: {error:.1e}")


def check_batching(runner: Runner, tokenizer: Tokenizer, streams: int) -> Iterator[Finding]:
    """Compare each request's first patches in a changing batch with those that it gets alone."""
    dtype = runner.model.dtype
    patches = COMPARED_PATCHES[dtype]
    errors = []
    for number, heard in enumerate(_speak_in_a_batch(runner, tokenizer, streams, max(streams, patches))):
        batched = np.concatenate(heard[:patches])
        row = _admit(runner, tokenizer, number)
        solo = np.concatenate([runner.step()[row].audio for _ in range(patches)])
        runner.release(row)
        errors.append(float(np.linalg.norm(batched - solo) / np.linalg.norm(solo)))
    median = float(np.median(errors))
    worst = float(np.max(errors))
    yield Finding(median <= MEDIAN_TOLERANCE[dtype], f"batched against solo, median of {len(errors)}: {median:.1e}")
    yield Finding(worst <= WORST_TOLERANCE[dtype], f"batched against solo, worst of {len(errors)}: {worst:.1e}")


def _speak_in_a_batch(runner: Runner, tokenizer: Tokenizer, streams: int, patches: int) -> list[list[Samples]]:
    """Return the patches of twice as many requests as there are streams.

    One joins at each step until the batch is full; then the oldest leaves at each step, and a new one joins.
    """
    requests = 2 * streams
    heard: list[list[Samples]] = []
    live: dict[Row, list[Samples]] = {}
    while len(heard) < requests or live:
        if len(heard) < requests and len(live) < streams:
            row = _admit(runner, tokenizer, len(heard))
            live[row] = []
            heard.append(live[row])
        for row, patch in runner.step().items():
            live[row].append(patch.audio)
            if len(live[row]) == patches:
                runner.release(row)
                del live[row]
    return heard


def time_steps(runner: Runner, tokenizer: Tokenizer, streams: int, repeats: int = 10) -> Iterator[Finding]:
    """Time a new prompt's first audio, and then a step of each bucket, with the host's part of it."""
    segment = Segment("A length of text that has not been seen yet.")
    prompt = build_prompt(segment, tokenizer, runner.model.config.input_samples_per_patch)
    start = time.perf_counter()
    rows = [runner.admit(prompt, seed=0, cfg=2.0)]
    runner.step()
    yield Finding(True, f"first audio for a new prompt: {(time.perf_counter() - start) * 1000:.1f} ms")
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
    """Admit request `number`, which has its own text length, seed, cfg and clip. Prompts and LoRAs take turns."""
    config = runner.model.config
    noise = np.random.default_rng(number).normal(0, 0.1, config.vae.input_rate + 999 * number)
    clip = Clip(noise.astype(np.float32))
    references = [None, Reference(clip), Reference(clip, "你好。", "continuation"), Reference(clip, "Hello.", "both")]
    segment = Segment("Good evening. 图书馆明天上午开门。" * (1 + number % 3), reference=references[number % 4])
    prompt = build_prompt(segment, tokenizer, config.input_samples_per_patch)
    prompt = replace(prompt, lora=number % (1 + runner.model.named_loras))
    return runner.admit(prompt, seed=number, cfg=1.5 + number % 3 / 2)


def check_setting(
    checkpoint: Checkpoint,
    loras: list[Lora],
    device: torch.device,
    dtype: torch.dtype,
    kernels: str,
    args: argparse.Namespace,
) -> Iterator[Finding]:
    """Run every check for one dtype and one value of `--kernels`."""
    config = read_config(checkpoint.config)
    variant = Variant(has_loras=bool(loras), is_quantized=bool(args.quantization))
    # `fused` would raise at a fault, so `auto` goes first, to make each fault a finding.
    choice = choose("auto" if kernels == "fused" else kernels, config, device, dtype, args.max_streams, variant)
    yield from check_kernels(choice.verdict, device.type == "cuda" and Card.of(device).can_chain)
    if kernels == "fused":
        try:
            choice = choose(kernels, config, device, dtype, args.max_streams, variant)
        except LoadError as error:
            yield Finding(False, str(error))
            return
    yield Finding(kernels == "plain" or bool(choice.plan), f"kernels: {choice.name} ({choice.reason or 'all of them'})")

    plain = load_model(checkpoint, config, device, dtype, timesteps=10, loras=loras, quantize=variant.is_quantized)
    model = choice.apply(plain)
    warm_up(model, args.max_streams)
    if choice.plan:
        yield from check_networks(model, plain, choice.plan)
    new_capture = None if args.enforce_eager else CudaCapture
    yield from check(model, Tokenizer(checkpoint.tokenizer), args.max_streams, new_capture)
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
    add("--quantization", choices=get_args(Quantization))
    add("--loras", type=int, default=0, metavar="N", help="load N random named LoRAs")
    add("--enforce-eager", action="store_true", help="no CUDA graphs")
    add("--max-streams", type=int, default=16)
    add("--tune", action="store_true", help="first do what `vox-tts tune` does")
    add("--profile", action="store_true", help="list the kernels that take most of a step")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    settings = []
    for dtype in args.dtype:
        kinds = args.kernels if dtype == "bfloat16" else ["plain"]  # the fused kernels take only bf16
        settings += [(dtype, kernels) for kernels in kinds]

    failures = 0
    try:
        device = pick_device(args.device)
        if device.type != "cuda":
            parser.error("--device must be an NVIDIA GPU")
        claim_gpu(device)
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
            if not args.model:
                make_standin(Path(scratch), "full")
            checkpoint = find_checkpoint(args.model or scratch)
            loras = read_loras(None, make_loras(Path(scratch), checkpoint.model.parent, args.loras))
            if args.tune:
                from vox_tts.voxcpm.kernels.tuner import tune

                tune(read_config(checkpoint.config), device, args.max_streams)
            for dtype, kernels in settings:
                torch.cuda.empty_cache()  # the trial's process needs the room
                for finding in check_setting(checkpoint, loras, device, DTYPES[dtype], kernels, args):
                    print(f"{'ok  ' if finding.passed else 'FAIL'} {dtype} {kernels} {finding.text}", flush=True)
                    if not finding.passed:
                        failures += 1
    except LoadError as error:
        print(f"Nothing was checked. {error}", file=sys.stderr)
        return 2
    print(f"{failures} checks failed." if failures else "All checks passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
