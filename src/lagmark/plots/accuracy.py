"""Calibration, discrimination and error of predicted risks."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from lagmark.plots.style import GREY, PALETTE, panels, plain

_KEY = ["landmark", "horizon", "cause"]


def plot_accuracy(table: pd.DataFrame, calibration: pd.DataFrame, validation: str) -> Figure:
    """Each window and cause has one colour in all three panels."""
    figure, (left, middle, right) = panels(3, size=(4.4, 3.8))
    keys = list(table[_KEY].drop_duplicates().itertuples(index=False, name=None))
    colours = dict(zip(keys, cycle(PALETTE), strict=False))
    _draw_calibration(left, calibration, colours)
    several_causes = table["cause"].nunique() > 1
    labels = [plain(f"({start:g}, {end:g}]" + f" {cause}" * several_causes) for start, end, cause in keys]
    for axis, metric, title in ((middle, "auc", "AUC"), (right, "brier", "Brier score")):
        rows = table[table["metric"] == metric]
        for place, (row, colour) in enumerate(zip(rows.itertuples(), colours.values(), strict=True)):
            axis.plot([row.low, row.high], [place, place], color=colour)
            axis.plot(row.estimate, place, "o", color=colour)
        axis.set_yticks(range(len(keys)), labels)
        axis.set(xlabel=title, ylim=(len(keys) - 0.5, -0.5))
    middle.axvline(0.5, color=GREY, linestyle=":")
    right.set_xlim(left=0)
    figure.suptitle(f"Accuracy, {validation}")
    return figure


def _draw_calibration(axis: Any, calibration: pd.DataFrame, colours: dict[Any, str]) -> None:
    axis.axline((0, 0), slope=1, color=GREY, linestyle=":")
    for key, groups in calibration.groupby(_KEY):
        axis.vlines(groups["expected"], groups["observed_low"], groups["observed_high"], colours[key], alpha=0.5)
        axis.plot(groups["expected"], groups["observed"], "o-", color=colours[key], markersize=4, linewidth=1)
    top = min(1.0, max(axis.get_xlim()[1], axis.get_ylim()[1]))
    axis.set(xlabel="Predicted risk", ylabel="Observed risk", xlim=(0, top), ylim=(0, top))
