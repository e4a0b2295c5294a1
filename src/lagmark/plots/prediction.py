"""One subject's samples and trajectory left of a landmark, and their risk right of it."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from lagmark.arrays import Floats
from lagmark.plots.style import GREY, INK, PALETTE, panels, plain, time_label

_RISK_COLOURS = (*PALETTE[1:], PALETTE[0])


class Curve(NamedTuple):
    time: Floats
    value: Floats
    low: Floats
    high: Floats


class View(NamedTuple):
    """What is known and predicted at one landmark. `samples` and `paths` are by marker, and `risks` by cause."""

    title: str
    landmark: float
    sample_time: Floats
    samples: dict[str, Floats]
    paths: dict[str, Curve]
    risks: dict[str, Curve]
    note: str


def plot_views(views: Sequence[View], time_unit: str | None) -> Figure:
    """A panel for each landmark. Several markers get a row each."""
    markers = list(views[0].paths) or [""]
    figure, axes = panels(len(markers) * len(views), 3 if len(markers) == 1 else len(views), (4.8, 3.4))
    for row, marker in enumerate(markers):
        own = axes[row * len(views) : (row + 1) * len(views)]
        for axis, view in zip(own, views, strict=True):
            if axis is not own[0]:
                axis.sharex(own[0])
                axis.sharey(own[0])
            axis.axvline(view.landmark, color=GREY, linestyle=":")
            axis.set(xlabel=time_label(time_unit), title=plain(f"{view.title}, landmark {view.landmark:.3g}"))
            if marker:
                _draw_marker(axis, view, marker)
            _draw_risks(axis.twinx() if marker else axis, view, legend=axis is axes[0])
    return figure


def _draw_marker(axis: Any, view: View, marker: str) -> None:
    path, colour = view.paths[marker], PALETTE[0]
    past, future = path.time <= view.landmark, path.time >= view.landmark
    axis.fill_between(path.time[past], path.low[past], path.high[past], color=colour, alpha=0.15, linewidth=0)
    axis.plot(path.time[past], path.value[past], color=colour)
    axis.plot(path.time[future], path.value[future], color=colour, linestyle="--", linewidth=1, alpha=0.6)
    axis.plot(view.sample_time, view.samples[marker], "o", color=INK, markersize=4)
    axis.set_ylabel(plain(marker), color=colour)


def _draw_risks(axis: Any, view: View, legend: bool) -> None:
    lines = []
    for index, curve in enumerate(view.risks.values()):
        colour = _RISK_COLOURS[index % len(_RISK_COLOURS)]
        axis.fill_between(curve.time, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
        lines += axis.plot(curve.time, curve.value, color=colour, linewidth=2)
    axis.spines["top"].set_visible(False)
    axis.set_ylim(0, 1)
    axis.set_ylabel("Risk since the landmark", color=_RISK_COLOURS[0] if len(lines) == 1 else INK)
    if legend and len(lines) > 1:
        axis.figure.legend(lines, map(plain, view.risks), frameon=False, loc="outside upper center", ncols=len(lines))
    if view.note:
        axis.text(0.02, 0.98, plain(textwrap.fill(view.note, 50)), transform=axis.transAxes, va="top", fontsize=8)
