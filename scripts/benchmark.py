"""Measure speech: our engine in-process, OpenBMB's package beside it, or any OpenAI-compatible server.

    python scripts/benchmark.py                          # on a full-size stand-in, made on the spot
    python scripts/benchmark.py --model standins/full --makers --cases plain:1,8 reference both
    python scripts/benchmark.py --beside main --cases plain:1,8
    python scripts/benchmark.py --kernels fused plain --cases plain:1,8,64
    python scripts/benchmark.py --quantization int8 --loras 4 --cases plain:1,4
    python scripts/benchmark.py --url http://127.0.0.1:8000 --voices plain new --streams 1 8 --requests 40
    python scripts/benchmark.py --http-overhead          # on a tiny stand-in, made on the spot
    python scripts/benchmark.py --host --beside main     # the server's own cost, over a pretend device

In-process it needs only torch, triton, numpy, safetensors and tokenizers. Start-up runs from the launch of a subject's
process until it is ready to speak: imports and loading, and for us graph capture and a warm-up patch too.
Exits 0 if all was measured or skipped, 1 if something failed, and 2 if nothing could be run.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

from bench import provenance
from bench.checkout import check_out
from bench.flags import parse_arguments, plan_from
from bench.in_process import Survey, in_child, run_subject, take_survey, write_loras, write_standin
from bench.remote import Address, RemoteServer
from bench.report import render
from bench.results import MAKERS, OURS, Results, has_failure, save, speeds_of, unequal_cases
from bench.runner import run_cases
from bench.subject import BenchmarkError
from bench.workload import Case, Plan, RequestFactory
from vox_tts.engine import EngineConfig
from vox_tts.errors import LoadError


def main(arguments: Sequence[str]) -> int:
    try:
        args = parse_arguments(arguments, description=__doc__)
        if args.plot_from:
            _replot(args)
            return 0
        results = Results(
            command=provenance.command(arguments),
            date=date.today().isoformat(),
            setting=provenance.host(),
            versions=provenance.versions(),
            runs={},
        )
        _measure(args, results)
    except (BenchmarkError, LoadError) as error:
        print(f"benchmark.py: {error}", file=sys.stderr)
        return 2

    print(f"\n{render(results)}\n\nThe figures are in {args.json}.")
    runs = results["runs"]
    if any(speeds_of(run) for run in runs.values()):
        _plot(args, results)
    if any(has_failure(run) for run in runs.values()) or unequal_cases(runs):
        return 1
    return 0


def _measure(args: argparse.Namespace, results: Results) -> None:
    """Fill in `results`. They are saved after each subject, so that an interruption loses little."""
    if args.host is not None:
        _measure_host(args, results)
        return

    plan = plan_from(args)
    results["setting"] |= {"patches": plan.patches, "seed": plan.seed}
    if args.url:
        _measure_server(args, plan, results)
        if not args.model:
            return
    with tempfile.TemporaryDirectory() as scratch:
        if args.http_overhead:
            _measure_overhead(args, plan, Path(scratch), results)
        else:
            _measure_in_process(args, plan, Path(scratch), results)


def _measure_host(args: argparse.Namespace, results: Results) -> None:
    from bench.host.run import measure_host  # which needs the server's libraries

    (streams,) = args.streams
    results["setting"] |= {"streams": streams, "seconds": args.seconds, "rounds": args.rounds}
    results["host"] = measure_host(args.host, args.beside, streams, args.seconds, args.rounds)
    save(results, args.json)


def _measure_server(args: argparse.Namespace, plan: Plan, results: Results) -> None:
    address = Address(args.url, args.api_key, args.url_model, args.voice, args.sample_rate, args.timeout)
    first_request = RequestFactory(plan, Case("plain"), "check").request("plain", patches=2)
    with closing(RemoteServer(address, plan.most_streams)) as server:
        server.check(first_request)
        results["runs"][args.label] = run_cases(args.label, server, plan)
    save(results, args.json)


def _measure_overhead(args: argparse.Namespace, plan: Plan, scratch: Path, results: Results) -> None:
    if not find_spec("vox_serving"):
        raise BenchmarkError("--http-overhead runs `vox-tts serve`, so the project must be installed.")
    from bench.overhead import measure_overhead

    survey = _survey(args, scratch, standin_size="tiny")
    results["setting"] |= survey.setting
    results["http_overhead"] = measure_overhead(survey.config, plan)
    save(results, args.json)


def _measure_in_process(args: argparse.Namespace, plan: Plan, scratch: Path, results: Results) -> None:
    """Measure our engine in each way that was asked for, then the other commit's, and then OpenBMB's package."""
    checkout = check_out(args.beside, scratch) if args.beside else None  # first, so that a wrong name fails at once
    survey = _survey(args, scratch, standin_size="full")
    results["setting"] |= survey.setting
    results["roofline"] = survey.roofline

    subjects = {OURS: survey}
    for kernels in args.kernels[1:]:
        config = replace(survey.config, kernels=kernels)
        subjects[f"{OURS} {kernels}"] = replace(survey, config=config)
    if args.quantization:
        config = replace(survey.config, quantization=args.quantization)
        subjects[f"{OURS} {args.quantization}"] = replace(survey, config=config)
    if args.loras:
        config = replace(survey.config, named_loras=in_child(write_loras, scratch, survey.files[0].parent, args.loras))
        subjects[f"{OURS} {args.loras} LoRAs"] = replace(survey, config=config)
    if checkout:
        config = replace(survey.config, dtype=args.dtype)  # it has its own idea of `--dtype auto`
        subjects[args.beside] = replace(survey, config=config, checkout=checkout)
    if args.makers:
        subjects[MAKERS] = survey

    for name, subject_survey in subjects.items():
        results["runs"][name] = run_subject(name, subject_survey, plan)
        save(results, args.json)


def _survey(args: argparse.Namespace, scratch: Path, standin_size: str) -> Survey:
    """Survey the device and `--model`. Without that flag, make a stand-in in `scratch` first."""
    model = args.model
    if not model:
        print(f"Making a {standin_size} stand-in.", file=sys.stderr, flush=True)
        model = scratch / f"{standin_size}-stand-in"
        in_child(write_standin, model, standin_size)
    config = EngineConfig(
        str(model),
        device=args.device,
        dtype=args.dtype,
        timesteps=args.timesteps,
        kernels=args.kernels[0],
        enforce_eager=args.enforce_eager,
    )
    return in_child(take_survey, config)


def _plot(args: argparse.Namespace, results: Results) -> None:
    try:
        from bench.plot import plot
    except ImportError:
        print(f"No plot without matplotlib. Where it is installed, run: scripts/benchmark.py --plot-from {args.json}")
    else:
        plot(results, args.plot)
        print(f"The plot is in {args.plot}.")


def _replot(args: argparse.Namespace) -> None:
    """Print and plot the results of an earlier run."""
    try:
        results = json.loads(args.json.read_bytes())
        text = render(results)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BenchmarkError(f"{args.json} can't be read as this script's results: {error}") from error
    print(text, end="\n\n")
    _plot(args, results)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
