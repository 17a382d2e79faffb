"""The benchmark's command line: its flags, their defaults, and which of them go together."""

import argparse
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn, get_args

from bench.results import MAKERS, OURS
from bench.subject import BenchmarkError
from bench.workload import KINDS, MAX_PATCHES, Case, Plan
from vox_tts.engine import Kernels, Quantization

MAX_STREAMS = 512


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, with no usage."""

    def error(self, message: str) -> NoReturn:
        raise BenchmarkError(message)


def parse_arguments(arguments: Sequence[str], description: str | None = None) -> argparse.Namespace:
    """Return the flags with their defaults filled in, or raise `BenchmarkError`."""
    args = _build_parser(description).parse_args(arguments)
    args.json = args.plot_from or args.json or Path("benchmark.json")
    args.plot = args.plot or args.json.parent / f"{args.json.stem}.png"
    if not args.streams:
        args.streams = [1] if args.host is None else [64]
    _check_combinations(args)
    _check_outputs(args)
    return args


def plan_from(args: argparse.Namespace) -> Plan:
    """Return the work that the flags ask for. A case that is named twice is run once."""
    cases = []
    for kind, own_streams in args.cases or [("plain", []), ("reference", [])]:
        for streams in own_streams or args.streams:
            case = Case(kind, streams)
            if case not in cases:
                cases.append(case)
    default_requests = 200 if args.http_overhead else 3
    return Plan(tuple(cases), args.patches, args.requests or default_requests, seed=random.getrandbits(30))


def _within(low: int, high: int) -> Callable[[str], int]:
    """Return an argparse type for the whole numbers from `low` to `high`."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high:,}")
        return int(text)

    return parse


def _parse_case(text: str) -> tuple[str, list[int]]:
    """Split `plain:1,8` into its kind and its own numbers of streams, of which it may have none."""
    kind, colon, streams = text.partition(":")
    if kind not in KINDS:
        raise argparse.ArgumentTypeError(f"{kind!r} is none of {', '.join(KINDS)}")
    if kind == "stutter":
        if colon:
            raise argparse.ArgumentTypeError("stutter takes no number of streams")
        return kind, [1]
    if not colon:
        return kind, []
    parse_streams = _within(1, MAX_STREAMS)
    return kind, [parse_streams(number) for number in streams.split(",")]


def _build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = _Parser(description=description, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False)

    add = parser.add_argument_group("in-process").add_argument
    add("--model", help="a folder or hub id")
    add("--makers", action="store_true", help="also run OpenBMB's voxcpm package on it")
    add("--device", default="auto")
    add("--dtype", default="auto")
    add("--timesteps", type=_within(2, 100), default=10)
    add("--kernels", nargs="+", choices=get_args(Kernels), default=["auto"], help="several run in turn")
    add("--quantization", choices=get_args(Quantization), help="also run the engine with it")
    add("--loras", type=_within(1, 64), metavar="N", help="also run it with N random LoRAs, which take turns")
    add("--enforce-eager", action="store_true", help="no CUDA graphs")
    add("--beside", metavar="COMMIT", help="also run this commit's engine, or with --host its server")
    add("--http-overhead", action="store_true", help="instead of the cases, time what `vox-tts serve` adds")

    add = parser.add_argument_group("a server").add_argument
    add("--url")
    add("--api-key")
    add("--url-model", help="the model to ask for (default: the one that it lists)")
    add("--voice", default="default", help="the voice to ask for")
    add("--sample-rate", type=_within(1_000, 384_000), help="of its pcm, if it names none (default: its wav's)")
    add("--timeout", type=_within(1, 86_400), default=600, help="seconds of silence before a request fails")
    add("--label", default="server", help="its name in the results")

    add = parser.add_argument_group("the host's work").add_argument
    add("--host", nargs="*", metavar="WORD", help="instead of the cases, the loads with such a name (default: all)")
    add("--seconds", type=_within(1, 60), default=4, help="of each load (default: 4)")
    add("--rounds", type=_within(1, 25), default=1, help="of each load, whose median is given (default: 1)")

    add = parser.add_argument_group("the work").add_argument
    kinds = "".join(f"\n  {kind:10} {meaning}" for kind, meaning in KINDS.items())
    cases_help = f"each a kind, or a kind with its own streams, as in plain:1,8 (default: plain reference){kinds}"
    add("--cases", "--voices", nargs="+", type=_parse_case, metavar="CASE", help=cases_help)
    add("--streams", nargs="+", type=_within(1, MAX_STREAMS), help="requests sent at once (default: 1; host: 64)")
    add("--patches", type=_within(2, MAX_PATCHES), default=12, help="of 160 ms, in each request (default: 12)")
    add(
        "--requests", type=_within(1, 5_000), help="in each case, rounded up to whole waves (default: 3; overhead: 200)"
    )

    add = parser.add_argument_group("the results").add_argument
    add("--json", type=Path, help="default: benchmark.json")
    add("--plot", type=Path, help="default: beside the JSON, as .png")
    add("--plot-from", type=Path, metavar="JSON", help="measure nothing; print and plot these results")
    return parser


def _check_combinations(args: argparse.Namespace) -> None:
    """Refuse flags that would be ignored, and subjects that would share a name."""
    if args.host is not None:
        if args.url or args.model or args.makers or args.cases or args.http_overhead:
            raise BenchmarkError("--host can't be combined with --url, --model, --makers, --cases or --http-overhead")
        if len(args.streams) > 1:
            raise BenchmarkError("--host takes one number of --streams")
    is_in_process = args.host is None and not args.http_overhead and (args.model or not args.url)
    if (args.quantization or args.loras) and not is_in_process:
        raise BenchmarkError("--quantization and --loras are for the cases that run in-process")
    if args.beside in (OURS, MAKERS, args.label):
        raise BenchmarkError(f"--beside {args.beside} is the name of another subject")
    if args.http_overhead and (args.url or args.makers or args.beside or args.cases or len(args.kernels) > 1):
        raise BenchmarkError(
            "--http-overhead can't be combined with --url, --makers, --beside, --cases or several --kernels"
        )
    has_in_process_flags = args.makers or args.beside or args.kernels != ["auto"] or args.enforce_eager
    if args.url and has_in_process_flags and not args.model:
        raise BenchmarkError("with --url, --makers, --beside, --kernels and --enforce-eager need --model")
    if args.label in (OURS, MAKERS):
        raise BenchmarkError(f"--label {args.label} is the name of an in-process subject")


def _check_outputs(args: argparse.Namespace) -> None:
    """Refuse at once the files that can't be written, which would else show after a quarter of an hour."""
    if args.plot.suffix not in (".png", ".svg", ".pdf") or args.plot == args.json:
        raise BenchmarkError("--plot must end in .png, .svg or .pdf, and differ from --json")
    for path in (args.json, args.plot):
        if path.is_dir() or not path.parent.is_dir():
            raise BenchmarkError(f"{path} must name a file in a folder that exists")
