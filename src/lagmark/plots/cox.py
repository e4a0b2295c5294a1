"""Figures for Cox models, from plain tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lagmark.plots.curves import draw_band, draw_points
from lagmark.plots.style import BLUE, INK, ORANGE, PALETTE, panels, plain, time_label

MOST_IN_LEGEND = 10


def proportionality(effects: Mapping[str, Mapping[str, Any]], time_unit: str | None, points: bool) -> Figure:
    """A panel a coefficient: its smoothed course, against the constant estimate. The axis is spaced as g(t)."""
    figure, axes = panels(len(effects))
    for axis, (name, effect) in zip(axes, effects.items(), strict=True):
        events, curve = effect["events"].sort_values("time"), effect["curve"]
        if points:
            draw_points(axis, events["g"], events["residual"])
        draw_band(axis, curve["g"], curve)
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
        draw_points(axes[1], rows["value"], rows["martingale"])
        axes[1].set(ylabel="Martingale residual")
    for axis in axes:
        axis.axhline(0, color=INK, linewidth=0.8)
        axis.set(xlabel=plain(name))
    return figure


def baseline_hazards(table: pd.DataFrame, time_unit: str | None) -> Figure:
    title = "Every term at its mean" if table["centered"].all() else "Every term at 0"
    return _step_curves(table, [name for name in ("cause", "stratum") if name in table], time_unit, False, title)


def survival_curves(table: pd.DataFrame, time_unit: str | None) -> Figure:
    return _step_curves(table, [name for name in ("id", "cause") if name in table], time_unit, "survival" in table)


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
