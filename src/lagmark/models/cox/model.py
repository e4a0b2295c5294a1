"""A Cox model without its data: enough to give anyone's hazard, and plain enough to store as JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort, duration
from lagmark.cohort.times import unit_name
from lagmark.errors import LagmarkError, first_few
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import Factor, HazardFormula, Vocabulary, hazard_formula
from lagmark.formula.links import Link
from lagmark.formula.scopes import subject_scope
from lagmark.models.cox.landmark_reading import just_after
from lagmark.models.cox.markers import Markers
from lagmark.models.cox.partial.likelihood import RiskSets
from lagmark.models.cox.partial.ranges import EventTimes
from lagmark.models.cox.readings import Points
from lagmark.models.cox.terms import Terms
from lagmark.records.result import Result


@dataclass(frozen=True)
class Baseline:
    """The jumps of the cumulative hazard, in order of cause, stratum and time.

    `group` is cause × the number of strata + stratum. `log_jump` is for x = 0 and no offset, so that a subject's
    jump is exp(β′x + offset + log_jump). With β known its variance is `relative_variance` × jump², and its gradient
    in β is jump × (x − `mean`).
    """

    time: Floats
    group: Ints
    log_jump: Floats
    relative_variance: Floats
    mean: Floats

    @classmethod
    def of(cls, all_sets: Iterable[RiskSets], times: EventTimes, beta: Floats) -> "Baseline":
        parts = []
        for sets in all_sets:
            block, ranges = sets.block, sets.block.ranges
            jump, centre = ranges.over_ties(sets.jump), block.centre.T[ranges.segment]
            share = sets.jump / jump[ranges.event_time]
            log_jump = np.log(jump) - sets.sums.shift - centre @ beta - block.offset_centre[ranges.segment]
            variance = ranges.over_ties(share**2 / block.tie_weight)
            parts.append((log_jump, variance, ranges.over_ties(share[:, None] * sets.mean) + centre))
        return cls(times.time, times.stratum, *map(np.concatenate, zip(*parts, strict=True)))

    def state(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name).tolist() for each in fields(self)}

    @classmethod
    def restore(cls, state: dict[str, Any], n_effects: int) -> Self:
        parts = {name: np.array(values, np.int64 if name == "group" else float) for name, values in state.items()}
        if {len(part) for part in parts.values()} != {len(parts["time"])}:
            raise ValueError("the baseline's parts differ in length")
        return cls(**parts | {"mean": parts["mean"].reshape(len(parts["time"]), n_effects)})

    def take(self, places: Ints | slice) -> "Baseline":
        return Baseline(*(getattr(self, each.name)[places] for each in fields(Baseline)))

    def cumulate(
        self, beta: Floats, vcov: Floats, x: Floats, offset: Floats | float = 0.0, runs: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """The cumulative hazard along x (jumps, p) and its standard error, started afresh in each of the `runs`."""
        with np.errstate(over="ignore", invalid="ignore"):
            jump = np.exp(x @ beta + offset + self.log_jump)
            parts = np.column_stack([jump, jump**2 * self.relative_variance, jump[:, None] * (x - self.mean)])
            sums = parts.cumsum(axis=0) if runs is None else pd.DataFrame(parts).groupby(runs).cumsum().to_numpy()
            gradient = sums[:, 2:]
            return sums[:, 0], np.sqrt(sums[:, 1] + ((gradient @ vcov) * gradient).sum(axis=1))


@dataclass(frozen=True)
class DesignRows:
    """`x` (rows, effects) follows `result.effects`. A row with no value yet has NaN there or stratum −1."""

    x: Floats
    offset: Floats
    stratum: Ints


@dataclass(frozen=True)
class CoxModel:
    """With several causes, each effect belongs to the hazard of `Effect.cause` alone."""

    result: Result
    learnt: Learnt
    causes: tuple[str, ...]
    strata: tuple[str, ...]
    baseline: Baseline

    def state(self) -> dict[str, Any]:
        """Everything but the result, as lists and numbers."""
        baseline = self.baseline.state()
        return {"learnt": self.learnt, "causes": list(self.causes), "strata": list(self.strata), "baseline": baseline}

    @classmethod
    def restore(cls, result: Result, state: dict[str, Any]) -> "CoxModel":
        baseline = Baseline.restore(state["baseline"], len(result.effects))
        return cls(result, state["learnt"], tuple(state["causes"]), tuple(state["strata"]), baseline)

    def jumps(self, stratum: int = 0, cause: int = 0) -> Baseline:
        """The baseline of one stratum and cause, both counted from 0."""
        group = cause * len(self.strata) + stratum
        return self.baseline.take(slice(*np.searchsorted(self.baseline.group, [group, group + 1])))

    def of_cause(self, cause: int) -> Floats:
        """1 for the effects in this cause's hazard and 0 for the others."""
        return np.array([effect.cause in ("", self.causes[cause]) for effect in self.result.effects], dtype=float)

    def formula_for(self, cohort: Cohort) -> HazardFormula:
        unit = self.result.time_unit
        if unit and cohort.time_unit and unit_name(unit) != unit_name(cohort.time_unit):
            raise LagmarkError(f"The model's time is in {unit} and this cohort's in {cohort.time_unit}. Convert it.")
        vocabulary = replace(Vocabulary.of(cohort), duration=lambda length: duration(length, unit))
        return hazard_formula(self.result.formula, vocabulary)

    def design(
        self,
        cohort: Cohort,
        time: Floats | float,
        subject: Ints | None = None,
        known_by: Floats | None = None,
        after: bool = False,
    ) -> DesignRows:
        """The rows of a cohort's subjects, by default each once, at these times.

        Only results known by then are read or, with `known_by` (one a subject), by that earlier time. A result
        known exactly at `time` applies only `after` it, as from a landmark.
        """
        subject = np.arange(cohort.n_subjects) if subject is None else subject
        time = np.broadcast_to(np.asarray(time, dtype=float), subject.shape)
        if known_by is None:
            known_by = np.full(cohort.n_subjects, -np.inf)
            np.maximum.at(known_by, subject, time)
        if after:
            time = just_after(time, cohort.tolerance)
        learnt, points = dict(self.learnt), Points(subject, time)
        markers = Markers(cohort, learnt, known_by)
        terms = Terms(self.formula_for(cohort), subject_scope(cohort), markers, learnt, cohort.tolerance)
        terms.add_nuisance()
        place = {effect.name: column for column, effect in enumerate(terms.effects(self.causes))}
        if unknown := [effect.name for effect in self.result.effects if effect.name not in place]:
            raise LagmarkError(f"The new data cannot give {first_few(unknown)}. Code its columns as in the fit.")
        x = terms.design(points, len(self.causes))[[place[effect.name] for effect in self.result.effects]]
        offset = terms.offset(points)
        return DesignRows(x.T, np.zeros(len(points)) if offset is None else offset, self._places(*terms.strata(points)))

    def _places(self, codes: Ints, labels: list[str]) -> Ints:
        place = {name: stratum for stratum, name in enumerate(self.strata)}
        if unseen := [name for name in labels if name not in place]:
            raise LagmarkError(f"The fit has no baseline hazard for {first_few(unseen)}: it never saw that stratum.")
        return np.array([*(place[name] for name in labels), -1])[codes]


class HeldModel(CoxModel):
    """A value that is in force at the landmark does not expire after it."""

    def formula_for(self, cohort: Cohort) -> HazardFormula:
        def lasting(factor: Factor) -> Factor:
            return replace(factor, expires=None) if isinstance(factor, Link) else factor

        formula = super().formula_for(cohort)
        return replace(formula, terms=tuple(tuple(map(lasting, term)) for term in formula.terms))
