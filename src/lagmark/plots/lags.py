"""Figures for a lag profile and for lag support."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lagmark.disclosure import FEWEST, crowd_edges, round_end
from lagmark.plots.curves import draw_band, draw_points
from lagmark.plots.style import BLUE, GREY, INK, ORANGE, panels, plain, time_label

_POSITION_COLOURS = (ORANGE, BLUE, GREY)
_MOST_LINKS = 6


def profile(
    table: pd.DataFrame,
    curve: pd.DataFrame,
    interval: tuple[float, float],
    cut_off: float,
    titles: tuple[str, str],
    time_unit: str | None,
) -> Figure:
    """The log-likelihood below its maximum, and beside it the association with its band (estimate, low, high)."""
    figure, (likelihood, association) = panels(2)
    likelihood.plot(curve["lag"], -curve["deviance"] / 2, color=BLUE)
    likelihood.plot(table["lag"], -table["deviance"] / 2, "o", color=BLUE, markersize=4)
    likelihood.axhline(-cut_off / 2, color=ORANGE, linestyle="--", linewidth=1)
    likelihood.set(ylabel="Log-likelihood, from its maximum")
    draw_band(association, curve["lag"], curve)
    association.set(ylabel="Log hazard ratio at that lag")
    for axis, title in zip((likelihood, association), titles, strict=True):
        axis.axvspan(*interval, color=GREY, alpha=0.15, linewidth=0)
        axis.axvline(curve["lag"][curve["deviance"].idxmin()], color=INK, linewidth=0.8)
        axis.set(xlabel=time_label(time_unit).replace("Time", "Lag"), title=plain(title))
    return figure


def support(table: pd.DataFrame, gaps: pd.Series, time_unit: str | None, points: bool) -> Figure:
    """For each link, events by distance to the nearest sample; with `points`, each event beside that."""
    gaps = gaps.head(_MOST_LINKS)
    figure, axes = panels(len(gaps) * (1 + points), columns=2)
    distance = time_label(time_unit).replace("Time", "Lagged time to nearest sample")
    for place, (name, gap) in enumerate(gaps.items()):
        events = table[(table["term"] == name) & table["nearest_sample"].notna()]
        groups = dict(list(events.groupby("position", observed=False)))
        counts = axes[place * (1 + points)]
        if points:
            bins = np.linspace(0, max(events["nearest_sample"].max(), gap, 1e-9), 25)
            distances = [group["nearest_sample"] for group in groups.values()]
            counts.hist(distances, bins, stacked=True, color=_POSITION_COLOURS, label=list(groups))
        else:
            for (position, group), colour in zip(groups.items(), _POSITION_COLOURS, strict=True):
                _pooled_histogram(counts, group["nearest_sample"].to_numpy(), gap, color=colour, label=position)
        counts.axvline(gap, color=INK, linestyle="--", linewidth=1, label="gap")
        counts.set(xlabel=distance, ylabel="Events" if points else "Events per unit of time", title=plain(name))
        counts.legend(frameon=False)
        if points:
            latent, each = events["latent_sd"].notna().any(), axes[2 * place + 1]
            for group, colour in zip(groups.values(), _POSITION_COLOURS, strict=True):
                draw_points(each, group["nearest_sample"], group["latent_sd" if latent else "time"], colour)
            each.set(xlabel=distance, ylabel="Posterior SD of the marker" if latent else time_label(time_unit))
    return figure


def _pooled_histogram(axis: Any, distances: np.ndarray, gap: float, **style: Any) -> None:
    """Bars of unequal width, each of at least ten events. Fewer than that are not drawn."""
    if len(distances) >= FEWEST:
        cuts = crowd_edges(*np.unique(distances.round(9), return_counts=True), max(FEWEST, len(distances) // 24))
        edges = np.concatenate([[0.0], cuts, [max(round_end(distances), gap, 1e-9)]])
        axis.stairs(np.histogram(distances, edges)[0] / np.diff(edges), edges, fill=True, alpha=0.6, **style)
        axis.set_yscale("log")  # The far distances are few, and matter most.
