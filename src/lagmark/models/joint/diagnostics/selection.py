"""Under delayed entry: how much of a fit rests on selection that nobody observed.

Survival to entry skews the marker among those who enter. A marker that is skewed anyway can therefore be fitted
by an association that the events do not show, even one of the wrong sign.
"""

from collections.abc import Iterator

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.diagnostics.hazard import Hazard
from lagmark.models.joint.diagnostics.outcomes import expected_after_entry
from lagmark.models.joint.diagnostics.subjects import Posterior
from lagmark.models.joint.search.problem import Problem, Solution

_FEW_SURVIVE = 0.2
_AT_ODDS = 4.0  # standard deviations


def selection_notes(problem: Problem, solution: Solution) -> Iterator[str]:
    if all(part.sign > 0 for part in problem.schedule.parts):
        return
    posterior = Posterior.of(problem, solution)
    if posterior.survival_to_entry < _FEW_SURVIVE:
        yield (
            f"By this model only {100 * posterior.survival_to_entry:.2g}% of those at the origin survive to a typical "
            "entry. The trajectory's parameters describe a population that was hardly seen."
        )
    if not problem.design.study.options.ridge and misfit(posterior, Hazard(problem, solution)) > _AT_ODDS:
        yield (
            "Do not rely on the association: the events after entry are at odds with it, so it reflects the shape of "
            "the marker's distribution among those who entered. Transform the marker towards normal, count time from "
            "entry, or use a Cox model."
        )


def misfit(posterior: Posterior, hazard: Hazard) -> float:
    """The largest |z| among the scores, from follow-up after entry alone, for each cause's level and association."""
    design = hazard.design

    def marker_part(subject: Ints, time: Floats) -> tuple[Floats, Floats]:
        values, variance = hazard.columns(posterior, subject, time)
        count = len(design.associations)
        return values[:, :count] @ hazard.coefficients[:, :count].T, variance

    events = np.flatnonzero(design.cause)
    happened = design.happened[events]
    observed = happened.sum(axis=0)
    centre = (marker_part(events, design.study.cohort.exit[events])[0] * happened).sum(axis=0) / observed
    sums = np.zeros((3, design.n_causes))
    for nodes in expected_after_entry(posterior, hazard):
        mean, variance = marker_part(nodes.subject, nodes.time)
        tilted = mean + variance - centre  # The mean of a normal η, weighted by exp η
        sums += [(nodes.events * tilted**power).sum(axis=0) for power in range(3)]
    expected, first, second = sums
    return float(np.abs([(observed - expected) / np.sqrt(expected), first / np.sqrt(second + 1e-300)]).max())
