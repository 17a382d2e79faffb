"""The results as a picture: labelled bars, which stay clear with one case or a dozen."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.report import caption, duration, figure, speeds_of
from bench.results import MAKERS, OURS, Results
from bench.subject import BenchmarkError
from bench.workload import Case

_COLOURS = {OURS: "#1f6fb2", MAKERS: "#a9adb3"}
_OTHER_KERNELS_COLOUR, _PEER_COLOUR = "#8fbce0", "#e08a1e"
_VOICES = {"plain": "Plain", "reference": "Cached clip", "both": "Cached clip and transcript", "new": "New clip"}


class _Panel(NamedTuple):
    title: str
    label: Callable[[float], str]
    values: Mapping[str, Mapping[str, float]]  # by subject, then by row


def plot(results: Results, path: Path) -> None:
    speeds = {name: found for name, run in results["runs"].items() if (found := speeds_of(run))}
    if not speeds:
        raise BenchmarkError("These results hold no speeds to plot.")
    rows = list(dict.fromkeys(_name(case) for cases in speeds.values() for case in cases))
    first = {name: {_name(c): s["first_audio"]["median"] for c, s in cases.items()} for name, cases in speeds.items()}
    made = {name: {_name(c): s["throughput"] for c, s in cases.items()} for name, cases in speeds.items()}
    grid = [
        (
            _Panel("First audio, median (less is better)", duration, first),
            _Panel("Audio seconds a second (more is better)", figure, made),
        )
    ]
    heights = [len(rows)]
    used = {name: run["footprint"] for name, run in results["runs"].items() if "footprint" in run}
    if len(used) > 1:  # a lone bar says nothing
        startup = {name: {"": footprint["startup"]} for name, footprint in used.items()}
        memory = {name: {"": footprint["peak_resident"] / 1e9} for name, footprint in used.items()}
        grid.append(
            (_Panel("Start-up", duration, startup), _Panel("Peak resident memory", lambda x: f"{figure(x)} GB", memory))
        )
        heights.append(1)

    inches = 0.7 + 0.45 * len(grid) + sum(heights) * (0.15 + 0.22 * len(speeds))
    picture = Figure(figsize=(10, inches), dpi=120, layout="constrained")
    cells = picture.subplots(len(grid), 2, squeeze=False, sharey="row", height_ratios=heights)
    for row, panels, labels in zip(cells, grid, (rows, [""]), strict=False):
        for axes, panel in zip(row, panels, strict=True):
            _draw(axes, panel, labels)
    keys = [Patch(color=_colour(name), label=name) for name in speeds]
    picture.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    picture.supxlabel(caption(results), fontsize=9, color="#555555")
    picture.savefig(path)


def _draw(axes: Axes, panel: _Panel, rows: list[str]) -> None:
    thickness = 0.8 / len(panel.values)
    for place, (subject, values) in enumerate(panel.values.items()):
        centres = [rows.index(row) - 0.4 + (place + 0.5) * thickness for row in values]
        bars = axes.barh(centres, list(values.values()), 0.92 * thickness, color=_colour(subject))
        axes.bar_label(bars, [panel.label(value) for value in values.values()], padding=4, fontsize=9)
    axes.set_title(panel.title, loc="left", fontsize=11, fontweight="bold")
    axes.set_yticks(range(len(rows)), rows)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xticks=[])
    axes.margins(x=0.18)  # room for the longest bar's label
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _name(case: Case) -> str:
    return f"{_VOICES[case.kind]}, {case.streams} stream{'s' * (case.streams > 1)}"


def _colour(subject: str) -> str:
    return _COLOURS.get(subject, _OTHER_KERNELS_COLOUR if subject.startswith(OURS) else _PEER_COLOUR)
