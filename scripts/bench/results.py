"""The results, in the shape of their JSON. Times are in seconds, and sizes in bytes."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

OURS, MAKERS = "vox-tts", "voxcpm"


class Spread(TypedDict):
    median: float
    p95: float
    samples: int


class Speed(TypedDict):
    """Over the requests that succeeded. Each is timed from when its wave was sent, so queueing counts."""

    first_audio: Spread
    rtf: float  # the median of a request's time over its audio's length
    throughput: float  # audio seconds a second, over whole waves
    underruns: int  # in all the requests together
    longest_gap: float | None  # between two chunks of one request
    steady_step: float | None  # a stream's mean time for a patch while its whole wave speaks; the median of those
    patches: list[float]  # heard in each request


class Stutter(TypedDict):
    usual_gap: float  # before the newcomer
    longest_gap: float  # after it arrived
    newcomer_first_audio: float


class Outcome(TypedDict):
    kind: str
    streams: int
    failures: list[str]  # one for each request that failed
    skipped: NotRequired[str]
    speed: NotRequired[Speed]
    stutter: NotRequired[Stutter]


class Footprint(TypedDict):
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
    bandwidth: float  # bytes a second
    arithmetic: float  # FLOP a second
    step_bytes: int  # for any number of streams
    step_flop: int  # for each stream


class Overhead(TypedDict):
    engine: Spread
    http: Spread
    added: Spread  # of the difference within each pair


Host = dict[str, dict[str, float]]  # by the figure's name, which gives its unit, and then by checkout


class Results(TypedDict):
    command: str
    date: str
    setting: dict[str, str | int]  # the hardware, the model and the workload
    versions: dict[str, str]
    runs: dict[str, Run]
    roofline: NotRequired[Roofline]
    http_overhead: NotRequired[Overhead]
    host: NotRequired[Host]


def save(results: Results, path: Path) -> None:
    """Results get published, and an error's message may hold a path."""
    text, home = json.dumps(results, indent=1), Path.home()
    path.write_text((text.replace(f"{home}/", "~/") if home.name else text) + "\n")
