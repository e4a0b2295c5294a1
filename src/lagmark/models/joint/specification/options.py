"""The choices that define a joint model besides its hazard formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, require_choice

BASELINES = ("spline", "weibull", "piecewise")
COVARIANCES = ("auto", "full", "independent", "low-rank", "diagonal")
MAX_KNOTS = 100


@dataclass(frozen=True)
class JointOptions:
    """Checked options, with durations as numbers. `lagmark.joint` documents them."""

    markers: tuple[str, ...] = ()
    baseline_hazard: str = "spline"
    knots: tuple[float, ...] | None = None
    origin: float | None = None
    washout: float = 0.0
    invariant: bool = True
    covariance: str = "auto"
    rank: int | None = None
    ridge: float = 0.0
    robust: bool | None = None
    cause: str | None = None


def read_options(cohort: Cohort, **given: Any) -> JointOptions:
    """Check options as a user gave them. One that is None keeps its default."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() & {"origin", "washout"}:
        given[name] = cohort.duration(given[name])
    if "markers" in given:
        given["markers"] = (given["markers"],) if isinstance(given["markers"], str) else tuple(given["markers"])
    if "knots" in given:
        given["knots"] = _knots(given["knots"], cohort)
    options = JointOptions(**given)
    require_choice("baseline_hazard", options.baseline_hazard, BASELINES)
    require_choice("covariance", options.covariance, COVARIANCES)
    if options.cause is not None:
        require_choice("cause", options.cause, cohort.causes)
    if options.knots is not None and options.baseline_hazard == "weibull":
        raise LagmarkError("A Weibull baseline has no knots. Drop knots=, or choose 'piecewise' or 'spline'.")
    for name in ("washout", "ridge"):
        value = getattr(options, name)
        if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
            raise LagmarkError(f"{name}={value!r} must be a number that is 0 or more.")
    if options.rank is not None and not (isinstance(options.rank, Integral) and options.rank > 0):
        raise LagmarkError(f"rank={options.rank!r} must be a whole number from 1.")
    if options.rank is not None and options.covariance != "low-rank":
        raise LagmarkError("rank= belongs with covariance='low-rank'.")
    return options


def _knots(given: Sequence[float | str], cohort: Cohort) -> tuple[float, ...]:
    if isinstance(given, str) or not np.iterable(given):
        raise LagmarkError(f"knots={given!r} must be a list of times, such as [1, 2, 4].")
    if len(given) > MAX_KNOTS:
        raise LagmarkError(f"There are {len(given):,} knots; the limit is {MAX_KNOTS}.")
    knots = tuple(cohort.duration(knot) for knot in given)
    if any(later - earlier <= cohort.tolerance for earlier, later in pairwise(knots)):
        raise LagmarkError(f"The knots must increase; got {list(knots)}.")
    return knots
