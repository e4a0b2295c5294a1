"""The maximum of the partial likelihood on blocks of arrays, or the reason why there is none."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.errors import LagmarkError, UnfitError, first_few
from lagmark.models.cox.blocks import Block
from lagmark.models.cox.design import mapped
from lagmark.models.cox.likelihood import partial_likelihood
from lagmark.numerics.collinearity import independent_columns
from lagmark.numerics.newton import Optimum, Point, maximise, newton_step

_COLLAPSED = 1e-5  # the share of its information at 0 below which a direction may lead to infinity
_PRECISION = 1e-8  # of the last Newton step, in standard deviations of the columns
_NO_GAIN = 1e-6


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


@dataclass(frozen=True)
class _Basis:
    """Well-conditioned columns shear @ x[kept], their likelihood at 0, and the rounding noise in its diagonal."""

    kept: Ints
    shear: Floats
    blocks: Iterable[Block]
    zero: Point
    noise: Floats
    n_events: float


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
    try:
        basis = _identified(blocks, names, nuisance, ties)
    except UnfitError as error:
        if max_iter or error.status not in ("constant", "collinear"):
            raise
        return _evaluated(blocks, np.flatnonzero(~nuisance), np.zeros(len(names)) if start is None else start, ties)
    kept, spread = basis.kept, np.sqrt(basis.zero.information.diagonal() / basis.n_events)
    if not len(kept):
        loglik = basis.zero.loglik
        return Estimate(kept, np.zeros(0), np.zeros((0, 0)), loglik, loglik, 0.0, spread, True, 0)

    def standardised(point: Point) -> Point:
        return Point(
            point.theta * spread, point.loglik, point.score / spread, point.information / spread / spread[:, None]
        )

    def evaluate(theta: Floats) -> Point:
        return standardised(partial_likelihood(basis.blocks, theta / spread, ties))

    zero, to_beta = standardised(basis.zero), basis.shear.T / spread
    first = zero if start is None or not start[kept].any() else evaluate(np.linalg.solve(to_beta, start[kept]))
    if not first.finite:
        raise LagmarkError("The partial likelihood is not finite at init=. Start nearer to 0.")
    tolerance = _PRECISION * np.sqrt(basis.n_events * len(kept))
    found = maximise(evaluate, first, tolerance=tolerance, max_iter=max_iter)
    if found.iterations < max_iter or max_iter >= 30:
        found = _past_plateaus(evaluate, found, zero, tolerance, max_iter, [names[column] for column in kept])
    theta = found.point.theta + (found.step.change if found.converged and max_iter else 0.0)
    null = _null_point(evaluate, zero, nuisance[kept], tolerance)
    vcov = to_beta @ found.step.inverse @ to_beta.T
    score_chisq = newton_step(null).length ** 2
    return Estimate(
        kept,
        to_beta @ theta,
        vcov,
        found.point.loglik,
        null.loglik,
        score_chisq,
        spread,
        found.converged,
        found.iterations,
    )


def _evaluated(blocks: Iterable[Block], kept: Ints, start: Floats, ties: str) -> Estimate:
    """A likelihood has a value even where it has no maximum, and then no standard errors."""
    loglik, unknown = partial_likelihood(blocks, start, ties).loglik, np.full((len(kept), len(kept)), np.nan)
    return Estimate(kept, start[kept], unknown, loglik, np.nan, np.nan, unknown[0], False, 0)


def _basis(blocks: Iterable[Block], kept: Ints, shear: Floats, ties: str, noise: Floats | float = 0.0) -> _Basis:
    squares, level, n_events = np.zeros(len(kept)), np.zeros(len(kept)), 0.0

    def measured() -> Iterable[Block]:
        nonlocal squares, level, n_events
        for block in blocks:
            squares = squares + block.event_weight @ block.event_x**2
            level = np.maximum(level, np.abs(block.centre).max(axis=1))
            n_events += float(block.event_weight.sum())
            yield block

    zero = partial_likelihood(measured(), np.zeros(len(kept)), ties)
    return _Basis(kept, shear, blocks, zero, noise + 1e-11 * squares + 1e-26 * n_events * level**2, n_events)


def _identified(blocks: Iterable[Block], names: Sequence[str], nuisance: Flags, ties: str) -> _Basis:
    """Drop the nuisance terms that others span, and refuse any other dependence."""
    columns, identity = np.arange(len(names)), np.eye(len(names))
    literal = _basis(blocks, columns, identity, ties)
    if not literal.zero.finite:
        worst = first_few(names[column] for column in columns[~np.isfinite(literal.zero.information.diagonal())])
        raise UnfitError(f"The values of {worst or 'the offset'} are too large. Rescale them.", "invalid_values")
    free = _independent(literal, columns[nuisance])
    if free:
        # Where the marker's zero lies far away, its column is nearly a multiple of the nuisance term's.
        information, kept = literal.zero.information, np.union1d(columns[~nuisance], free).astype(np.int64)
        shear = identity.copy()
        shear[np.ix_(columns[~nuisance], free)] = -np.linalg.solve(
            information[np.ix_(free, free)], information[free][:, ~nuisance]
        ).T
        noise = 1e-12 * literal.noise[kept]
        sheared = _basis(mapped(blocks, shear[kept]), kept, shear[np.ix_(kept, kept)], ties, noise)
        if len(_independent(sheared, np.argsort(~nuisance[kept], kind="stable"))) == len(kept):
            return sheared
    kept = np.array(sorted(_independent(literal, np.argsort(nuisance, kind="stable"))), dtype=np.int64)
    if len(lost := np.setdiff1d(columns[~nuisance], kept)):
        raise _dependence(literal, int(lost[0]), kept[kept < lost[0]], names)
    if len(kept) == len(names):
        return literal
    return _basis(mapped(blocks, identity[kept]), kept, np.eye(len(kept)), ties)


def _independent(basis: _Basis, order: Ints) -> list[int]:
    """The columns, taken in this order, that the earlier ones do not span."""
    found = independent_columns(basis.zero.information[np.ix_(order, order)], basis.noise[order])
    return [int(order[place]) for place in found.kept]


def _dependence(basis: _Basis, column: int, earlier: Ints, names: Sequence[str]) -> UnfitError:
    information, name = basis.zero.information, names[column]
    if information[column, column] <= basis.noise[column]:
        return UnfitError(
            f"{name} is constant among those at risk at every event, so its effect cannot be estimated. Leave it out.",
            "constant",
        )
    shares = np.linalg.solve(information[np.ix_(earlier, earlier)], information[earlier, column])
    shares *= np.sqrt(information.diagonal()[earlier] / information[column, column])
    partners = first_few(names[other] for other in earlier[np.abs(shares) > 1e-4])
    return UnfitError(f"{name} is collinear with {partners} among those at risk. Leave one of them out.", "collinear")


def _past_plateaus(
    evaluate: Callable[[Floats], Point], found: Optimum, zero: Point, tolerance: float, max_iter: int, names: list[str]
) -> Optimum:
    """Where the information has all but vanished, go as far again.

    At a true maximum the likelihood then falls. If it stays level the estimate is infinite; if it rises, an outlier
    had made a plateau and the search goes on.
    """
    for _ in range(5):
        rising = (
            (direction, further)
            for direction in _collapsed_directions(found.point, zero)
            if (further := evaluate(found.point.theta + direction)).loglik > found.point.loglik - _NO_GAIN
        )
        if (probe := next(rising, None)) is None:
            return found
        direction, further = probe
        again = maximise(evaluate, further, tolerance=tolerance, max_iter=max_iter)
        if not again.point.loglik > found.point.loglik + _NO_GAIN:
            break
        found = replace(again, iterations=found.iterations + again.iterations)
    culprits = first_few(names[column] for column in np.flatnonzero(np.abs(direction) > 0.05 * np.abs(direction).max()))
    raise UnfitError(
        f"The estimate for {culprits} is infinite: it separates those with events from the others at risk "
        "(perfect separation). Merge rare levels, leave it out, or use penalized_cox().",
        "separation",
    )


def _collapsed_directions(point: Point, zero: Point) -> list[Floats]:
    """The parts of θ along the axes that have lost their information: all together, then one by one."""
    root = np.linalg.cholesky(zero.information)
    whiten = np.linalg.inv(root)
    ratio, axes = np.linalg.eigh(whiten @ point.information @ whiten.T)
    axes = axes[:, ratio < _COLLAPSED]
    along = point.theta @ root @ axes
    parts = list((whiten.T @ axes * along).T[np.abs(along) > 1.0])
    return [np.sum(parts, axis=0), *parts] if len(parts) > 1 else parts


def _null_point(evaluate: Callable[[Floats], Point], zero: Point, nuisance: Flags, tolerance: float) -> Point:
    """The likelihood where only the nuisance terms are fitted."""
    if not nuisance.any():
        return zero
    embed = np.eye(len(nuisance))[nuisance]

    def restricted(point: Point) -> Point:
        return Point(embed @ point.theta, point.loglik, embed @ point.score, embed @ point.information @ embed.T)

    found = maximise(
        lambda theta: restricted(evaluate(theta @ embed)), restricted(zero), tolerance=tolerance, max_iter=50
    )
    return evaluate(found.point.theta @ embed)
