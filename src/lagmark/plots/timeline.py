"""Each subject's follow-up, samples and events, one line a subject."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from lagmark.plots.style import GREY, INK, ORANGE, panels, plain, time_label


def timeline(
    spans: pd.DataFrame,
    samples: pd.DataFrame,
    lines: int,
    names: Sequence[str] | None,
    marker: str | None,
    time_unit: str | None,
) -> Figure:
    """`spans` has line, start, stop and event; `samples` has line, time, available and the marker's value."""
    figure, (axis,) = panels(size=(8.0, 1.6 + 0.17 * lines))
    # Translucent, so that rows that overlap show darker.
    axis.hlines(spans["line"], spans["start"], spans["stop"], color=GREY, linewidth=3, alpha=0.5, label="At risk")
    waiting = samples[samples["available"] > samples["time"]]
    if len(waiting):
        ends = waiting["time"], waiting["available"]
        axis.hlines(waiting["line"] - 0.3, *ends, color=INK, linewidth=0.8, label="Awaiting the result")
    _draw_samples(figure, axis, samples, marker)
    events = spans[spans["event"]]
    axis.scatter(events["stop"], events["line"], marker="x", color=ORANGE, s=40, zorder=4, label="Event")
    axis.set_yticks(range(lines) if names else [], [plain(name[:24]) for name in names or ()], fontsize=7)
    axis.set(xlabel=time_label(time_unit), ylabel="Subject", ylim=(lines, -1))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def _draw_samples(figure: Figure, axis: Any, samples: pd.DataFrame, marker: str | None) -> None:
    has_value = np.isfinite(samples["value"])
    valued, blank = samples[has_value], samples[~has_value]
    if len(blank):
        label = "Sample" if marker is None else "No value"
        axis.scatter(blank["time"], blank["line"], s=18, facecolor="white", edgecolor=GREY, zorder=2, label=label)
    if len(valued):
        low, high = valued["value"].min(), valued["value"].max()
        scale = LogNorm() if 0 < 50 * low < high else Normalize()
        dots = axis.scatter(valued["time"], valued["line"], c=valued["value"], norm=scale, s=22, zorder=3)
        figure.colorbar(dots, ax=axis, label=plain(marker), shrink=0.7, aspect=30)
