"""A block of features fitted together on a shared layout, one in each SIMD lane."""

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.models.cox.scan.carry import (
    CENTRE,
    EVENTS,
    HIGHEST,
    INACTIVE_EVENTS,
    LOWEST,
    SAMPLES,
    SD,
    SUBJECTS,
    SUMMARY_SIZE,
    carry,
)
from lagmark.models.cox.scan.layout import Layout
from lagmark.models.cox.scan.newton import BlockLikelihood, by_feature, climb
from lagmark.numerics.lanes import WIDTH, lane_zeros
from lagmark.records.protocols import FeatureFit

# Steps that may remain, in standard errors. The last step is taken, so the estimate's error is about its square
# and the log-likelihood's about its cube: all that is wanted of the null model.
_TOLERANCE, _NULL_TOLERANCE = 1e-6, 1e-2
_LEAST_SPREAD = 1e-10  # as a share of the feature's level; anything less may be only rounding


def fit_together(layout: Layout, values: Floats, columns: Ints) -> list[FeatureFit | None]:
    """The fit of each row of `values`, or None where it needs a single fit. `columns` are the visits' places."""
    x, summary = _carried(layout, values, columns)
    likelihood, n_adjusters = BlockLikelihood(layout.runs, layout.events, x), len(layout.start)
    with np.errstate(all="ignore"):  # A feature whose numbers are not finite is handed over.
        served, extremes = _served(layout, values, columns, summary), summary[[LOWEST, HIGHEST]]
        start = likelihood.at(np.tile(np.append(layout.start, 0.0), (len(served), 1)), served)
        # A feature with missing cells has fewer at risk, and so a null model of its own.
        null = climb(likelihood, start, served, n_adjusters, extremes, _NULL_TOLERANCE)
        full = climb(likelihood, start, null.found, n_adjusters + 1, extremes, _TOLERANCE)
        sd = _standard_deviations(likelihood, layout, summary, full.found)
        chisq = np.maximum(2 * (full.loglik - null.loglik), 0.0)
        numbers = np.column_stack([full.theta[:, -1], np.sqrt(full.variance), sd, chisq]).tolist()
    counts = np.column_stack([summary[SAMPLES], summary[SUBJECTS], summary[EVENTS] + summary[INACTIVE_EVENTS]])
    rows = zip(full.found[: len(values)], numbers, counts.astype(int).tolist(), strict=False)
    return [_row(*found, *count) if done else None for done, found, count in rows]


def _row(estimate: float, std_error: float, sd: float, chisq: float, *counts: int) -> FeatureFit:
    return FeatureFit("ok", "", estimate, std_error, sd, chisq, 1, *counts)


def _carried(layout: Layout, values: Floats, columns: Ints) -> tuple[Floats, Floats]:
    """x (groups, rows + 1, WIDTH) and the summary (SUMMARY_SIZE, features). Spare lanes repeat the last feature."""
    groups = -(-len(values) // WIDTH)
    x, cells = lane_zeros(groups, len(layout.runs.first) + 1), lane_zeros(len(columns))
    summary = np.zeros((groups, SUMMARY_SIZE, WIDTH))
    for group in range(groups):
        carry(layout.timeline, values[group * WIDTH : (group + 1) * WIDTH], columns, cells, x[group], summary[group])
    return x, by_feature(summary).T


def _served(layout: Layout, values: Floats, columns: Ints, summary: Floats) -> Flags:
    """The features for which the layout gives exactly the single fit's rows and columns."""
    width, timeline = summary[HIGHEST] - summary[LOWEST], layout.timeline
    served = np.isfinite(width) & (width > _LEAST_SPREAD * np.abs(summary[CENTRE])) & (summary[EVENTS] > 0)
    served &= summary[SUBJECTS] >= layout.needs_subjects
    served[: len(values)] &= ~np.isnan(values[:, columns[layout.delicate]]).any(axis=1)
    if not timeline.active.all():  # With no event before the zero rule's lag, a single fit drops that stretch.
        served &= (summary[INACTIVE_EVENTS] > 0) | timeline.literal_zero
        served &= summary[SD] > 0
    return served


def _standard_deviations(likelihood: BlockLikelihood, layout: Layout, summary: Floats, found: Flags) -> Floats:
    """That of the subjects' first values or, if these are all equal, that among those at risk."""
    level = found & (summary[SD] == 0)
    if not level.any():
        return summary[SD]
    zero = likelihood.at(np.zeros((len(found), len(layout.start) + 1)), level)
    return np.where(level, np.sqrt(zero.information[:, -1, -1] / zero.event_weight), summary[SD])
