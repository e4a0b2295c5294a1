"""From a panel to a well-scaled problem, and from its solutions back to the columns' own scales."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.errors import UnfitError
from lagmark.models.cox.partial.estimate import Estimate, estimate
from lagmark.models.cox.penalized.loss import Loss
from lagmark.models.cox.penalized.panel import Panel
from lagmark.models.cox.penalized.path import Path, Problem, solve_path

_CELLS_IN_CACHE = 1 << 16
_ROUNDING = 1e-13  # A standard deviation below this share of the mean is no variation.


@dataclass(frozen=True)
class Scaled:
    """The problem's columns are the `adjusters` mapped by `whitening`, then the `varying` ones over their `sd`."""

    panel: Panel
    problem: Problem
    adjusters: Ints
    whitening: Floats
    varying: Ints
    sd: Floats  # for all of the panel's columns; NaN for an adjuster

    def solve(self, strengths: Floats) -> Path:
        """The path, with a coefficient for each of the panel's columns."""
        if strengths[-1] == 0:
            parts = ([self.solve(strengths[:-1])] if len(strengths) > 1 else []) + [self._without_penalty()]
            return Path(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))
        path, split = solve_path(self.problem, strengths), len(self.adjusters)
        beta = np.zeros((len(strengths), len(self.sd)))
        beta[:, self.adjusters] = path.beta[:, :split] @ self.whitening
        beta[:, self.varying] = path.beta[:, split:] / self.sd[self.varying]
        return replace(path, beta=beta)

    def _without_penalty(self) -> Path:
        """Only a penalty ensures that there is a minimum, so this is the plain fit with all its checks."""
        columns, beta = np.union1d(self.adjusters, self.varying), np.zeros((1, len(self.sd)))
        if len(self.varying) > len(self.panel.ranges.events):
            raise UnfitError("With more columns than events, a penalty of 0 has no finite fit. Use one above 0.")
        found = _plain_fit(self.panel, columns)
        beta[0, columns[found.kept]], loglik = found.beta, np.array([found.loglik])
        return Path(np.zeros(1), beta, loglik, -loglik / self.problem.size, np.array([found.converged]))


def scale_panel(panel: Panel, l1_ratio: float, standardize: bool) -> Scaled:
    """Everything is learnt from this panel's rows alone."""
    sd = np.full(len(panel.x), np.nan)
    for columns in _in_chunks(np.flatnonzero(panel.penalised), panel):
        sd[columns] = _standard_deviations(panel.x[columns], panel.share)
    varying = np.flatnonzero(sd > 0)
    if not len(varying):
        raise UnfitError("Every penalised term is constant among those at risk, so none can be selected.", "constant")
    adjusters, whitening, start = _fit_adjusters(panel)
    x = np.empty((len(adjusters) + len(varying), len(panel.share)), np.float32)
    x[: len(adjusters)] = whitening @ panel.block(panel.x[adjusters]).x
    for places in _in_chunks(np.arange(len(varying)), panel):
        columns, out = varying[places], x[len(adjusters) + places[0] :][: len(places)]
        np.multiply(panel.block(panel.x[columns]).x, 1 / sd[columns, None], out=out)
    loss = Loss(panel.block(panel.x[:0], panel.offset.copy()), x, panel.ties)
    factor = np.append(np.zeros(len(adjusters)), np.ones(len(varying)) if standardize else 1 / sd[varying])
    problem = Problem(loss, float(panel.share.sum()), factor, l1_ratio, np.append(start, np.zeros(len(varying))))
    return Scaled(panel, problem, adjusters, whitening, varying, sd)


def _in_chunks(columns: Ints, panel: Panel) -> list[Ints]:
    step = max(_CELLS_IN_CACHE // len(panel.share), 4)
    return [columns[low : low + step] for low in range(0, len(columns), step)]


def _standard_deviations(x: Floats, share: Floats) -> Floats:
    """Over the rows, with their number as the divisor; 0 for a constant. `x` is overwritten."""
    total = share.sum()
    mean = x @ share / total
    x -= mean[:, None]
    sd = np.sqrt(np.square(x, out=x) @ share / total)
    return np.where(sd > _ROUNDING * np.abs(mean), sd, 0.0)


def _fit_adjusters(panel: Panel) -> tuple[Ints, Floats, Floats]:
    """The unpenalised columns that are kept, the map that makes them independent, and their fit alone under it.

    No penalty sees them, so the map changes nothing but the speed. They get a standardised column's information.
    """
    columns = np.flatnonzero(~panel.penalised)
    found = _plain_fit(panel, columns)
    whitening = np.sqrt(panel.block(panel.x[:0]).event_weight.sum()) * np.linalg.cholesky(found.vcov).T
    return columns[found.kept], whitening, np.linalg.solve(whitening.T, found.beta)


def _plain_fit(panel: Panel, columns: Ints) -> Estimate:
    block, effects = panel.block(panel.x[columns], panel.offset.copy()), [panel.effects[each] for each in columns]
    nuisance = np.array([effect.role == "nuisance" for effect in effects], dtype=bool)
    return estimate([block], [effect.name for effect in effects], panel.ties, nuisance)
