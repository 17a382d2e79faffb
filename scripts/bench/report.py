"""The results as text: a caption, a table for each thing that was measured, and remarks."""

import math
from collections import Counter
from collections.abc import Sequence

from bench.results import OURS, Results, Runs, case_of, footprints_of, rivals, speeds_of, unequal_cases

_Row = Sequence[str]


def render(results: Results) -> str:
    """Return the whole report. A section with nothing to say is left out."""
    runs = results["runs"]
    sections = [
        caption(results),
        _speed_table(runs),
        _ratio_table(runs),
        _footprint_table(runs),
        _stutter_table(runs),
        _roofline_table(results),
        _overhead_table(results),
        _host_table(results),
        _remarks(runs),
    ]
    return "\n\n".join(section for section in sections if section)


def caption(results: Results) -> str:
    """Return one line that says what was run, and on which hardware."""
    setting = results["setting"]
    hardware = setting.get("gpu") or f"{setting['cores']} cores of {setting['cpu']}"
    if "host" in results:
        return f"{setting['streams']} streams over a pretend device; the server and its clients on {hardware}"
    patches = f"{setting['patches']} patches a request"
    if "model" not in setting:
        return f"{patches}, from a client on {hardware}"
    return f"Model {setting['model']} in {setting['dtype']}, {setting['timesteps']} timesteps, {patches}; {hardware}"


def format_number(value: float | None) -> str:
    """Write at least three significant digits, and never an exponent."""
    if value is None:
        return "-"
    magnitude = math.floor(math.log10(abs(value) or 1))
    decimals = max(0, 2 - magnitude)
    return f"{value:,.{decimals}f}"


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if abs(seconds) >= 1:
        return f"{format_number(seconds)} s"
    return f"{format_number(seconds * 1000)} ms"


def format_bytes(size: float | None) -> str:
    if size is None:
        return "-"
    return f"{format_number(size / 1e9)} GB"


def _format_ratio(value: float | None, base: float | None) -> str:
    if not value or not base:
        return "-"
    return f"{value / base:.2f}"


def _table(header: _Row, rows: Sequence[_Row]) -> str:
    """Lay the rows out in columns under the header. With no rows there is no table."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = []
    for row in (header, rule, *rows):
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def _speed_table(runs: Runs) -> str:
    rows = []
    for name, run in runs.items():
        for case, speed in speeds_of(run).items():
            first_audio = speed["first_audio"]
            row = [
                name,
                str(case),
                str(first_audio["samples"]),
                format_seconds(first_audio["median"]),
                format_seconds(first_audio["p95"]),
                format_number(speed["rtf"]),
                format_number(speed["throughput"]),
                str(speed["underruns"]),
                format_seconds(speed["longest_gap"]),
                format_seconds(speed["steady_step"]),
            ]
            rows.append(row)
    header = ["Subject", "Case", "Requests", "First audio", "p95", "RTF", "Audio s/s", "Underruns", "Longest gap"]
    return _table([*header, "Step"], rows)


def _ratio_table(runs: Runs) -> str:
    """Our speed against each rival's, in the cases where both made the same patches."""
    ours = speeds_of(runs.get(OURS))
    unequal = unequal_cases(runs)
    rows = []
    for name in rivals(runs):
        for case, theirs in speeds_of(runs[name]).items():
            if case not in ours or (name, case) in unequal:
                continue
            sooner = theirs["first_audio"]["median"] / ours[case]["first_audio"]["median"]
            faster = ours[case]["throughput"] / theirs["throughput"]
            rows.append([name, str(case), f"{sooner:.2f} times sooner", f"{faster:.2f} times"])
    return _table([f"{OURS} against", "Case", "First audio", "Audio s/s"], rows)


def _footprint_table(runs: Runs) -> str:
    """Each subject's start-up and memory, and then ours as a share of each other's."""
    footprints = footprints_of(runs)
    rows = []
    for name, footprint in footprints.items():
        startup = format_seconds(footprint["startup"])
        resident = format_bytes(footprint["peak_resident"])
        on_device = format_bytes(footprint["peak_device"])
        rows.append([name, startup, resident, on_device])
    if OURS in footprints:
        ours = footprints.pop(OURS)
        for name, theirs in footprints.items():
            startup = _format_ratio(ours["startup"], theirs["startup"])
            resident = _format_ratio(ours["peak_resident"], theirs["peak_resident"])
            on_device = _format_ratio(ours["peak_device"], theirs["peak_device"])
            rows.append([f"ratio to {name}", startup, resident, on_device])
    return _table(["Subject", "Start-up", "Peak resident", "Peak on the device"], rows)


def _stutter_table(runs: Runs) -> str:
    rows = []
    for name, run in runs.items():
        for outcome in run["outcomes"]:
            if "stutter" not in outcome:
                continue
            stutter = outcome["stutter"]
            row = [
                name,
                format_seconds(stutter["usual_gap"]),
                format_seconds(stutter["longest_gap"]),
                _format_ratio(stutter["longest_gap"], stutter["usual_gap"]),
                format_seconds(stutter["newcomer_first_audio"]),
            ]
            rows.append(row)
    return _table(["Beside a new 60 s clip", "Usual gap", "Longest gap", "Ratio", "The newcomer's first audio"], rows)


def _roofline_table(results: Results) -> str:
    """The shares of the device's bandwidth and arithmetic that our steady step uses."""
    roofline = results.get("roofline")
    if not roofline:
        return ""
    rows = []
    for case, speed in speeds_of(results["runs"].get(OURS)).items():
        step = speed["steady_step"]
        if not step:
            continue
        bandwidth_share = roofline["step_bytes"] / step / roofline["bandwidth"]
        arithmetic_share = case.streams * roofline["step_flop"] / step / roofline["arithmetic"]
        rows.append([str(case), format_seconds(step), f"{bandwidth_share:.0%}", f"{arithmetic_share:.0%}"])
    step_gflop = format_number(roofline["step_flop"] / 1e9)
    peak_gflop = format_number(roofline["arithmetic"] / 1e9)
    header = [
        f"{OURS}, steady",
        "Step",
        f"{format_bytes(roofline['step_bytes'])} a step, of {format_bytes(roofline['bandwidth'])}/s",
        f"{step_gflop} GFLOP a stream, of {peak_gflop} GFLOP/s",
    ]
    return _table(header, rows)


def _overhead_table(results: Results) -> str:
    overhead = results.get("http_overhead")
    if not overhead:
        return ""
    spreads = {"from the engine": overhead["engine"], "over HTTP": overhead["http"], "added": overhead["added"]}
    rows = []
    for name, times in spreads.items():
        rows.append([name, str(times["samples"]), format_seconds(times["median"]), format_seconds(times["p95"])])
    return _table(["First pcm audio", "Requests", "Median", "p95"], rows)


def _host_table(results: Results) -> str:
    """This checkout's figures, and with `--beside` the other commit's and the ratio."""
    host = results.get("host", {})
    checkouts: set[str] = set()
    for figures in host.values():
        checkouts.update(figures)
    others = sorted(checkouts - {OURS})

    header = ["Load; measure", OURS]
    for other in others:
        header += [other, "Ratio"]
    rows = []
    for measure, figures in host.items():
        ours = figures.get(OURS)
        row = [measure, format_number(ours)]
        for other in others:
            theirs = figures.get(other)
            row += [format_number(theirs), _format_ratio(ours, theirs)]
        rows.append(row)
    return _table(header, rows)


def _remarks(runs: Runs) -> str:
    """The subjects' notes, and whatever was skipped, failed or can't be compared."""
    lines = []
    for name, run in runs.items():
        for note in run["notes"]:
            lines.append(f"{name}: {note}")
        if "failure" in run:
            lines.append(f"{name} FAILED: {run['failure']}")
        for outcome in run["outcomes"]:
            case = case_of(outcome)
            if "skipped" in outcome:
                lines.append(f"{name}, {case}: skipped, as {outcome['skipped']}")
            for failure, count in Counter(outcome["failures"]).items():
                lines.append(f"{name}, {case}: {count} FAILED: {failure}")
    for name, case in unequal_cases(runs):
        lines.append(f"{case}: no ratio, as {OURS} and {name} made different numbers of patches")
    return "\n".join(lines)
