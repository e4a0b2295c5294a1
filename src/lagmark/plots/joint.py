"""Figures for joint models, from plain tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from lagmark.disclosure import FEWEST
from lagmark.plots.curves import draw_points
from lagmark.plots.style import BLUE, GREY, INK, ORANGE, PALETTE, panels, plain, time_label

_MOST_MARKERS = 4
_MOST_GROUPS = 12
_BINS = 12


def trajectories(
    curves: Sequence[tuple[str, pd.DataFrame, pd.DataFrame, Mapping[str, Any]]], time_unit: str | None
) -> Figure:
    """A panel for each title, curve, its samples, and its marks: exit, event, and the lagged (time, value) pairs."""
    figure, axes = panels(len(curves), size=(4.0, 3.0))
    for axis, (title, curve, samples, marks) in zip(axes, curves, strict=True):
        axis.fill_between(curve["time"], curve["low"], curve["high"], color=BLUE, alpha=0.18, linewidth=0)
        axis.plot(curve["time"], curve["estimate"], color=BLUE, label="trajectory")
        axis.plot(curve["time"], curve["population"], color=GREY, linestyle=":", label="population")
        axis.plot(samples["time"], samples["observed"], "o", color=INK, markersize=3.5, label="samples")
        axis.plot(*marks["lagged"], "D", color=ORANGE, markersize=6, label="read at exit")
        axis.axvline(marks["exit"], color=INK, linewidth=0.9, linestyle="-" if marks["event"] else "--")
        axis.set(title=plain(title), xlabel=time_label(time_unit), ylabel=plain(curve["marker"].iloc[0]))
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=min(2 * len(axes), 4), frameon=False
    )
    return figure


def residuals(
    samples: pd.DataFrame, cox_snell: pd.Series, event: np.ndarray, time_unit: str | None, points: bool
) -> Figure:
    """For each marker, its residuals by time, by fitted value and against normal quantiles; then Cox-Snell's."""
    markers = list(samples.groupby("marker", sort=False))[:_MOST_MARKERS]
    figure, axes = panels(3 * len(markers) + 1, columns=2 if len(markers) == 1 else 3, size=(4.4, 3.0))
    for place, (name, table) in enumerate(markers):
        by_time, by_fitted, quantiles = axes[3 * place : 3 * place + 3]
        _binned(by_time, table["time"], table["standardised"], points)
        _binned(by_fitted, table["fitted"], table["standardised"], points)
        _normal_quantiles(quantiles, table["standardised"], points)
        for axis, xlabel in (
            (by_time, time_label(time_unit)),
            (by_fitted, "Fitted value"),
            (quantiles, "Normal quantile"),
        ):
            axis.set(title=plain(name), xlabel=xlabel, ylabel="Residual / σ" + ", mean ± SD" * (axis is not quantiles))
    _cox_snell(axes[-1], cox_snell.to_numpy(), event, points)
    return figure


def _binned(axis: Any, x: pd.Series, y: pd.Series, points: bool) -> None:
    if points:
        draw_points(axis, x, y)
    bins = np.searchsorted(np.unique(x.quantile(np.linspace(0, 1, min(_BINS, len(x) // FEWEST) + 1)[1:-1])), x)
    enough = y.groupby(bins).size() >= FEWEST
    centre, mean, spread = (
        each[enough] for each in (x.groupby(bins).mean(), y.groupby(bins).mean(), y.groupby(bins).std())
    )
    axis.errorbar(centre, mean, spread, color=BLUE, marker="o", markersize=4, elinewidth=0.8)
    axis.axhline(0, color=INK, linewidth=0.8)


def _normal_quantiles(axis: Any, values: pd.Series, points: bool) -> None:
    normal = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    # Bins are even in the normal quantile, and those in the tails are joined until each holds enough.
    cuts = np.searchsorted(normal, np.linspace(normal[0], normal[-1], 61)[1:-1])
    axis.plot(*_bin_means([normal, np.sort(values)], cuts, 1 if points else FEWEST), color=BLUE)
    quartiles = values.quantile([0.25, 0.75]).to_numpy()
    axis.axline((0, quartiles.mean()), slope=np.ptp(quartiles) / 1.349, color=INK, linewidth=0.8)


def _bin_means(columns: Sequence[np.ndarray], cuts: np.ndarray, least: int) -> list[np.ndarray]:
    """Each column's means between those of the cuts that leave at least so many rows in every bin."""
    size, edges = len(columns[0]), [0]
    for cut in cuts:
        edges += [cut] * int(edges[-1] + least <= cut <= size - least)
    return [
        np.add.reduceat(each, edges) / np.diff(edges, append=size) if size >= least else each[:0] for each in columns
    ]


def _cox_snell(axis: Any, residual: np.ndarray, event: np.ndarray, points: bool) -> None:
    order = np.argsort(residual)
    hazard, ended = np.cumsum(event[order] / np.arange(len(order), 0, -1)), event[order]
    ended[-FEWEST:] = False  # The estimate is wild where so few are left.
    at_events = [residual[order][ended], hazard[ended]]
    cuts = np.searchsorted(at_events[0], np.linspace(0, at_events[0].max(initial=0), 60))
    axis.plot(*(np.append(0, each) for each in _bin_means(at_events, cuts, 1 if points else FEWEST)), color=BLUE)
    axis.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    axis.set(title="Events", xlabel="Cox-Snell residual", ylabel="Its cumulative hazard")


def survival(table: pd.DataFrame, time_unit: str | None) -> Figure:
    """A panel a stratum."""
    groups = list(_groups(table, ["stratum"]))
    figure, axes = panels(len(groups))
    for axis, (name, curve) in zip(axes, groups, strict=True):
        axis.fill_between(curve["time"], curve["km_low"], curve["km_high"], color=GREY, alpha=0.25, linewidth=0)
        axis.plot(curve["time"], curve["kaplan_meier"], color=INK, linewidth=1, label="Kaplan-Meier, with 95% limits")
        axis.plot(curve["time"], curve["fitted"], color=BLUE, linewidth=2, label="Model")
        axis.set(title=name, xlabel=time_label(time_unit), ylabel="Share free of any event", ylim=(0, 1.02))
    axes[0].legend(frameon=False, loc="lower left")
    return figure


def baseline_hazard(table: pd.DataFrame, time_unit: str | None) -> Figure:
    """On a log axis, which shows a band that flares where events are few."""
    figure, (axis,) = panels()
    drawn = table[(table["hazard"] > 0) & np.isfinite(table["hazard"])]
    for place, (name, curve) in enumerate(_groups(table, ["cause", "stratum"])):
        colour, limits = PALETTE[place % len(PALETTE)], curve[["hazard_low", "hazard_high"]].to_numpy().T
        axis.fill_between(
            curve["time"], *limits, where=curve.index.isin(drawn.index), color=colour, alpha=0.15, linewidth=0
        )
        axis.plot(curve["time"], drawn["hazard"].reindex(curve.index), color=colour, label=name)
    title = "Covariates and markers at " + ("their means" if table["centered"].all() else "0")
    axis.set(title=title, xlabel=time_label(time_unit), ylabel="Baseline hazard")
    if len(drawn):
        low, high = drawn["hazard"].quantile([0.03, 0.97]) * [1 / 5, 5]
        axis.set(yscale="log", ylim=(max(low, high / 1e5), high))
    if place:
        axis.legend(frameon=False)
    return figure


def _groups(table: pd.DataFrame, by: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    by = [name for name in by if name in table]
    for key, group in list(table.groupby(by, sort=False))[:_MOST_GROUPS] if by else [((), table)]:
        yield plain(", ".join(key)), group
