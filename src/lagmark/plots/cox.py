"""Figures for Cox models, from plain tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lagmark.plots.style import BLUE, GREY, INK, ORANGE, PALETTE, panels, plain, time_label

MOST_POINTS = 5_000
MOST_IN_LEGEND = 10


def _band(axis: Any, x: pd.Series, table: pd.DataFrame) -> None:
    axis.fill_between(x, table["low"], table["high"], color=BLUE, alpha=0.18, linewidth=0)
    axis.plot(x, table["estimate"], color=BLUE)
    axis.axhline(0, color=GREY, linewidth=0.8)


def _scatter(axis: Any, x: pd.Series, y: pd.Series) -> None:
    step = max(1, len(x) // MOST_POINTS)
    axis.scatter(x.iloc[::step], y.iloc[::step], s=7, color=GREY, alpha=0.5, linewidths=0)


def proportionality(effects: Mapping[str, Mapping[str, Any]], time_unit: str | None, points: bool) -> Figure:
    """A panel a coefficient: its smoothed course, against the constant estimate. The axis is spaced as g(t)."""
    figure, axes = panels(len(effects))
    for axis, (name, effect) in zip(axes, effects.items(), strict=True):
        events, curve = effect["events"].sort_values("time"), effect["curve"]
        if points:
            _scatter(axis, events["g"], events["residual"])
        _band(axis, curve["g"], curve)
        axis.axhline(effect["estimate"], color=ORANGE, linestyle="--", linewidth=1)
        evenly = np.interp(np.linspace(events["g"].min(), events["g"].max(), 7)[1:-1], events["g"], events["time"])
        times = np.unique([float(f"{time:.2g}") for time in evenly])
        axis.set_xticks(np.interp(times, events["time"], events["g"]), [f"{time:g}" for time in times])
        axis.set(title=plain(name), xlabel=time_label(time_unit), ylabel="Log hazard ratio")
    return figure


def functional_form(name: str, bins: pd.DataFrame, rows: pd.DataFrame | None) -> Figure:
    """Log observed / expected events by bin, which is flat at 0 if the form is right; beside it the residuals."""
    figure, axes = panels(1 if rows is None else 2)
    bins = bins[bins["observed"] > 0]
    margin = bins["high"] - bins["log_ratio"]
    axes[0].errorbar(bins["value"], bins["log_ratio"], margin, color=BLUE, marker="o", markersize=4, elinewidth=0.8)
    axes[0].set(ylabel="Log of observed / expected events")
    if rows is not None:
        _scatter(axes[1], rows["value"], rows["martingale"])
        axes[1].set(ylabel="Martingale residual")
    for axis in axes:
        axis.axhline(0, color=INK, linewidth=0.8)
        axis.set(xlabel=plain(name))
    return figure


def coefficient_curves(table: pd.DataFrame, time_unit: str | None) -> Figure:
    return _curves_with_bands(table, "time", time_label(time_unit), "Log hazard ratio, β(t)")


def weight_curves(table: pd.DataFrame, time_unit: str | None) -> Figure:
    return _curves_with_bands(table, "delay", time_label(time_unit).replace("Time", "Delay"), "Weight, w(u)")


def baseline_hazards(table: pd.DataFrame, time_unit: str | None) -> Figure:
    title = "Every term at its mean" if table["centered"].all() else "Every term at 0"
    return _step_curves(table, [name for name in ("cause", "stratum") if name in table], time_unit, False, title)


def survival_curves(table: pd.DataFrame, time_unit: str | None) -> Figure:
    return _step_curves(table, [name for name in ("id", "cause") if name in table], time_unit, "survival" in table)


def _curves_with_bands(table: pd.DataFrame, x: str, xlabel: str, ylabel: str) -> Figure:
    """A panel a term, from the columns term, `x`, estimate, low and high."""
    figure, axes = panels(table["term"].nunique())
    for axis, (name, curve) in zip(axes, table.groupby("term", sort=False), strict=True):
        _band(axis, curve[x], curve)
        axis.set(title=plain(name), xlabel=xlabel, ylabel=ylabel)
    return figure


def _step_curves(table: pd.DataFrame, by: list[str], time_unit: str | None, survival: bool, title: str = "") -> Figure:
    """Survival with its band, or the cumulative hazard, for each combination of the columns `by`."""
    figure, (axis,) = panels()
    groups = list(table.groupby(by, sort=False)) if by else [((), table)]
    for place, (key, curve) in enumerate(groups):
        colour, name = PALETTE[place % len(PALETTE)], plain(", ".join(map(str, key)))
        heights = np.append(1.0, curve["survival"]) if survival else np.append(0.0, curve["cumulative_hazard"])
        times = np.append(curve["time"].iloc[0], curve["time"])
        axis.step(times, heights, where="post", color=colour, label=name)
        if survival and len(groups) <= len(PALETTE):
            limits = curve["survival_low"], curve["survival_high"]
            axis.fill_between(curve["time"], *limits, step="post", color=colour, alpha=0.15, linewidth=0)
    axis.set(xlabel=time_label(time_unit), ylabel="Survival" if survival else "Cumulative hazard", title=title)
    axis.set_ylim(0, 1.02 if survival else None)
    if by and 0 < len(groups) <= MOST_IN_LEGEND:
        axis.legend(frameon=False, title=", ".join(by))
    return figure
