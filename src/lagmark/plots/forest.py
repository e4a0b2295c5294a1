"""Hazard ratios with their intervals, one above another."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from lagmark.plots.style import BLUE, GREY, INK, panels, plain

_LONGEST_LABEL = 72
_FARTHEST = 1000.0


def forest(table: pd.DataFrame) -> Figure:
    """`table` has hazard_ratio, hr_low, hr_high, `label`, `figures` (the numbers as text) and `marker` (a flag)."""
    figure, (axis,) = panels(size=(6.0, 0.8 + 0.52 * len(table)))
    place, colours = np.arange(len(table)), np.where(table["marker"], BLUE, INK).tolist()
    limits = table[["hr_low", "hr_high"]].clip(1 / _FARTHEST, _FARTHEST)
    shown = np.log([1.0, *limits.stack().dropna()])
    margin = 0.06 * np.ptp(shown) or 0.1
    low, high = np.exp([shown.min() - margin, shown.max() + margin])

    axis.set(xscale="log", xlim=(low, high), ylim=(len(table) - 0.6, -0.75), yticks=[])
    axis.axvline(1, color=GREY, linewidth=0.8, zorder=0)
    axis.hlines(place, table["hr_low"].clip(low, high), table["hr_high"].clip(low, high), colors=colours)
    axis.scatter(table["hazard_ratio"].clip(low, high), place, s=24, c=colours, marker="s", zorder=3)
    # Labels sit above their lines and not beside them, which leaves the whole width of a phone to the intervals.
    style = {"transform": axis.get_yaxis_transform(), "fontsize": 10, "bbox": {"color": "white", "pad": 1.5}}
    for row, label, figures in zip(place, table["label"], table["figures"], strict=True):
        room = _LONGEST_LABEL - len(figures)
        axis.text(0, row - 0.27, plain(label if len(label) <= room else label[: room - 1] + "…"), **style)
        axis.text(1, row - 0.27, figures, ha="right", **style)
    axis.spines["left"].set_visible(False)
    decades = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    axis.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]) if high < 10 * low else decades)
    axis.xaxis.set_major_formatter("{x:g}")
    axis.minorticks_off()
    axis.set_xlabel("Hazard ratio (95% interval)")
    return figure
