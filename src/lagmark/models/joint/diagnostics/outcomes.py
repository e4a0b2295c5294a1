"""Events observed against events expected: by subject, and over time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort.runs import spans
from lagmark.models.joint.diagnostics.hazard import Hazard
from lagmark.models.joint.diagnostics.subjects import Posterior
from lagmark.models.joint.likelihood.resolution import LADDER
from lagmark.models.joint.likelihood.timeline import panel_edges, singularity
from lagmark.numerics.distributions import Z_95
from lagmark.numerics.quadrature import panel_nodes

_STEPS = 40
_POINTS = 2
_MOST_SUBJECTS = 20_000
_CELLS_AT_ONCE = 1 << 19


class Expected(NamedTuple):
    """Time nodes, with the events (nodes, causes) that each expects."""

    subject: Ints
    time: Floats
    events: Floats


def survival_check(posterior: Posterior, hazard: Hazard) -> pd.DataFrame:
    """The model's curve cumulates the mean hazard of those at risk, so that it shares the Kaplan-Meier's risk sets."""
    design, study, tables = hazard.design, hazard.design.study, []
    opens = design.opens
    for stratum, name in enumerate(study.strata):
        members = np.flatnonzero((study.stratum == stratum) & (opens < study.cohort.exit))
        risk = _AtRisk(np.sort(opens[members]), np.sort(study.cohort.exit[members]))
        grid = np.linspace(risk.entries[0], risk.exits[-1], _STEPS + 1)
        edges, steps = np.union1d(grid, panel_edges(design, stratum, LADDER[0])), np.zeros(_STEPS + 1)
        # A sample, even in exit time, gives the mean hazard of a large cohort closely enough.
        sample = members[np.lexsort((design.cause[members], study.cohort.exit[members]))][::-1]
        sample = sample[:: -(-len(members) // _MOST_SUBJECTS)]
        sampled = _AtRisk(np.sort(opens[sample]), np.sort(study.cohort.exit[sample]))
        for nodes in _nodes(posterior, hazard, stratum, sample, edges):
            share = (nodes.time > opens[nodes.subject]) / np.maximum(sampled.size(nodes.time), 1)
            steps += np.bincount(np.searchsorted(grid[:-1], nodes.time), nodes.events.sum(axis=1) * share, len(steps))
        columns = {"stratum": name} if name else {}
        observed = _kaplan_meier(risk, study.cohort.exit[members][design.cause[members] > 0], grid)
        curves = {"time": grid, "n_at_risk": risk.size(np.append(np.nextafter(grid[0], np.inf), grid[1:]))}
        passed = np.searchsorted(np.sort(study.cohort.exit[members][design.cause[members] > 0]), grid, side="right")
        curves["n_events"] = np.diff(passed, prepend=0)
        tables.append(pd.DataFrame(columns | curves | observed | {"fitted": np.exp(-steps.cumsum())}))
    return pd.concat(tables, ignore_index=True)


class _AtRisk(NamedTuple):
    entries: Floats
    exits: Floats

    def size(self, time: Floats) -> Ints:
        return np.searchsorted(self.entries, time) - np.searchsorted(self.exits, time)


def _kaplan_meier(risk: _AtRisk, event_times: Floats, grid: Floats) -> dict[str, Floats]:
    """With Greenwood's 95% limits on the log scale."""
    times, events = np.unique(event_times, return_counts=True)
    at_risk, passed = risk.size(times), np.searchsorted(times, grid, side="right")
    survival = np.append(1.0, np.cumprod(1 - events / at_risk))[passed]
    variance = np.append(0.0, np.cumsum(events / at_risk / np.maximum(at_risk - events, 1)))[passed]
    factor = np.exp(Z_95 * np.sqrt(variance))
    return {"kaplan_meier": survival, "km_low": survival / factor, "km_high": np.minimum(survival * factor, 1.0)}


def _nodes(posterior: Posterior, hazard: Hazard, stratum: int, members: Ints, edges: Floats) -> Iterator[Expected]:
    """The hazard's course comes from a normal posterior; each subject's total is then set to the exact one."""
    cohort, width = hazard.design.study.cohort, len(hazard.design.columns) + posterior.mean.shape[1]
    batch = max(1, _CELLS_AT_ONCE // (len(edges) * width))
    for first in range(0, len(members), batch):
        chosen = members[first : first + batch]
        entry, exit = cohort.entry[chosen], cohort.exit[chosen]
        first_panel = np.searchsorted(edges[1:-1], entry, side="right")
        owner, panel = spans(first_panel, np.searchsorted(edges[:-1], exit) - first_panel)
        start, stop = np.maximum(edges[panel], entry[owner]), np.minimum(edges[panel + 1], exit[owner])
        time, weight = (each.ravel() for each in panel_nodes(start, stop, _POINTS, singularity(hazard.design)))
        owner = np.tile(owner, _POINTS)
        events = hazard.expected(posterior, stratum, chosen[owner], time) * weight[:, None]
        totals = np.transpose([np.bincount(owner, cause, len(chosen)) for cause in events.T])
        exact = np.divide(posterior.cumulative_hazard[chosen], totals, out=np.zeros_like(totals), where=totals > 0)
        yield Expected(chosen[owner], time, events * exact[owner])
