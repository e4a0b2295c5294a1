"""Figures of a scan's table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from lagmark.arrays import Floats
from lagmark.plots.style import BLUE, GREY, INK, ORANGE, panels, plain, time_label

DISCOVERY = 0.05
_NAMED_POINTS = 6
_LONGEST_NAME = 40
_EVIDENCE = "−log10 p"


def volcano(ranked: pd.DataFrame) -> Figure:
    """Effect against evidence. `ranked` has a row a feature, the strongest first."""
    figure, (axis,) = panels(size=(5.6, 4.2))
    effect, evidence = ranked["estimate_per_sd"].to_numpy(), _evidence(ranked["p_value"])
    found = ranked["q_value"].to_numpy() < DISCOVERY
    for chosen, colour, legend in ((~found, GREY, f"q ≥ {DISCOVERY}"), (found, ORANGE, f"q < {DISCOVERY}")):
        axis.scatter(effect[chosen], evidence[chosen], s=12, color=colour, label=legend, linewidths=0, rasterized=True)
    for row in np.flatnonzero(found)[:_NAMED_POINTS]:
        name, point = _name(ranked["feature"].iloc[row]), (effect[row], evidence[row])
        axis.annotate(name, point, xytext=(0, 4), textcoords="offset points", fontsize=8, ha="center")
    axis.axvline(0, color=GREY, linewidth=0.6)
    axis.margins(0.08)
    axis.legend(frameon=False, loc="upper left")
    axis.set(xlabel="Log hazard ratio per standard deviation", ylabel=_EVIDENCE, title="Volcano plot")
    return figure


def qq(p_values: Floats, inflation: float) -> Figure:
    """Observed against uniform p-values, with the pointwise 95% band of independent null tests."""
    figure, (axis,) = panels(size=(4.8, 4.2))
    count = len(p_values)
    rank = np.arange(1, count + 1)
    expected = _evidence((rank - 0.5) / max(count, 1))
    low, high = (_evidence(special.betaincinv(rank, count + 1 - rank, tail)) for tail in (0.975, 0.025))
    axis.fill_between(expected, low, high, color=GREY, alpha=0.25, linewidth=0, rasterized=True)
    axis.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    axis.scatter(expected, _evidence(np.sort(p_values)), s=12, color=BLUE, linewidths=0, rasterized=True)
    title = f"QQ plot, inflation λ = {inflation:.2f}" if count else "QQ plot: no tests"
    axis.set(xlabel=f"Expected {_EVIDENCE}", ylabel=f"Observed {_EVIDENCE}", title=title)
    return figure


def top_hits(ranked: pd.DataFrame, with_lags: bool) -> Figure:
    """Hazard ratios per standard deviation, with their 95% intervals."""
    figure, (axis,) = panels(size=(5.6, _height(len(ranked))))
    position = np.arange(len(ranked))
    colours = np.where(ranked["q_value"] < DISCOVERY, ORANGE, GREY).tolist()
    axis.hlines(position, ranked["hr_per_sd_low"], ranked["hr_per_sd_high"], colors=colours)
    axis.scatter(ranked["hr_per_sd"], position, s=20, c=colours, zorder=3)
    axis.axvline(1, color=INK, linewidth=0.8)
    lags = [f" (lag {lag:g})" if with_lags else "" for lag in ranked["lag"]]
    _name_rows(axis, [_name(name) + lag for name, lag in zip(ranked["feature"], lags, strict=True)])
    axis.set(xscale="log", xlabel="Hazard ratio per standard deviation (95% interval)")
    axis.set_title(f"Top hits (orange: q < {DISCOVERY})")
    _plain_log_ticks(axis.xaxis, *axis.get_xlim())
    return figure


def lag_heat_map(z: pd.DataFrame, time_unit: str | None) -> Figure:
    """Signed evidence, with features as rows and lags as columns. A dot marks each feature's best lag."""
    figure, (axis,) = panels(size=(5.6, _height(len(z))))
    if len(z):
        values = z.to_numpy()
        reach = max(np.nanmax(np.abs(values)), 3.0)
        image = axis.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
        axis.scatter(np.nanargmax(np.abs(values), axis=1), np.arange(len(z)), s=12, c=INK, edgecolors="white")
        figure.colorbar(image, label="Signed √χ²")
    shown = np.arange(0, z.shape[1], -(-z.shape[1] // 10))
    axis.set_xticks(shown, [f"{lag:.3g}" for lag in z.columns[shown]])
    _name_rows(axis, [_name(name) for name in z.index])
    axis.set(xlabel=time_label(time_unit).replace("Time", "Lag"), title="Features by lag")
    return figure


def _evidence(p_values: Any) -> Floats:
    return -np.log10(np.maximum(np.asarray(p_values, dtype=float), np.finfo(float).tiny))


def _name(feature: str) -> str:
    return plain(feature if len(feature) <= _LONGEST_NAME else feature[: _LONGEST_NAME - 1] + "…")


def _height(rows: int) -> float:
    return max(2.6, 1.2 + 0.2 * rows)


def _name_rows(axis: Any, names: list[str]) -> None:
    axis.set_yticks(range(len(names)), names, fontsize=8)
    axis.set_ylim(max(len(names), 1) - 0.5, -0.5)


def _plain_log_ticks(axis: Any, low: float, high: float) -> None:
    """Hazard ratios span little of a decade, where the usual ticks are few and read "1.2×10⁰"."""
    if high < 10 * low:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
