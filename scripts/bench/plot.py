"""The results as a picture: labelled bars, which stay clear with one case or a dozen."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.report import caption, format_bytes, format_number, format_seconds
from bench.results import MAKERS, OURS, Footprint, Results, Speed, footprints_of, speeds_of
from bench.subject import BenchmarkError
from bench.workload import Case

_KIND_LABELS = {"plain": "Plain", "reference": "Cached clip", "both": "Cached clip and transcript", "new": "New clip"}

_Values = dict[str, dict[str, float]]  # by subject, then by the label of a group of bars


class _Panel(NamedTuple):
    """One bar chart."""

    title: str
    format_value: Callable[[float], str]
    values: _Values


class _Row(NamedTuple):
    """Two panels side by side, which share the labels of their groups of bars."""

    labels: list[str]
    left: _Panel
    right: _Panel


def plot(results: Results, path: Path) -> None:
    """Draw the results, in the format that the suffix of `path` names."""
    speeds = {name: speeds_of(run) for name, run in results["runs"].items() if speeds_of(run)}
    if not speeds:
        raise BenchmarkError("These results hold no speeds to plot.")
    rows = [_speed_row(speeds)]
    footprints = footprints_of(results["runs"])
    if len(footprints) > 1:  # a lone bar says nothing
        rows.append(_footprint_row(footprints))

    groups = [len(row.labels) for row in rows]
    group_inches = 0.15 + 0.22 * len(speeds)
    inches = 0.7 + 0.45 * len(rows) + sum(groups) * group_inches
    figure = Figure(figsize=(10, inches), dpi=120, layout="constrained")
    grid = figure.subplots(len(rows), 2, squeeze=False, sharey="row", height_ratios=groups)
    for (left, right), row in zip(grid, rows, strict=True):
        _draw(left, row.left, row.labels)
        _draw(right, row.right, row.labels)

    legend = [Patch(color=_colour(name), label=name) for name in speeds]
    figure.legend(handles=legend, loc="outside upper center", ncols=len(legend), frameon=False)
    figure.supxlabel(caption(results), fontsize=9, color="#555555")
    figure.savefig(path)


def _speed_row(speeds: dict[str, dict[Case, Speed]]) -> _Row:
    labels = []
    first_audio: _Values = defaultdict(dict)
    throughput: _Values = defaultdict(dict)
    for subject, cases in speeds.items():
        for case, speed in cases.items():
            label = _label(case)
            if label not in labels:
                labels.append(label)
            first_audio[subject][label] = speed["first_audio"]["median"]
            throughput[subject][label] = speed["throughput"]
    return _Row(
        labels,
        _Panel("First audio, median (less is better)", format_seconds, first_audio),
        _Panel("Audio seconds a second (more is better)", format_number, throughput),
    )


def _footprint_row(footprints: dict[str, Footprint]) -> _Row:
    """Start-up and memory, which have one group of bars each, with no label."""
    startup: _Values = {}
    memory: _Values = {}
    for subject, footprint in footprints.items():
        startup[subject] = {"": footprint["startup"]}
        memory[subject] = {"": footprint["peak_resident"]}
    return _Row([""], _Panel("Start-up", format_seconds, startup), _Panel("Peak resident memory", format_bytes, memory))


def _draw(axes: Axes, panel: _Panel, labels: list[str]) -> None:
    thickness = 0.8 / len(panel.values)  # groups are 1 apart
    for place, (subject, values) in enumerate(panel.values.items()):
        offset = (place + 0.5) * thickness - 0.4
        centres = [labels.index(label) + offset for label in values]
        lengths = list(values.values())
        bars = axes.barh(centres, lengths, 0.92 * thickness, color=_colour(subject))
        axes.bar_label(bars, [panel.format_value(length) for length in lengths], padding=4, fontsize=9)
    axes.set_title(panel.title, loc="left", fontsize=11, fontweight="bold")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xticks=[])
    axes.margins(x=0.18)  # room for the longest bar's label
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _label(case: Case) -> str:
    noun = "stream" if case.streams == 1 else "streams"
    return f"{_KIND_LABELS[case.kind]}, {case.streams} {noun}"


def _colour(subject: str) -> str:
    if subject == OURS:
        return "#1f6fb2"  # blue
    if subject.startswith(OURS):
        return "#8fbce0"  # pale blue, for our other kernels
    if subject == MAKERS:
        return "#a9adb3"  # grey
    return "#e08a1e"  # orange
