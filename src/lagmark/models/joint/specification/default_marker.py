"""The model of a marker for which none is stated.

Those who leave early see only the start of the mean's course, and differ from the others in their covariates. Any part
of the mean that the model lacks therefore looks like selection by the event, and a null marker seems to predict it. So
the mean is as rich as the design allows. It is sized from who was sampled when, and never from the results.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.disclosure import blurred_quantiles
from lagmark.errors import UnfitError
from lagmark.formula.evaluate import evaluate, interact
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.links import Link
from lagmark.formula.scopes import subject_scope
from lagmark.formula.syntax import (
    BINDING,
    ENTRY,
    SINCE_ENTRY,
    TIME,
    Call,
    Column,
    Literal,
    Node,
    changes_with_time,
    columns_in,
    render,
)
from lagmark.formula.terms import Product
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.population import washed_out
from lagmark.models.joint.specification.trajectory import MAX_FIXED_EFFECTS, MAX_PARAMETERS
from lagmark.numerics.splines import natural_basis

# Leverage is the variance of the fitted mean over that of one sample, averaged over follow-up. What the samples leave
# open the hazard can use to fit itself, which inflates the test of association by about this share.
_SPLINE_LEVERAGE = 0.025
_PRODUCTS_LEVERAGE = 0.1
_TIME_DF = ((100_000, 7), (0, 5))  # From so many samples on. A misfit's z grows with the root of their number.
_ENTRY_DF = ((2_000, 4), (500, 3), (100, 2), (0, 1))  # From so many subjects on
_RANDOM_DF = 4
_SUBJECTS_A_COEFFICIENT = 10  # With fewer, maximum likelihood understates the variance between subjects.
_MOST_PRODUCTS = 60
_USUAL_VARIANCES = 200  # More than a covariance that is full by default has, even with a profile's spline
_DIGITS = 5  # Of the knots' span: enough that no estimate depends on the unit of time.
_BINS = 512
_PROBES = 64


class _Covariate(NamedTuple):
    text: str
    values: Floats  # (columns, subjects), standardised


class DefaultMarker:
    """Writes marker formulas for one hazard and cohort."""

    def __init__(self, formula: HazardFormula, cohort: Cohort, options: JointOptions, n_markers: int) -> None:
        in_use = ~washed_out(cohort, options.washout)
        self._clock = SINCE_ENTRY if cohort.delayed_entry else TIME
        self._subject, self._n_subjects = cohort.samples.subject, cohort.n_subjects
        self._time, self._in_use = cohort.samples.time - cohort.entry[self._subject], in_use
        follow_up = np.sort(cohort.exit - cohort.entry)
        self._probe = (np.arange(_PROBES) + 0.5) / _PROBES * follow_up[-1]
        at_risk = len(follow_up) - np.searchsorted(follow_up, self._probe)
        self._probe_weight = at_risk / at_risk.sum()
        self._covariates = [*_entry_function(cohort), *_covariates(formula, cohort)]
        self._knots = self._mean_knots(self._time[in_use])
        # A default must not take a model past the limits on its size. This is what each marker's covariates may have.
        q = 2 * n_markers
        variances = n_markers + (q * (q + 1) // 2 if options.covariance == "full" else max(6 * q, _USUAL_VARIANCES))
        self._room = min((MAX_PARAMETERS - variances) // n_markers, MAX_FIXED_EFFECTS) - _TIME_DF[0][1] - 1

    def formula(self, response: Node, usable: Flags, random: Node | None = None) -> str:
        """For a marker with these samples. It shares the cohort's knots if its own samples can bear them."""
        time, knots, clock = self._time[usable], self._knots, render(self._clock)
        if len(time) < np.count_nonzero(self._in_use) and (knots is None or not self._supports(_binned(time), knots)):
            knots = self._mean_knots(time)
        levels = self._with_levels(self._subject[usable])
        slopes = self._with_slopes(levels, self._subject[usable], time)
        terms = [render(_spline(self._clock, knots)), *(each.text for each in levels)]
        terms += [f"{each.text}:{clock}" for each in slopes[:1] if len(slopes) == 1]
        terms += [f"({' + '.join(each.text for each in slopes)}):{clock}"] * (len(slopes) > 1)
        return f"{render(response)} ~ {' + '.join(terms)} + ({render(random or self._clock)} | id)"

    def omitted(self, usable: Flags) -> list[str]:
        """The hazard's covariates that the mean of such a marker has no room for."""
        kept = {each.text for each in self._with_levels(self._subject[usable])}
        return [each.text for each in self._covariates if each.text not in kept]

    def random_splines(self, usable: Flags) -> Iterator[Node]:
        """Random parts richer than a line, the smallest first, for as far as the visits could tell them from noise."""
        time, counts = self._time[usable], np.bincount(self._subject[usable])
        binned, ordered, size = _binned(time), np.sort(time), 2
        for df in range(2, _RANDOM_DF + 1):
            knots = _knots(ordered, df)
            if np.count_nonzero(counts > df) < _SUBJECTS_A_COEFFICIENT or len(binned[0]) <= df + 1:
                return
            if len(knots) > size and self._supports(binned, knots):
                size = len(knots)
                yield _spline(self._clock, knots)

    def _mean_knots(self, time: Floats) -> Floats | None:
        """Those of the richest spline that samples at these times support; None for a line."""
        if not len(time):
            return None
        binned, ordered = _binned(time), np.sort(time)
        most = next(df for least, df in _TIME_DF if len(time) >= least)
        candidates = (_knots(ordered, df) for df in range(most, 1, -1))
        return next((knots for knots in candidates if len(knots) > 2 and self._supports(binned, knots)), None)

    def _supports(self, binned: tuple[Floats, Floats], knots: Floats) -> bool:
        time, counts = binned
        basis = natural_basis(np.concatenate([time, self._probe]), knots)
        sampled, probed = np.hsplit(np.vstack([np.ones(basis.shape[1]), basis]), [len(time)])
        return _leverage(sampled, counts, probed, self._probe_weight) <= _SPLINE_LEVERAGE

    def _with_levels(self, subject: Ints) -> list[_Covariate]:
        """The covariates that the mean has room for. The widest are the first to be left out."""
        sampled = np.count_nonzero(np.bincount(subject))
        room = min(2 + sampled // _SUBJECTS_A_COEFFICIENT, self._room)
        widths = np.array([len(each.values) for each in self._covariates], dtype=np.int64)
        order = np.argsort(widths, kind="stable")
        return [self._covariates[place] for place in np.sort(order[widths[order].cumsum() <= room])]

    def _with_slopes(self, covariates: list[_Covariate], subject: Ints, time: Floats) -> list[_Covariate]:
        """Those whose product with time the repeated samples can estimate."""
        counts, sums, squares = (np.bincount(subject, each, self._n_subjects) for each in (None, time, time**2))
        information = (squares - sums**2 / np.maximum(counts, 1)) / (self._probe_weight @ self._probe**2)
        one, everyone = np.ones((1, self._n_subjects)), np.full(self._n_subjects, 1 / self._n_subjects)
        if not (alone := _leverage(one, information, one, everyone)) < np.inf:
            return []
        kept: set[str] = set()
        columns, leverage = 0, 0.0
        room = min(_MOST_PRODUCTS, self._room - sum(len(each.values) for each in covariates))
        for each in sorted(covariates, key=lambda each: len(each.values)):
            if columns + len(each.values) <= room:
                values = np.vstack([one, each.values])
                if (added := _leverage(values, information, values, everyone) - alone) <= _PRODUCTS_LEVERAGE - leverage:
                    kept, columns, leverage = kept | {each.text}, columns + len(each.values), leverage + added
        return [each for each in covariates if each.text in kept]


def _binned(time: Floats) -> tuple[Floats, Floats]:
    """The mean time and the count in each narrow bin that holds a sample."""
    if not len(time):
        return time, time
    place = ((time - time.min()) * (_BINS / (np.ptp(time) or 1.0))).astype(np.int64)
    counts, sums = np.bincount(place).astype(float), np.bincount(place, time)
    return sums[counts > 0] / counts[counts > 0], counts[counts > 0]


def _leverage(sampled: Floats, information: Floats, probed: Floats, weight: Floats) -> float:
    """The mean variance at the `probed` points of a regression on the `sampled` ones; infinite if it is singular."""
    values, vectors = np.linalg.eigh((sampled * information) @ sampled.T)
    if not values[0] > 1e-10 * max(values[-1], 1.0):
        return np.inf
    return float(np.square(vectors.T @ probed) @ weight @ (1 / values))


def _knots(ordered: Floats, df: int) -> Floats:
    """Up to df + 1, near quantiles of sorted values. A pile at the least, as of first visits, takes one piece."""
    pile = np.searchsorted(ordered, ordered[0], side="right")
    if pile * df < len(ordered) or pile == len(ordered):
        knots = blurred_quantiles(ordered, np.linspace(0, 1, df + 1))
    else:
        knots = np.append(ordered[0], blurred_quantiles(ordered[pile:], np.linspace(0, 1, df)))
    span = knots[-1] - knots[0]
    return np.unique(knots.round(_DIGITS - math.ceil(math.log10(span)))) + 0.0 if span > 0 else knots[:1]


def _spline(x: Node, knots: Floats | None) -> Node:
    if knots is None or len(knots) < 3:
        return Call("I", (x,)) if x == ENTRY else x
    inner, bounds = (Call("[]", tuple(map(Literal, each.tolist()))) for each in (knots[1:-1], knots[[0, -1]]))
    return Call("ns", (x,), (("knots", inner), ("bounds", bounds)))


def _entry_function(cohort: Cohort) -> Iterator[_Covariate]:
    entry = np.sort(cohort.entry)
    distinct = 1 + int(np.count_nonzero(np.diff(entry) > cohort.tolerance))
    if distinct > 1:
        knots = _knots(entry, min(distinct - 1, next(df for least, df in _ENTRY_DF if len(entry) >= least)))
        values = natural_basis(cohort.entry, knots) if len(knots) > 2 else cohort.entry[None]
        yield _Covariate(render(_spline(ENTRY, knots)), _standardised(values))


def _covariates(formula: HazardFormula, cohort: Cohort) -> Iterator[_Covariate]:
    scope = subject_scope(cohort)
    for term in _subject_level_terms(formula, cohort):
        try:
            factors = [evaluate(node, scope, {}) for node in term]
        except UnfitError:  # A lone stratum; any other such fault is the hazard's to report.
            continue
        # Only nested strata can be wider and still be fitted, and their factors stand for them.
        if math.prod(len(each.names) for each in factors) <= MAX_FIXED_EFFECTS:
            values = interact(factors).values
            if np.ptp(values, axis=1).any():
                yield _Covariate(":".join(render(node, BINDING[":"] + 1) for node in term), _standardised(values))


def _subject_level_terms(formula: HazardFormula, cohort: Cohort) -> list[Product]:
    """What is fixed for a subject in each term, stratum and offset. A product comes after its factors."""

    def is_fixed(node: Node | Link) -> bool:
        if isinstance(node, Link) or changes_with_time(node):
            return False
        return all(cohort.role(name) == "subject" for name in columns_in(node))

    strata = tuple(
        node if isinstance(node, Call) and node.function in ("C", "factor", "cut") else Call("C", (node,))
        for node in formula.strata
    )
    offsets = [(node if isinstance(node, Column) else Call("I", (node,)),) for node in formula.offsets]
    terms: dict[frozenset[Node], Product] = {}
    for term in (*formula.terms, strata, *offsets):
        fixed = tuple(node for node in term if is_fixed(node) and not isinstance(node, Link))
        for each in (*((node,) for node in fixed), fixed):
            terms.setdefault(frozenset(each), each)
    return [term for term in terms.values() if term]


def _standardised(values: Floats) -> Floats:
    deviations = values - values.mean(axis=1, keepdims=True)
    return deviations / np.maximum(deviations.std(axis=1, keepdims=True), 1e-300)
