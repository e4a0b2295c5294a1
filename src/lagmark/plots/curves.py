"""Estimated curves with their bands, and the points behind them."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from lagmark.plots.style import BLUE, GREY, panels, plain, time_label

MOST_POINTS = 5_000


def draw_band(axis: Any, x: pd.Series, table: pd.DataFrame) -> None:
    """The columns estimate, low and high, over a line at 0."""
    axis.fill_between(x, table["low"], table["high"], color=BLUE, alpha=0.18, linewidth=0)
    axis.plot(x, table["estimate"], color=BLUE)
    axis.axhline(0, color=GREY, linewidth=0.8)


def draw_points(axis: Any, x: pd.Series, y: pd.Series, colour: str = GREY, **style: Any) -> None:
    """A scatter, thinned evenly if it is large."""
    step = max(1, len(x) // MOST_POINTS)
    axis.scatter(x.iloc[::step], y.iloc[::step], s=7, color=colour, alpha=0.5, linewidths=0, **style)


def coefficient_curves(table: pd.DataFrame, time_unit: str | None) -> Figure:
    return _curves_with_bands(table, "time", time_label(time_unit), "Log hazard ratio, β(t)")


def weight_curves(table: pd.DataFrame, time_unit: str | None) -> Figure:
    return _curves_with_bands(table, "delay", time_label(time_unit).replace("Time", "Delay"), "Weight, w(u)")


def _curves_with_bands(table: pd.DataFrame, x: str, xlabel: str, ylabel: str) -> Figure:
    figure, axes = panels(table["term"].nunique())
    for axis, (name, curve) in zip(axes, table.groupby("term", sort=False), strict=True):
        draw_band(axis, curve[x], curve)
        axis.set(title=plain(name), xlabel=xlabel, ylabel=ylabel)
    return figure
