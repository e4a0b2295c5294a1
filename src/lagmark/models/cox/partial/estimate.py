"""The maximum of the partial likelihood on blocks of arrays, or the reason why there is none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.errors import LagmarkError, UnfitError, first_few
from lagmark.models.cox.partial.blocks import Block
from lagmark.models.cox.partial.identify import Basis, identified
from lagmark.models.cox.partial.likelihood import partial_likelihood
from lagmark.numerics.newton import Optimum, Point, maximise, newton_step

_PRECISION = 1e-8  # of the last Newton step, in standard deviations of the columns
_UNIT = 1e-4  # θ's unit in standard deviations: small, since an outlier can hold nearly all the information at 0
_COLLAPSED = 1e-5  # the share of its information at 0 below which a direction may lead to infinity
_RIDGE = 1e-11  # the share added for nuisance terms, so that one whose estimate is infinite comes to rest
_NO_GAIN = 1e-6
_LONG_SEARCH = 30  # A search that is cut short before this many steps says nothing about separation.


@dataclass(frozen=True)
class Estimate:
    """`kept` are the columns that remain once spanned nuisance terms are dropped; the rest follows them.

    The null model has the nuisance terms alone. `spread` is each column's standard deviation within risk sets.
    """

    kept: Ints
    beta: Floats
    vcov: Floats
    loglik: float
    null_loglik: float
    score_chisq: float
    spread: Floats
    converged: bool
    iterations: int
    unbounded_nuisance: bool = False


def estimate(
    blocks: Iterable[Block],
    names: Sequence[str],
    ties: str = "efron",
    nuisance: Flags | None = None,
    start: Floats | None = None,
    max_iter: int = 100,
) -> Estimate:
    """Raises UnfitError for a constant, collinear or separating column. `start` covers every column."""
    nuisance = np.zeros(len(names), dtype=bool) if nuisance is None else nuisance
    start = np.zeros(len(names)) if start is None else start
    try:
        basis = identified(blocks, names, nuisance, ties)
    except UnfitError as error:
        if max_iter or error.status not in ("constant", "collinear"):
            raise
        return _evaluated(blocks, np.flatnonzero(~nuisance), start, ties)
    kept, empty = basis.kept, np.zeros(0)
    if not len(kept):
        return Estimate(kept, empty, np.zeros((0, 0)), basis.zero.loglik, basis.zero.loglik, 0.0, empty, True, 0)
    search = _Search(basis, ties, nuisance[kept], max_iter)
    found = search.climb(search.point_at(start[kept]))
    if found.iterations < max_iter or max_iter >= _LONG_SEARCH:
        found = search.past_plateaus(found, [names[column] for column in kept])
    theta = found.point.theta + (found.step.change if found.converged and max_iter else 0.0)
    null = search.null_point()
    return Estimate(
        kept=kept,
        beta=search.to_beta @ theta,
        vcov=search.to_beta @ found.step.inverse @ search.to_beta.T,
        loglik=found.point.loglik,
        null_loglik=null.loglik,
        score_chisq=newton_step(null).length ** 2,
        spread=search.spread,
        converged=found.converged,
        iterations=found.iterations,
        unbounded_nuisance=search.unbounded_nuisance,
    )


def _evaluated(blocks: Iterable[Block], kept: Ints, start: Floats, ties: str) -> Estimate:
    """A likelihood has a value even where it has no maximum, and then no standard errors."""
    loglik, unknown = partial_likelihood(blocks, start, ties).loglik, np.full((len(kept), len(kept)), np.nan)
    return Estimate(kept, start[kept], unknown, loglik, np.nan, np.nan, unknown[0], False, 0)


class _Search:
    """Newton's method in coordinates θ that are free of the columns' units."""

    def __init__(self, basis: Basis, ties: str, nuisance: Flags, max_iter: int) -> None:
        self.blocks, self.ties, self.nuisance, self.max_iter = basis.blocks, ties, nuisance, max_iter
        self.spread = np.sqrt(basis.zero.information.diagonal() / basis.n_events)
        self.scale = _UNIT * self.spread
        self.to_beta = basis.shear.T / self.scale
        self.ridge = nuisance * (_RIDGE * basis.n_events / _UNIT**2)
        self.tolerance = _PRECISION * np.sqrt(basis.n_events * len(nuisance))
        self.zero = self._standardised(basis.zero)
        self.unbounded_nuisance = False

    def _standardised(self, point: Point) -> Point:
        theta = point.theta * self.scale
        information = point.information / self.scale / self.scale[:, None] + np.diag(self.ridge)
        pull = self.ridge * theta
        return Point(theta, point.loglik - float(pull @ theta) / 2, point.score / self.scale - pull, information)

    def evaluate(self, theta: Floats) -> Point:
        return self._standardised(partial_likelihood(self.blocks, theta / self.scale, self.ties))

    def point_at(self, beta: Floats) -> Point:
        point = self.evaluate(np.linalg.solve(self.to_beta, beta)) if beta.any() else self.zero
        if not point.finite:
            raise LagmarkError("The partial likelihood is not finite at init=. Start nearer to 0.")
        return point

    def climb(self, start: Point) -> Optimum:
        return maximise(self.evaluate, start, tolerance=self.tolerance, max_iter=self.max_iter)

    def past_plateaus(self, found: Optimum, names: list[str]) -> Optimum:
        """Where the information has all but vanished, go as far again.

        At a true maximum the likelihood then falls. If it stays level the estimate is infinite; if it rises, an
        outlier had made a plateau and the search goes on.
        """
        for _ in range(5):
            point = found.point
            # A step from where the information has vanished can land so far out that η itself is coarsely rounded.
            rounding = 1e-10 + abs(point.loglik) * (1e-13 + 1e-15 * np.abs(point.theta).max() / _UNIT)
            probes = ((way, self.evaluate(point.theta + way)) for way in self._collapsed_directions(point))
            level = next((probe for probe in probes if probe[1].loglik > point.loglik - rounding), None)
            if level is None:
                return found
            direction, again = level[0], self.climb(level[1])
            if not again.point.loglik > point.loglik + _NO_GAIN + rounding:
                break
            found = replace(again, iterations=found.iterations + again.iterations)
        size = np.abs(direction) * ~self.nuisance
        raise UnfitError(
            f"The estimate for {first_few(names[column] for column in np.flatnonzero(size > 0.05 * size.max()))} is "
            "infinite: it separates those with events from the others at risk (perfect separation). "
            "Merge rare levels, leave it out, or use penalized_cox().",
            "separation",
        )

    def _collapsed_directions(self, point: Point) -> list[Floats]:
        """The parts of θ along the axes that have lost their information: all together, then one by one.

        A part that moves nuisance terms alone does no harm: the other estimates have their limit.
        """
        root = np.linalg.cholesky(self.zero.information)
        whiten = np.linalg.inv(root)
        ratio, axes = np.linalg.eigh(whiten @ point.information @ whiten.T)
        axes = axes[:, ratio < _COLLAPSED]
        along = point.theta @ root @ axes
        far = (whiten.T @ axes * along).T[np.abs(along) > 1.0]
        parts = [part for part in far if np.abs(part * ~self.nuisance).max() > 1e-3 * np.abs(part).max()]
        self.unbounded_nuisance = len(parts) < len(far)
        return [np.sum(parts, axis=0), *parts] if len(parts) > 1 else parts

    def null_point(self) -> Point:
        """The likelihood where only the nuisance terms are fitted."""
        if not self.nuisance.any():
            return self.zero
        embed = np.eye(len(self.nuisance))[self.nuisance]

        def restricted(point: Point) -> Point:
            return Point(embed @ point.theta, point.loglik, embed @ point.score, embed @ point.information @ embed.T)

        def evaluate(theta: Floats) -> Point:
            return restricted(self.evaluate(theta @ embed))

        found = maximise(evaluate, restricted(self.zero), tolerance=self.tolerance, max_iter=100)
        return self.evaluate(found.point.theta @ embed)
