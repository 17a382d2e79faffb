"""The results, in the shape of their JSON. Times are in seconds, and sizes in bytes."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

from bench.workload import Case

# The names of the two in-process subjects: our engine, and OpenBMB's package.
OURS = "vox-tts"
MAKERS = "voxcpm"


class Spread(TypedDict):
    """The summary of a set of times."""

    median: float
    p95: float
    samples: int


class Speed(TypedDict):
    """A case's figures, over the requests that succeeded. Each is timed from its wave's start, so queueing counts."""

    first_audio: Spread
    rtf: float  # the median of a request's time over its audio's length
    throughput: float  # audio seconds a second, over whole waves
    underruns: int  # in all the requests together
    longest_gap: float | None  # between two chunks of one request
    steady_step: float | None  # a stream's mean time for a patch while its whole wave speaks; the median of those
    patches: list[float]  # heard in each request


class Stutter(TypedDict):
    """How far a newcomer with a long clip holds up a running stream's chunks."""

    usual_gap: float  # before the newcomer
    longest_gap: float  # after it arrived
    newcomer_first_audio: float


class Outcome(TypedDict):
    """What came of one case, for one subject."""

    kind: str
    streams: int
    failures: list[str]  # one for each request that failed
    skipped: NotRequired[str]  # the reason
    speed: NotRequired[Speed]
    stutter: NotRequired[Stutter]


class Footprint(TypedDict):
    """An in-process subject's start-up time and memory."""

    startup: float
    peak_resident: int  # over loading and all the cases
    peak_device: int | None  # reserved by torch on CUDA


class Run(TypedDict):
    """One subject's figures."""

    outcomes: list[Outcome]
    notes: list[str]
    footprint: NotRequired[Footprint]
    failure: NotRequired[str]  # why it has no outcomes


class Roofline(TypedDict):
    """The most that the device can do, and the least that a step needs."""

    bandwidth: float  # bytes a second
    arithmetic: float  # FLOP a second
    step_bytes: int  # for any number of streams
    step_flop: int  # for each stream


class Overhead(TypedDict):
    """The time to first audio, straight from the engine and through the server."""

    engine: Spread
    http: Spread
    added: Spread  # of the difference within each pair


Runs = dict[str, Run]  # by subject
Host = dict[str, dict[str, float]]  # by the figure's name, which gives its unit, and then by checkout


class Results(TypedDict):
    """All that one use of the benchmark found."""

    command: str
    date: str
    setting: dict[str, str | int]  # the hardware, the model and the workload
    versions: dict[str, str]
    runs: Runs
    roofline: NotRequired[Roofline]
    http_overhead: NotRequired[Overhead]
    host: NotRequired[Host]


def save(results: Results, path: Path) -> None:
    """Write the JSON, with `~` for the home folder: results get published, and an error's message may hold a path."""
    text = json.dumps(results, indent=1)
    home = Path.home()
    if home.name:  # not the root
        text = text.replace(f"{home}/", "~/")
    path.write_text(text + "\n")


def case_of(outcome: Outcome) -> Case:
    return Case(outcome["kind"], outcome["streams"])


def speeds_of(run: Run | None) -> dict[Case, Speed]:
    """Return the speed in each case that has one."""
    if run is None:
        return {}
    return {case_of(outcome): outcome["speed"] for outcome in run["outcomes"] if "speed" in outcome}


def footprints_of(runs: Runs) -> dict[str, Footprint]:
    """Return the footprint of each subject that has one."""
    return {name: run["footprint"] for name, run in runs.items() if "footprint" in run}


def rivals(runs: Runs) -> list[str]:
    """Return the other subjects that ran in-process, and so were asked for the same patches as ours."""
    in_process = {MAKERS, *footprints_of(runs)}
    return [name for name in runs if name in in_process and name != OURS]


def unequal_cases(runs: Runs) -> list[tuple[str, Case]]:
    """Return each rival and case in which it did not make the same patches as we did, so that no ratio is fair."""
    ours = speeds_of(runs.get(OURS))
    unequal = []
    for name in rivals(runs):
        for case, theirs in speeds_of(runs[name]).items():
            if case in ours and ours[case]["patches"] != theirs["patches"]:
                unequal.append((name, case))
    return unequal


def has_failure(run: Run) -> bool:
    """Return whether the subject, or any of its requests, failed."""
    return "failure" in run or any(outcome["failures"] for outcome in run["outcomes"])
