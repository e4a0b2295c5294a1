"""One marker's mixed model on a cohort: its design at the samples, and its trajectory as a function of time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.evaluate import Learnt, numbers
from lagmark.formula.functions import operands
from lagmark.formula.marker import MarkerFormula
from lagmark.formula.scopes import sample_scope
from lagmark.formula.syntax import Call, Node, changes_with_time, columns_in, label, walk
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
MAX_PARAMETERS = 1_200  # of all the markers' models together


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
        self._sample_columns = {name for name in formula.predictors if cohort.role(name) == "assay"}
        self._entry, self._span = cohort.entry, span
        samples = replace(sample_scope(cohort, self.rows, first_values=False), entry=cohort.entry[self.subject])
        make = FactorMaker(cohort, samples, learnt["constants"], span)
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
        random_design, fixed_design = self._at_samples(self.random), self._at_samples(self.fixed)
        if "fixed_transform" not in learnt:
            self._learn_whitening(random_design, fixed_design)
        self.aliased = [self.fixed[place].name for place in learnt["aliased"]]
        self.fixed = [column for place, column in enumerate(self.fixed) if place not in learnt["aliased"]]
        fixed_design = np.delete(fixed_design, learnt["aliased"], axis=0) if self.aliased else fixed_design
        self.shapes = list(dict.fromkeys([(), *(column.part("timed") for column in self.latent_columns)]))
        self.fixed_transform = np.array(learnt["fixed_transform"]).reshape(len(self.fixed), len(self.fixed))
        self.random_transform = np.array(learnt["random_transform"])
        self.design = np.empty((len(self.rows), len(self.random) + len(self.fixed)))
        np.matmul(random_design.T, self.random_transform, out=self.design[:, : len(self.random)])
        np.matmul(fixed_design.T, self.fixed_transform, out=self.design[:, len(self.random) :])

    @cached_property
    def design_with_bends(self) -> Floats:
        """`design`, and then the square and the cube of the time since entry."""
        time = self._time - self._entry[self.subject]
        time = (time - time.mean()) / (time.std() or 1.0)
        return np.ascontiguousarray(np.column_stack([self.design, time**2, time**2 * time]))

    @property
    def latent_columns(self) -> list[Product]:
        """The columns that links see. A plate or a batch adjusts the measurement only."""
        return [column for column in (*self.fixed, *self.random) if not column.part("sampled")]

    @property
    def learnt_from_samples(self) -> bool:
        """Whether the model's span depends on which samples there are, as with knots at quantiles of time."""
        terms = [*self.formula.fixed, *(term for group in self.formula.random for term in group.terms)]
        calls = (part for term in terms for node in term for part in walk(node) if isinstance(part, Call))
        return any(
            call.function in ("ns", "bs", "scale", "center")
            and not {"knots", "bounds"} <= dict(call.options).keys()
            and (changes_with_time(call) or not self._sample_columns.isdisjoint(columns_in(call)))
            for call in calls
        )

    def is_identified_by(self, present: Flags) -> bool:
        """Whether these of its rows leave every fixed effect estimable."""
        missing = self.design[~present, len(self.random) :]
        gram = np.eye(len(self.fixed)) - missing.T @ missing / len(present)  # The columns are orthonormal.
        return not independent_columns(gram, floor=1e-8).dependent

    @property
    def has_intercept(self) -> bool:
        return () in self.formula.fixed

    @property
    def timed_factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for shape in self.shapes for factor, _ in shape))

    def by_subject(self, values: Floats) -> Floats:
        """Sums (subjects, columns) of values (samples, columns)."""
        return np.transpose([np.bincount(self.subject, column, len(self.sample_start) - 1) for column in values.T])

    @cached_property
    def kinks(self) -> Floats:
        """Where everyone's trajectory is not smooth, with panels that narrow towards a root or a log at 0."""
        return self._kinks(self.timed_factors)

    @cached_property
    def sharp_kinks(self) -> Floats:
        """Those that are not the knots of a natural spline in the mean."""
        random = {factor for column in self.random for factor, _ in column.picks}
        return self._kinks([factor for factor in self.timed_factors if factor in random or not factor.natural])

    def _kinks(self, factors: Sequence[Factor]) -> Floats:
        first, last = self._span
        graded = first + (last - first) * 0.25 ** np.arange(1, 7) if any(f.rough_at_zero for f in factors) else NO_TIMES
        kinks = np.unique(np.concatenate([graded, *(factor.kinks for factor in factors if factor.kinks is not None)]))
        return kinks[(kinks > first) & (kinks < last)]

    def kinks_of(self, subject: Ints) -> Floats:
        """(kinks, subjects), in no order: those of everyone, and those that follow each subject's entry."""
        own = [factor.after_entry for factor in self.timed_factors if factor.after_entry is not None]
        after_entry = np.add.outer(np.unique(np.concatenate([NO_TIMES, *own])), self._entry[subject])
        return np.vstack([np.broadcast_to(self.kinks[:, None], (len(self.kinks), len(subject))), after_entry])

    def shapes_at(self, time: Floats, subject: Ints) -> Floats:
        """(shapes, *time.shape); `subject` broadcasts against `time`."""
        timed = TimedValues(time.ravel(), np.broadcast_to(subject, time.shape).ravel())
        values = np.empty((len(self.shapes), time.size))
        for index, shape in enumerate(self.shapes):
            values[index] = timed(shape)
        return values.reshape(len(values), *time.shape)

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
        values, at_samples = np.empty((len(columns), len(self.rows))), cache(self._pick_at_samples)
        for row, column in zip(values, columns, strict=True):
            row[:] = at_samples(column.picks[0]) if column.picks else 1.0
            for pick in column.picks[1:]:
                row *= at_samples(pick)
        return values

    def _pick_at_samples(self, pick: Pick) -> Floats:
        values = pick.factor.columns.values[pick.column]
        return values[self.subject] if pick.factor.kind == "steady" else values

    def _learn_whitening(self, random_design: Floats, fixed_design: Floats) -> None:
        random = np.zeros((len(self.random), len(self.random)))
        for block in self.blocks:
            chosen = slice(block.start, block.stop)
            random[chosen, chosen] = _whitening(
                random_design[chosen], self.random[chosen], self._refuse, [False] * len(block)
            )[0]
        self.learnt["random_transform"] = random.tolist()
        # A function of time that has no random effect then enters few whitened columns, which the kernel exploits.
        shapes = {(), *(column.part("timed") for column in self.random)}
        curves = [column.part("timed") not in shapes for column in self.fixed]
        fixed, aliased = _whitening(fixed_design, self.fixed, self._refuse_unless_covariate, curves)
        self.learnt |= {"fixed_transform": fixed.tolist(), "aliased": aliased}

    def _refuse(self, column: Product) -> None:
        raise UnfitError(
            f"In the model of {self.name}, '{column.name}' is constant over the samples or repeats other terms. "
            "Leave it out.",
            "collinear",
        )

    def _refuse_unless_covariate(self, column: Product) -> None:
        """A site at which nobody has this marker must not cost the others their own means."""
        if not column.part("steady"):
            self._refuse(column)


def _whitening(
    design: Floats, columns: Sequence[Product], on_aliased: Callable[[Product], None], last: Sequence[bool]
) -> tuple[Floats, list[int]]:
    """The T that makes the columns orthonormal over the samples, and those left out as aliased.

    Each is made orthogonal to those before it, with the ones marked `last` moved to the end.
    """
    centring, count = np.eye(len(columns)), design.shape[1]
    centred = design
    if columns and not columns[0].picks:
        centring[0, 1:] = -design[1:].mean(axis=1)
        centred = design + np.append(0.0, centring[0, 1:])[:, None]
    gram = centred @ centred.T / count
    kept, aliased = independent_columns(gram, floor=1e-24 * (gram.diagonal() + np.square(centring[0])))
    for place in aliased:
        on_aliased(columns[place])
    order = sorted(kept, key=last.__getitem__)
    inverse_root = np.triu(np.linalg.inv(np.linalg.cholesky(gram[order][:, order])).T)
    return centring[kept][:, order] @ inverse_root, list(aliased)


def _columns(terms: Sequence[Term], make: FactorMaker) -> list[Product]:
    model = {frozenset(term) for term in terms}
    if frozenset() in model:  # A curve in x holds the line in x, so g:x beside it has a reference level.
        curves = [node for term in terms for node in term if len(term) == 1 and isinstance(node, Call)]
        model |= {frozenset(operands(curve)) for curve in curves if curve.function in ("ns", "bs", "poly")}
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
