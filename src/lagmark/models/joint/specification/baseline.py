"""Baseline hazards. Each is linear on the log scale, so the kernel sees only its basis."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from lagmark.arrays import Flags, Floats
from lagmark.disclosure import FEWEST, blurred_quantiles
from lagmark.errors import LagmarkError, UnfitError
from lagmark.models.joint.specification.options import JointOptions
from lagmark.numerics.splines import bspline_basis

_MOST_KNOTS = 5
_LEAST_FOR_A_TAIL = 13  # distinct event times
_EVENTS_PER_KNOT = {"spline": 25, "piecewise": 10}


@dataclass(frozen=True)
class Baseline:
    """The baseline of one cause in one stratum, which is 0 before `knots[0]`.

    `edges` are the interior knots of a piecewise baseline, each moved by the tie tolerance to the side that
    settles which piece holds the knot itself. A piece with no event is `empty`, and its hazard is 0.
    """

    kind: str
    knots: list[float]
    degree: int = 0
    edges: list[float] | None = None
    empty: list[int] | None = None
    zero: float = 0.0  # of a Weibull's clock

    @property
    def size(self) -> int:
        return 2 if self.kind == "weibull" else len(self.knots) + self.degree - 1

    @property
    def level(self) -> Floats:
        """The coefficients that add 1 to the log hazard at all times."""
        return np.array([1.0, 0.0]) if self.kind == "weibull" else np.ones(self.size)

    @property
    def names(self) -> list[str]:
        if self.kind == "weibull":
            return ["log rate", "shape"]
        if self.kind == "piecewise":
            return [f"log hazard, {low:.4g} to {high:.4g}" for low, high in pairwise(self.knots)]
        return [f"B-spline {index + 1}" for index in range(self.size)]

    def basis(self, time: Floats) -> Floats:
        """(size, times). Past its last knot a spline or a piece holds its last hazard."""
        if self.kind == "weibull":
            return np.stack([np.ones_like(time), np.log((time - self.zero) / (self.knots[-1] - self.zero))])
        if self.kind == "piecewise":
            return (np.searchsorted(self.edges or [], time) == np.arange(self.size)[:, None]).astype(float)
        return bspline_basis(np.clip(time, self.knots[0], self.knots[-1]), np.array(self.knots), self.degree)

    def live(self, time: Floats) -> Flags:
        """Where the hazard is not 0."""
        started = time >= self.knots[0]
        return started & ~np.isin(np.searchsorted(self.edges or [], time), self.empty) if self.empty else started

    def stored(self) -> dict[str, Any]:
        return asdict(self)


def learn_baseline(
    options: JointOptions,
    events: Floats,
    span: tuple[float, float],
    followed: tuple[float, float],
    steps: Floats,
    tolerance: float,
) -> Baseline:
    """Place the knots for these event times, none at one person's.

    `span` lies just outside the times `followed`. `steps` are the times at which a zero-rule term turns on.
    """
    kind, (start, end), (first, last) = options.baseline_hazard, span, followed
    if not len(events):
        return Baseline("piecewise", [start, max(start, end)], edges=[], empty=[0])
    distinct = len(np.unique(events))
    if kind == "weibull":
        return Baseline(kind, [start, end], zero=min(first, 0.0))
    if options.knots is not None:
        interior = np.array([knot for knot in options.knots if max(start, first) + tolerance < knot < last - tolerance])
    else:
        if kind == "spline" and distinct >= _LEAST_FOR_A_TAIL:
            # A cubic left free over a tail with few events would plunge or spike there.
            end = float(blurred_quantiles(np.unique(events)[-FEWEST:], np.array([0.5]))[0])
        # Heavily tied times cannot hold many knots: the hazard would spike at each.
        count = max(0, min(_MOST_KNOTS, len(events) // _EVENTS_PER_KNOT[kind], (distinct - 4) // 3))
        interior = np.unique(blurred_quantiles(events, np.linspace(0, 1, count + 2)[1:-1]))
        interior = interior[(interior > start + tolerance) & (interior < min(end, events.max()) - tolerance)]
    knots = [start, *interior.tolist(), end]
    if kind == "piecewise":
        turns_on = np.abs(interior[:, None] - steps).min(axis=1, initial=np.inf) <= tolerance
        edges = interior + np.where(turns_on, -tolerance, tolerance)
        empty = np.flatnonzero(np.bincount(np.searchsorted(edges, events), minlength=len(edges) + 1) == 0)
        return Baseline(kind, knots, edges=edges.tolist(), empty=empty.tolist())
    rich = options.knots is not None or (len(events) >= 20 and distinct >= 6)
    baseline = Baseline(kind, knots, 3 if rich else int(len(events) >= 5 and distinct > 1))
    if options.knots is not None and not baseline.basis(events).any(axis=1).all():
        raise UnfitError("Too few events lie between the knots for a spline baseline. Give fewer knots.", "no_events")
    return baseline


def check_knots(options: JointOptions, origin: float, end: float) -> None:
    if outside := [knot for knot in options.knots or () if not origin <= knot]:
        raise LagmarkError(f"The knots {outside} lie before the origin, {origin:g}.")
    if options.knots and options.knots[0] >= end:
        raise LagmarkError(
            f"All knots lie beyond follow-up, which ends at {end:g}. Are they on the cohort's time scale?"
        )
