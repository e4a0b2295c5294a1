"""A cohort as a joint model sees it: the subjects, strata and marker models, which no lag changes."""

import copy
from collections.abc import Sequence

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import HazardFormula, Vocabulary
from lagmark.formula.marker import MarkerFormula, marker_formula, straight_line
from lagmark.formula.scopes import subject_scope, time_scope
from lagmark.formula.syntax import FEATURE, Node, columns_in, label, mentions
from lagmark.models.joint.specification.effects import latent_links
from lagmark.models.joint.specification.factors import FactorMaker
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.population import (
    chosen_cause,
    common_origin,
    complete_subjects,
    stratify,
    usable_samples,
)
from lagmark.models.joint.specification.trajectory import Trajectory, response_values

MAX_MARKERS = 60


class Study:
    """`responses` hold each marker at its trajectory's rows; for `feature`, which a scan fills in, they are 0.

    Constants that `learnt` lacks are learnt here. With new subjects, it is complete and `end` is the last time
    that will be asked about.
    """

    def __init__(
        self,
        formula: HazardFormula,
        cohort: Cohort,
        options: JointOptions,
        learnt: Learnt | None = None,
        end: float | None = None,
    ) -> None:
        if end is None and not cohort.has_outcome:
            raise LagmarkError("This cohort has no outcome, so no model can be fitted to it. Give exit= and event=.")
        self.options, self.learnt = options, copy.deepcopy(learnt or {})
        markers = marker_formulas(formula, cohort, options)
        self.columns = list(dict.fromkeys([*formula.columns, *(name for m in markers for name in _columns(m))]))
        self.complete, missing = complete_subjects(cohort, self.columns)
        self.left_out = [*cohort.left_out, *missing]
        cohort = cohort if self.complete.all() else cohort.take(self.complete)
        self.cohort = cohort = chosen_cause(cohort, options.cause) if end is None else cohort
        if end is None and not cohort.cause.any():
            raise UnfitError("There are no events, so no hazard can be estimated.", "no_events")
        if "origin" not in self.learnt:
            self.learnt |= dict.fromkeys(("start", "entry", "origin"), common_origin(cohort, options))
            self.learnt |= {"causes": list(cohort.causes), "constants": {}}
            self.learnt["markers"] = [{"response_constants": {}, "constants": {}, "aliased": []} for _ in markers]
        self.origin: float = self.learnt["origin"]
        self.causes: list[str] = self.learnt["causes"]
        self.end = float(cohort.exit.max()) if end is None else end
        self.strata, self.stratum = stratify(formula.strata, cohort, self.learnt["constants"])
        self.make_factor = self._factor_maker(fitting=end is None)
        self.trajectories: list[Trajectory] = []
        self.responses: list[Floats] = []
        for marker, constants in zip(markers, self.learnt["markers"], strict=True):
            self._add_marker(marker, constants, fitting=end is None)

    def marker_index(self, marker: Node) -> int:
        return [trajectory.formula.response for trajectory in self.trajectories].index(marker)

    def _factor_maker(self, fitting: bool) -> FactorMaker:
        """Splines of time in the hazard get their knots from the event times."""
        subject = np.flatnonzero(self.cohort.cause) if fitting else np.zeros(1, dtype=np.int64)
        time = self.cohort.exit[subject] if fitting else np.array([min(self.end, self.learnt["last_event"])])
        self.learnt.setdefault("last_event", float(time.max()))
        typical = time_scope(time, subject_scope(self.cohort), subject)
        return FactorMaker(self.cohort, typical, self.learnt["constants"], (self.origin, self.end))

    def _add_marker(self, marker: MarkerFormula, learnt: Learnt, fitting: bool) -> None:
        name, cohort = label(marker.response), self.cohort
        if mentions(marker.response, FEATURE):
            values: Floats = np.zeros(len(cohort.samples))
        else:
            values = response_values(marker.response, cohort, learnt["response_constants"])
        washout = self.options.washout if fitting else 0.0
        usable, left_out = usable_samples(cohort, name, ~np.isnan(values), marker.predictors, washout)
        if fitting and not usable.any():
            raise UnfitError(f"{name} has no usable sample.", "all_missing")
        diagonal = self.options.covariance == "diagonal"
        trajectory = Trajectory(marker, cohort, usable, learnt, (self.origin, self.end), diagonal)
        self.trajectories.append(trajectory)
        self.responses.append(values[trajectory.rows])
        self.left_out += left_out


def marker_formulas(formula: HazardFormula, cohort: Cohort, options: JointOptions) -> list[MarkerFormula]:
    """A model for each marker that a link reads, in the order in which the links are written."""
    vocabulary = Vocabulary.of(cohort)
    read = list(dict.fromkeys(link.marker for link in latent_links(formula)))
    if len(read) > MAX_MARKERS:
        raise LagmarkError(
            f"The model has {len(read):,} markers; the limit is {MAX_MARKERS}. "
            "Scan them one at a time, and fit the best together with features=hits.top(10)."
        )
    given: dict[Node, MarkerFormula] = {}
    for text in options.markers:
        marker = marker_formula(text, vocabulary, cohort.columns.id)
        if marker.response in given:
            raise LagmarkError(f"markers= has two models for {label(marker.response)}.")
        if marker.response not in read:
            raise LagmarkError(
                f"markers= has a model for {label(marker.response)}, but the hazard reads "
                f"{', '.join(map(label, read))}. Write the marker the same way in both."
            )
        given[marker.response] = marker
    return [given.get(node) or marker_formula(straight_line(node), vocabulary, cohort.columns.id) for node in read]


def _columns(marker: MarkerFormula) -> Sequence[str]:
    return [*columns_in(marker.response), *marker.predictors]
