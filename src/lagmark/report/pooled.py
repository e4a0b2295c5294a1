"""Pictures for a report, in which no step is one person's event and no curve ends at one person's time."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lagmark.disclosure import FEWEST, round_end, round_range, round_step
from lagmark.errors import LagmarkError
from lagmark.plots import curves, joint
from lagmark.records.curves import stepped_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SMOOTHER_DF = 4


def can_smooth_residuals(fit: Any) -> bool:
    """Whether every cause has ten events for each degree of freedom. Through fewer, a smooth shows the residuals."""
    causes = fit.fitted.design.rows.cause
    return bool(np.bincount(causes[causes > 0])[1:].min() >= FEWEST * _SMOOTHER_DF)


def coefficient_curves(fit: Any) -> "Figure":
    times = stepped_grid(*round_range(fit.fitted.events()[1]), fit.fitted.time_breaks()[2])
    return curves.coefficient_curves(fit.coefficient_curve(times=times), fit.result.time_unit)


def baseline_hazard(fit: Any) -> "Figure":
    cohort, first = fit.fitted.cohort, round_range(fit.fitted.events()[1])[0]
    times = stepped_grid(first, round_end(cohort.exit), ())
    table = fit.baseline_hazard(times[times > cohort.entry.min()], centered=True)
    return joint.baseline_hazard(table, fit.result.time_unit)


def survival(fit: Any) -> "Figure":
    """Straight lines between times that have ten events between them. A stratum with fewer is left out."""
    table = fit.survival_check()
    strata = [rows for _, rows in table.groupby("stratum", sort=False)] if "stratum" in table else [table]
    shown = [_thinned(rows) for rows in strata if rows["n_events"].sum() >= FEWEST]
    if not shown:
        raise LagmarkError(f"No stratum has {FEWEST} events.")
    return joint.survival(pd.concat(shown), fit.result.time_unit)


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    passed, kept = curve["n_events"].cumsum().to_numpy(), [0]
    while (row := int(np.searchsorted(passed, passed[kept[-1]] + FEWEST))) < len(curve):
        kept.append(row)
    step = round_step(np.ptp(curve["time"].to_numpy()) / len(curve))  # The grid itself ends at the last exit.
    return curve.iloc[kept].assign(time=(curve["time"] / step).round() * step)
