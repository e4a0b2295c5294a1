"""Figures of an elastic-net path."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lagmark.plots.style import BLUE, GREY, INK, ORANGE, PALETTE, panels, plain


def coefficient_paths(path: pd.DataFrame, per_sd: pd.DataFrame, labels: int) -> Figure:
    """`per_sd` has a row for each penalty of `path` and a column a term. The `labels` first to enter are named."""
    figure, (axis,) = panels(size=(7.0, 4.2))
    entered = per_sd.loc[:, (per_sd != 0).any()]
    values = entered.to_numpy()
    first = (values != 0).argmax(axis=0)
    order = np.lexsort((-np.abs(values[first, np.arange(len(first))]), first))
    if len(order) > labels:
        axis.plot(path["penalty"], values[:, order[labels:]], color=GREY, linewidth=0.5, alpha=0.6, rasterized=True)
    styles = [(colour, dashes) for dashes in ("-", "--") for colour in PALETTE]
    lines = []
    for rank, column in enumerate(order[:labels]):
        colour, dashes = styles[rank % len(styles)]
        lines += axis.plot(path["penalty"], values[:, column], dashes, color=colour)
    if lines:
        names = [plain(name) for name in entered.columns[order[:labels]]]
        axis.legend(lines, names, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    axis.axhline(0, color=INK, linewidth=0.6)
    _penalty_axes(axis, path, "Log hazard ratio per standard deviation")
    return figure


def validation_curve(cv: pd.DataFrame, best: float, sparsest: float) -> Figure:
    figure, (axis,) = panels(size=(5.6, 4.2))
    low, high = cv["deviance"] - cv["std_error"], cv["deviance"] + cv["std_error"]
    axis.fill_between(cv["penalty"], low, high, color=GREY, alpha=0.25, linewidth=0, label="± 1 standard error")
    axis.plot(cv["penalty"], cv["deviance"], ".-", color=BLUE, markersize=4)
    axis.axvline(best, color=ORANGE, label=f"best: {best:.3g}")
    axis.axvline(sparsest, color=ORANGE, linestyle="--", label=f"1se: {sparsest:.3g}")
    axis.legend(frameon=False, fontsize=8)
    _penalty_axes(axis, cv, "Held-out deviance an event")
    return figure


def _penalty_axes(axis: Any, path: pd.DataFrame, quantity: str) -> None:
    """The penalty falls to the right, and the number of selected terms runs along the top."""
    penalty = path["penalty"].to_numpy()
    if penalty[-1] > 0:
        axis.set_xscale("log")
    axis.invert_xaxis()
    axis.set(xlabel="Penalty λ", ylabel=quantity)
    shown = np.unique(np.linspace(0, len(path) - 1, 8).astype(int))
    top = axis.secondary_xaxis("top")
    top.set_xticks(penalty[shown], path["n_selected"].to_numpy()[shown])
    top.minorticks_off()
    top.set_xlabel("Terms selected")
