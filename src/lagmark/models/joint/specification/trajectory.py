"""One marker's mixed model on a cohort: its design at the samples, and its trajectory as a function of time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.evaluate import Learnt, numbers
from lagmark.formula.marker import MarkerFormula
from lagmark.formula.scopes import sample_scope
from lagmark.formula.syntax import Node, label
from lagmark.formula.terms import Product as Term
from lagmark.formula.terms import keeps_every_level
from lagmark.models.joint.specification.factors import (
    NO_TIMES,
    Factor,
    FactorMaker,
    Pick,
    Product,
    TimedValues,
    products,
)
from lagmark.numerics.collinearity import independent_columns

MAX_RANDOM_EFFECTS = 6
MAX_FIXED_EFFECTS = 600


class Trajectory:
    """m(s) = x(s)′β + z(s)′b. `rows` are the samples that the marker uses, and `subject` is whose each is.

    The kernel works on whitened columns, X T and Z T, so that no choice of units or zero can hurt it;
    `fixed_transform` and `random_transform` are those T. `shapes` are the distinct functions of time among the
    columns, and the first is the constant.
    """

    def __init__(
        self,
        formula: MarkerFormula,
        cohort: Cohort,
        usable: Flags,
        learnt: Learnt,
        span: tuple[float, float],
        diagonal: bool,
    ) -> None:
        self.formula, self.learnt, self.name = formula, learnt, label(formula.response)
        self.rows = np.flatnonzero(usable)
        self.subject, self._time = cohort.samples.subject[self.rows], cohort.samples.time[self.rows]
        self.sample_start = np.concatenate(([0], np.cumsum(np.bincount(self.subject, minlength=cohort.n_subjects))))
        make = FactorMaker(cohort, sample_scope(cohort, self.rows, first_values=False), learnt["constants"], span)
        self.fixed = _columns(formula.fixed, make)
        self.random: list[Product] = []
        self.blocks: list[range] = []  # of random effects that are correlated
        for group in formula.random:
            added = range(len(self.random), len(self.random) + len(columns := _columns(group.terms, make)))
            self.random += columns
            self.blocks += [added] if group.correlated and not diagonal else [range(b, b + 1) for b in added]
        if len(self.random) > MAX_RANDOM_EFFECTS:
            raise LagmarkError(
                f"{self.name} has {len(self.random)} random effects; the limit is {MAX_RANDOM_EFFECTS}. "
                "Try (time | id) or (ns(time, 2) | id)."
            )
        if len(self.fixed) > MAX_FIXED_EFFECTS:
            raise LagmarkError(
                f"{self.name} has {len(self.fixed):,} fixed effects; the limit is {MAX_FIXED_EFFECTS}. "
                "Remove the effects of so many batches before the fit."
            )
        self.shapes = list(dict.fromkeys([(), *(column.part("timed") for column in self.latent_columns)]))
        random_design, fixed_design = self._at_samples(self.random), self._at_samples(self.fixed)
        if "fixed_transform" not in learnt:
            self._learn_whitening(random_design, fixed_design)
        self.fixed_transform = np.array(learnt["fixed_transform"]).reshape(len(self.fixed), len(self.fixed))
        self.random_transform = np.array(learnt["random_transform"])
        whitened = [self.random_transform.T @ random_design, self.fixed_transform.T @ fixed_design]
        self.design = np.ascontiguousarray(np.vstack(whitened).T)

    @cached_property
    def design_with_bends(self) -> Floats:
        """`design`, and then the square and the cube of time."""
        time = (self._time - self._time.mean()) / (self._time.std() or 1.0)
        return np.ascontiguousarray(np.column_stack([self.design, time**2, time**2 * time]))

    @property
    def latent_columns(self) -> list[Product]:
        """The columns that links see. A plate or a batch adjusts the measurement only."""
        return [column for column in (*self.fixed, *self.random) if not column.part("sampled")]

    @property
    def learnt_from_samples(self) -> bool:
        """Whether the model's span depends on which samples there are, as with knots at quantiles of time."""
        return any(key.startswith(("ns(", "bs(", "scale(", "center(")) for key in self.learnt["constants"])

    @property
    def has_intercept(self) -> bool:
        return () in self.formula.fixed

    @property
    def timed_factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for shape in self.shapes for factor, _ in shape))

    def by_subject(self, values: Floats) -> Floats:
        """Sums (subjects, columns) of values (samples, columns)."""
        return np.transpose([np.bincount(self.subject, column, len(self.sample_start) - 1) for column in values.T])

    def kinks(self, origin: float, end: float) -> Floats:
        """Where the trajectory is not smooth, with panels that narrow towards a root or a log at 0."""
        factors = self.timed_factors
        graded = (
            origin + (end - origin) * 0.25 ** np.arange(1, 7) if any(f.rough_at_zero for f in factors) else NO_TIMES
        )
        kinks = np.unique(np.concatenate([graded, *(factor.kinks for factor in factors if factor.kinks is not None)]))
        return kinks[(kinks > origin) & (kinks < end)]

    def shapes_at(self, time: Floats, subject: Ints) -> Floats:
        """(shapes, *time.shape); `subject` broadcasts against `time`."""
        timed = TimedValues(time.ravel(), np.broadcast_to(subject, time.shape).ravel())
        values = np.empty((len(self.shapes), time.size))
        for index, shape in enumerate(self.shapes):
            values[index] = timed(shape)
        return values.reshape(-1, *time.shape)

    def expand(self, columns: Sequence[Product], shapes: Floats, subject: Ints) -> Floats:
        """Natural columns (len(columns), ...) from values of the shapes, such as a link's readings of them."""
        values = np.zeros((len(columns), *shapes.shape[1:]))
        for index, column in enumerate(columns):
            if not column.part("sampled"):
                values[index] = shapes[self.shapes.index(column.part("timed"))]
                for factor, picked in column.part("steady"):
                    values[index] *= factor.columns.values[picked][subject]
        return values

    def _at_samples(self, columns: Sequence[Product]) -> Floats:
        values = np.ones((len(columns), len(self.rows)))
        for index, column in enumerate(columns):
            for pick in column.picks:
                values[index] *= self._pick_at_samples(pick)
        return values

    def _pick_at_samples(self, pick: Pick) -> Floats:
        values = pick.factor.columns.values[pick.column]
        return values[self.subject] if pick.factor.kind == "steady" else values

    def _learn_whitening(self, random_design: Floats, fixed_design: Floats) -> None:
        random = np.zeros((len(self.random), len(self.random)))
        for block in self.blocks:
            chosen = slice(block.start, block.stop)
            random[chosen, chosen] = self._whitening(random_design[chosen], self.random[chosen])
        self.learnt["random_transform"] = random.tolist()
        self.learnt["fixed_transform"] = self._whitening(fixed_design, self.fixed).tolist()

    def _whitening(self, design: Floats, columns: Sequence[Product]) -> Floats:
        """The upper triangle T that makes the columns orthonormal over the samples."""
        centring = np.eye(len(columns))
        if columns and not columns[0].picks:
            centring[0, 1:] = -design[1:].mean(axis=1)
        centred = centring.T @ design
        gram = centred @ centred.T / len(self.rows)
        found = independent_columns(gram, floor=1e-24 * np.einsum("ij,ij->i", design, design) / len(self.rows))
        if found.dependent:
            raise UnfitError(
                f"In the model of {self.name}, '{columns[min(found.dependent)].name}' is constant over the samples "
                "or repeats other terms. Leave it out.",
                "collinear",
            )
        return centring @ np.linalg.inv(np.linalg.cholesky(gram)).T


def _columns(terms: Sequence[Term], make: FactorMaker) -> list[Product]:
    model = {frozenset(term) for term in terms}
    columns = []
    for term in terms:
        columns += products([make(node, keeps_every_level(node, term, model)) for node in term])
        if (
            term
            and frozenset() not in model
            and len(term) == 1
            and "against" in columns[-1].picks[0].factor.columns.units[0]
        ):
            model.add(frozenset())  # All the levels of the first category stand in for the missing intercept.
    return columns


def response_values(response: Node, cohort: Cohort, learnt: Learnt) -> Floats:
    """A marker at every sample, NaN where it is missing."""
    return numbers(response, sample_scope(cohort), learnt)
