"""Measure speech: our engine in-process, OpenBMB's package beside it, or any OpenAI-compatible server.

    python scripts/benchmark.py                          # on a full-size stand-in, made on the spot
    python scripts/benchmark.py --model standins/full --makers --cases plain:1,8 reference both
    python scripts/benchmark.py --beside main --cases plain:1,8
    python scripts/benchmark.py --kernels fused plain --cases plain:1,8,64
    python scripts/benchmark.py --url http://127.0.0.1:8000 --voices plain new --streams 1 8 --requests 40
    python scripts/benchmark.py --http-overhead          # on a tiny stand-in, made on the spot
    python scripts/benchmark.py --host --beside main     # the server's own cost, over a pretend device

In-process it needs only torch, triton, numpy, safetensors and tokenizers. Start-up runs from the launch of a subject's
process until it is ready to speak: imports and loading, and for us graph capture and a warm-up patch too.
Exits 0 if all was measured or skipped, 1 if something failed, and 2 if nothing could be run.
"""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn, get_args

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

from bench import provenance
from bench.checkout import check_out
from bench.local import Survey, in_child, run_subject, take_survey, write_standin
from bench.peer import Address, Peer
from bench.report import render, unequal_cases
from bench.results import MAKERS, OURS, Results, save
from bench.subject import BenchmarkError
from bench.trial import run_cases
from bench.workload import KINDS, MAX_PATCHES, Case, Plan, Script
from vox_tts.engine import EngineConfig, Kernels
from vox_tts.errors import LoadError

MAX_STREAMS = 512


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BenchmarkError(message)


def within(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high:,}")
        return int(text)

    return parse


def parse_case(text: str) -> tuple[str, list[int]]:
    kind, colon, streams = text.partition(":")
    if kind not in KINDS:
        raise argparse.ArgumentTypeError(f"{kind!r} is none of {', '.join(KINDS)}")
    if kind == "stutter":
        if colon:
            raise argparse.ArgumentTypeError("stutter takes no number of streams")
        return kind, [1]
    return kind, list(map(within(1, MAX_STREAMS), streams.split(","))) if colon else []


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False)
    add = parser.add_argument_group("in-process").add_argument
    add("--model", help="a folder or hub id")
    add("--makers", action="store_true", help="also run OpenBMB's voxcpm package on it")
    add("--device", default="auto")
    add("--dtype", default="auto")
    add("--timesteps", type=within(2, 100), default=10)
    add("--kernels", nargs="+", choices=get_args(Kernels), default=["auto"], help="several run in turn")
    add("--enforce-eager", action="store_true", help="no CUDA graphs")
    add("--beside", metavar="COMMIT", help="also run this commit's engine, or with --host its server")
    add("--http-overhead", action="store_true", help="instead of the cases, time what `vox-tts serve` adds")

    add = parser.add_argument_group("a server").add_argument
    add("--url")
    add("--api-key")
    add("--url-model", help="the model to ask for (default: the one that it lists)")
    add("--voice", default="default", help="the voice to ask for")
    add("--sample-rate", type=within(1_000, 384_000), help="of its pcm, if it names none (default: its wav's)")
    add("--timeout", type=within(1, 86_400), default=600, help="seconds of silence before a request fails")
    add("--label", default="server", help="its name in the results")

    add = parser.add_argument_group("the host's work").add_argument
    add("--host", nargs="*", metavar="WORD", help="instead of the cases, the loads with such a name (default: all)")
    add("--seconds", type=within(1, 60), default=4, help="of each load (default: 4)")
    add("--rounds", type=within(1, 25), default=1, help="of each load, whose median is given (default: 1)")

    add = parser.add_argument_group("the work").add_argument
    kinds = "".join(f"\n  {kind:10} {meaning}" for kind, meaning in KINDS.items())
    cases = f"each a kind, or a kind with its own streams, as in plain:1,8 (default: plain reference){kinds}"
    add("--cases", "--voices", nargs="+", type=parse_case, metavar="CASE", help=cases)
    add("--streams", nargs="+", type=within(1, MAX_STREAMS), help="requests sent at once (default: 1; host: 64)")
    add("--patches", type=within(2, MAX_PATCHES), default=12, help="of 160 ms, in each request (default: 12)")
    add("--requests", type=within(1, 5_000), help="in each case, rounded up to whole waves (default: 3; overhead: 200)")

    add = parser.add_argument_group("the results").add_argument
    add("--json", type=Path, help="default: benchmark.json")
    add("--plot", type=Path, help="default: beside the JSON, as .png")
    add("--plot-from", type=Path, metavar="JSON", help="measure nothing; print and plot these results")

    args = parser.parse_args(arguments)
    args.json = args.plot_from or args.json or Path("benchmark.json")
    args.plot = args.plot or args.json.parent / f"{args.json.stem}.png"
    args.streams = args.streams or [1 if args.host is None else 64]
    if args.host is not None and (args.url or args.model or args.makers or args.cases or args.http_overhead):
        parser.error("--host can't be combined with --url, --model, --makers, --cases or --http-overhead")
    if args.host is not None and args.streams[1:]:
        parser.error("--host takes one number of --streams")
    if args.beside in (OURS, MAKERS, args.label):
        parser.error(f"--beside {args.beside} is the name of another subject")
    if args.http_overhead and (args.url or args.makers or args.beside or args.cases or args.kernels[1:]):
        parser.error("--http-overhead can't be combined with --url, --makers, --beside, --cases or several --kernels")
    if args.url and not args.model and (args.makers or args.beside or args.kernels != ["auto"] or args.enforce_eager):
        parser.error("with --url, --makers, --beside, --kernels and --enforce-eager need --model")
    if args.label in (OURS, MAKERS):
        parser.error(f"--label {args.label} is the name of an in-process subject")
    if args.plot.suffix not in (".png", ".svg", ".pdf") or args.plot == args.json:
        parser.error("--plot must end in .png, .svg or .pdf, and differ from --json")
    for path in (args.json, args.plot):  # now, and not after a quarter of an hour
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"{path} must name a file in a folder that exists")
    return args


def plan_from(args: argparse.Namespace) -> Plan:
    chosen = args.cases or [("plain", []), ("reference", [])]
    cases = dict.fromkeys(Case(kind, number) for kind, streams in chosen for number in streams or args.streams)
    return Plan(tuple(cases), args.patches, args.requests or (200 if args.http_overhead else 3), random.getrandbits(30))


def measure(args: argparse.Namespace, results: Results) -> None:
    """Fills in `results`, and saves them after each subject, so that an interruption loses little."""
    if args.host is not None:
        from bench.host.run import measure_host

        results["setting"] |= {"streams": args.streams[0], "seconds": args.seconds, "rounds": args.rounds}
        results["host"] = measure_host(args.host, args.beside, args.streams[0], args.seconds, args.rounds)
        save(results, args.json)
        return
    plan = plan_from(args)
    results["setting"] |= {"patches": plan.patches, "seed": plan.seed}
    with ExitStack() as stack:
        if args.url:
            address = Address(args.url, args.api_key, args.url_model, args.voice, args.sample_rate, args.timeout)
            with closing(Peer(address, plan.most_streams)) as peer:
                peer.check(Script(plan, Case("plain"), "check").request("plain", patches=2))
                results["runs"][args.label] = run_cases(args.label, peer, plan)
            save(results, args.json)
            if not args.model:
                return

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        checkout = check_out(args.beside, scratch) if args.beside else None
        survey = _survey(args, scratch)
        results["setting"] |= survey.setting
        if args.http_overhead:
            if not find_spec("vox_serving"):
                raise BenchmarkError("--http-overhead runs `vox-tts serve`, so the project must be installed.")
            from bench.overhead import measure_overhead

            results["http_overhead"] = measure_overhead(survey.config, plan)
            save(results, args.json)
            return
        results["roofline"] = survey.roofline
        subjects = {OURS: survey}
        for kernels in args.kernels[1:]:
            subjects[f"{OURS} {kernels}"] = replace(survey, config=replace(survey.config, kernels=kernels))
        if checkout:  # with its own idea of `--dtype auto`
            subjects[args.beside] = replace(survey, config=replace(survey.config, dtype=args.dtype), checkout=checkout)
        if args.makers:
            subjects[MAKERS] = survey
        for name, setting in subjects.items():
            results["runs"][name] = run_subject(name, setting, plan)
            save(results, args.json)


def _survey(args: argparse.Namespace, scratch: Path) -> Survey:
    if not (model := args.model):
        size = "tiny" if args.http_overhead else "full"
        print(f"Making a {size} stand-in.", file=sys.stderr, flush=True)
        model = scratch / f"{size}-stand-in"
        in_child(write_standin, model, size)
    flags = {name: getattr(args, name) for name in ("device", "dtype", "timesteps", "enforce_eager")}
    config = EngineConfig(str(model), kernels=args.kernels[0], **flags)
    return in_child(take_survey, config)


def draw(results: Results, args: argparse.Namespace) -> None:
    try:
        from bench.plot import plot
    except ImportError:
        print(f"No plot without matplotlib. Where it is installed, run: scripts/benchmark.py --plot-from {args.json}")
    else:
        plot(results, args.plot)
        print(f"The plot is in {args.plot}.")


def replot(args: argparse.Namespace) -> None:
    try:
        results = json.loads(args.json.read_bytes())
        text = render(results)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BenchmarkError(f"{args.json} can't be read as this script's results: {error}") from error
    print(text, end="\n\n")
    draw(results, args)


def main(arguments: Sequence[str]) -> int:
    try:
        args = parse_arguments(arguments)
        if args.plot_from:
            replot(args)
            return 0
        results = Results(
            command=provenance.command(arguments),
            date=date.today().isoformat(),
            setting=provenance.host(),
            versions=provenance.versions(),
            runs={},
        )
        measure(args, results)
    except (BenchmarkError, LoadError) as error:
        print(f"benchmark.py: {error}", file=sys.stderr)
        return 2

    print(f"\n{render(results)}\n\nThe figures are in {args.json}.")
    runs = results["runs"]
    outcomes = [outcome for run in runs.values() for outcome in run["outcomes"]]
    if any("speed" in outcome for outcome in outcomes):
        draw(results, args)
    failed = any("failure" in run for run in runs.values()) or any(outcome["failures"] for outcome in outcomes)
    return int(failed or bool(unequal_cases(runs)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
