"""The results as text."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from bench.results import MAKERS, OURS, Outcome, Results, Run, Speed
from bench.workload import Case

Row = Sequence[str]


def render(results: Results) -> str:
    runs = results["runs"]
    tables = (_speeds(runs), _ratios(runs), _footprints(runs), _stutters(runs), _shares(results), _overhead(results))
    sections = [caption(results), *(_table(*rows) for rows in (*tables, _host(results))), "\n".join(_remarks(runs))]
    return "\n\n".join(filter(None, sections))


def caption(results: Results) -> str:
    setting = results["setting"]
    hardware = setting.get("gpu") or f"{setting['cores']} cores of {setting['cpu']}"
    if "host" in results:
        return f"{setting['streams']} streams over a pretend device; the server and its clients on {hardware}"
    patches = f"{setting['patches']} patches a request"
    if "model" not in setting:
        return f"{patches}, from a client on {hardware}"
    return f"Model {setting['model']} in {setting['dtype']}, {setting['timesteps']} timesteps, {patches}; {hardware}"


def case_of(outcome: Outcome) -> Case:
    return Case(outcome["kind"], outcome["streams"])


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value) or 1)))}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{figure(seconds)} s" if abs(seconds) >= 1 else f"{figure(seconds * 1000)} ms"


def speeds_of(run: Run | None) -> dict[Case, Speed]:
    return {case_of(outcome): outcome["speed"] for outcome in (run["outcomes"] if run else []) if "speed" in outcome}


def rivals(runs: dict[str, Run]) -> list[str]:
    """The other subjects that ran in-process, and so were asked for the same patches."""
    return [name for name, run in runs.items() if name == MAKERS or (name != OURS and "footprint" in run)]


def unequal_cases(runs: dict[str, Run]) -> list[tuple[str, Case]]:
    """Those in which we and a rival did not make the same patches, so that no ratio would be fair."""
    ours = speeds_of(runs.get(OURS))
    return [
        (name, case)
        for name in rivals(runs)
        for case, theirs in speeds_of(runs[name]).items()
        if case in ours and ours[case]["patches"] != theirs["patches"]
    ]


def _table(header: Row, *rows: Row) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _speeds(runs: dict[str, Run]) -> Iterator[Row]:
    yield "Subject", "Case", "Requests", "First audio", "p95", "RTF", "Audio s/s", "Underruns", "Longest gap"
    for name, run in runs.items():
        for case, speed in speeds_of(run).items():
            first = speed["first_audio"]
            latency = str(first["samples"]), duration(first["median"]), duration(first["p95"])
            playback = str(speed["underruns"]), duration(speed["longest_gap"])
            yield name, str(case), *latency, figure(speed["rtf"]), figure(speed["throughput"]), *playback


def _ratios(runs: dict[str, Run]) -> Iterator[Row]:
    yield f"{OURS} against", "Case", "First audio", "Audio s/s"
    ours, unequal = speeds_of(runs.get(OURS)), unequal_cases(runs)
    for name in rivals(runs):
        for case, theirs in speeds_of(runs[name]).items():
            if case in ours and (name, case) not in unequal:
                sooner = theirs["first_audio"]["median"] / ours[case]["first_audio"]["median"]
                faster = ours[case]["throughput"] / theirs["throughput"]
                yield name, str(case), f"{sooner:.2f} times sooner", f"{faster:.2f} times"


def _footprints(runs: dict[str, Run]) -> Iterator[Row]:
    yield "Subject", "Start-up", "Peak resident", "Peak on the device"
    footprints = {name: run["footprint"] for name, run in runs.items() if "footprint" in run}
    for name, used in footprints.items():
        yield name, duration(used["startup"]), _gigabytes(used["peak_resident"]), _gigabytes(used["peak_device"])
    if ours := footprints.pop(OURS, None):
        for name, theirs in footprints.items():
            memory = _ratio(ours["peak_resident"], theirs["peak_resident"])
            on_device = _ratio(ours["peak_device"], theirs["peak_device"])
            yield f"ratio to {name}", _ratio(ours["startup"], theirs["startup"]), memory, on_device


def _stutters(runs: dict[str, Run]) -> Iterator[Row]:
    yield "Beside a new 60 s clip", "Usual gap", "Longest gap", "Ratio", "The newcomer's first audio"
    for name, run in runs.items():
        for found in (outcome["stutter"] for outcome in run["outcomes"] if "stutter" in outcome):
            usual, longest = found["usual_gap"], found["longest_gap"]
            wait = duration(found["newcomer_first_audio"])
            yield name, duration(usual), duration(longest), _ratio(longest, usual), wait


def _shares(results: Results) -> Iterator[Row]:
    if not (roof := results.get("roofline")):
        yield ()
        return
    yield (
        f"{OURS}, steady",
        "Step",
        f"{_gigabytes(roof['step_bytes'])} a step, of {_gigabytes(roof['bandwidth'])}/s",
        f"{figure(roof['step_flop'] / 1e9)} GFLOP a stream, of {figure(roof['arithmetic'] / 1e9)} GFLOP/s",
    )
    for case, speed in speeds_of(results["runs"].get(OURS)).items():
        if step := speed["steady_step"]:
            read = roof["step_bytes"] / step / roof["bandwidth"]
            computed = case.streams * roof["step_flop"] / step / roof["arithmetic"]
            yield str(case), duration(step), f"{read:.0%}", f"{computed:.0%}"


def _overhead(results: Results) -> Iterator[Row]:
    yield "First pcm audio", "Requests", "Median", "p95"
    if found := results.get("http_overhead"):
        for name, times in (
            ("from the engine", found["engine"]),
            ("over HTTP", found["http"]),
            ("added", found["added"]),
        ):
            yield name, str(times["samples"]), duration(times["median"]), duration(times["p95"])


def _host(results: Results) -> Iterator[Row]:
    host = results.get("host", {})
    other = next((name for figures in host.values() for name in figures if name != OURS), None)
    yield ("Load; measure", OURS, other, "Ratio") if other else ("Load; measure", OURS)
    for measure, figures in host.items():
        ours, theirs = (figure(figures[name]) if name in figures else "-" for name in (OURS, other or ""))
        yield (measure, ours, theirs, _ratio(figures.get(OURS), figures.get(other))) if other else (measure, ours)


def _remarks(runs: dict[str, Run]) -> Iterator[str]:
    for name, run in runs.items():
        yield from (f"{name}: {note}" for note in run["notes"])
        if "failure" in run:
            yield f"{name} FAILED: {run['failure']}"
        for outcome in run["outcomes"]:
            if "skipped" in outcome:
                yield f"{name}, {case_of(outcome)}: skipped, as {outcome['skipped']}"
            for failure, count in Counter(outcome["failures"]).items():
                yield f"{name}, {case_of(outcome)}: {count} FAILED: {failure}"
    for name, case in unequal_cases(runs):
        yield f"{case}: no ratio, as {OURS} and {name} made different numbers of patches"


def _gigabytes(size: float | None) -> str:
    return "-" if size is None else f"{figure(size / 1e9)} GB"


def _ratio(value: float | None, base: float | None) -> str:
    return f"{value / base:.2f}" if value and base else "-"
