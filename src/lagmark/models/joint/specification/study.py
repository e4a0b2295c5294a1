"""A cohort as a joint model sees it: the subjects, strata, origins and marker designs that every lag shares."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.disclosure import FEWEST, blurred_quantiles
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import HazardFormula, Vocabulary
from lagmark.formula.marker import MarkerFormula, marker_formula
from lagmark.formula.scopes import subject_scope, time_scope
from lagmark.formula.syntax import FEATURE, Node, label, mentions
from lagmark.models.joint.specification.default_marker import DefaultMarker
from lagmark.models.joint.specification.effects import latent_links
from lagmark.models.joint.specification.factors import FactorMaker
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.population import (
    chosen_cause,
    complete_subjects,
    learn_starts,
    origins,
    stratify,
    usable_samples,
)
from lagmark.models.joint.specification.trajectory import Trajectory, response_values

MAX_MARKERS = 60


class Study:
    """`responses` hold each marker at its trajectory's rows; for `feature`, which a scan fills in, they are 0.

    `start` is the earliest entry, and `origins` are the subjects' own. Constants that `learnt` lacks are learnt here.
    With new subjects, it is complete and `end` is the last time that will be asked about.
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
        self._formula, self.options, self.learnt = formula, options, copy.deepcopy(learnt or {})
        self.stated = stated_markers(formula, cohort, options)
        self.columns = model_columns(formula, self.stated)
        self.complete, missing = complete_subjects(cohort, self.columns)
        self.left_out = [*cohort.left_out, *missing]
        cohort = cohort if self.complete.all() else cohort.take(self.complete)
        if end is None:
            cohort = chosen_cause(cohort, options.cause)
            if not cohort.cause.any():
                raise UnfitError("There are no events, so no hazard can be estimated.", "no_events")
            self.learnt |= learn_starts(cohort, options) | {"causes": list(cohort.causes), "constants": {}}
            self.learnt["markers"] = [_no_constants() for _ in self.stated]
        elif self.learnt["entry"] is not None:
            cohort = cohort.with_outcome(entry=np.full(cohort.n_subjects, self.learnt["entry"]))
        self.cohort, self.origins = cohort, origins(cohort, self.learnt["origin"])
        self.start: float = float(cohort.entry.min()) if end is None else self.learnt["start"]
        self.causes: list[str] = self.learnt["causes"]
        self.end = float(cohort.exit.max()) if end is None else end
        self.span = float(self.origins.min()), self.end
        self.own_origins, self.own_entries = bool(np.ptp(self.origins)), bool(np.ptp(cohort.entry))
        self.strata, self.stratum = stratify(formula.strata, cohort, self.learnt["constants"])
        self.make_factor = self._factor_maker(fitting=end is None)
        self.trajectories: list[Trajectory] = []
        self.responses: list[Floats] = []
        for response, constants in zip(self.stated, self.learnt["markers"], strict=True):
            self._add_marker(response, constants, fitting=end is None)

    @property
    def errors(self) -> Literal["model", "sandwich", "larger"]:
        """A default marker model is a working one, so its associations take the larger of the two variances."""
        if self.options.robust is None and None in self.stated.values():
            return "larger"
        return "sandwich" if self.options.robust else "model"

    @cached_property
    def default_marker(self) -> DefaultMarker:
        return DefaultMarker(self._formula, self.cohort, self.options, len(self.stated))

    def marker_index(self, marker: Node) -> int:
        return list(self.stated).index(marker)

    def serves(self, index: int, present: Flags) -> bool:
        """Whether a marker with results at only these of a trajectory's rows has that very model."""
        trajectory, response = self.trajectories[index], list(self.stated)[index]
        if present.all():
            return True
        if self.stated[response] is None:
            usable = self._usable(trajectory.rows[present])
            if self.default_marker.formula(response, usable) != trajectory.formula.text:
                return False
        return not trajectory.learnt_from_samples and trajectory.is_identified_by(present)

    def markers_beside(self, formula: HazardFormula) -> Iterator[str]:
        """The marker formulas that this study would have with another hazard's covariates."""
        default = DefaultMarker(formula, self.cohort, self.options, len(self.stated))
        for (response, stated), trajectory in zip(self.stated.items(), self.trajectories, strict=True):
            yield stated.text if stated else default.formula(response, self._usable(trajectory.rows))

    def omitted_covariates(self, index: int) -> list[str]:
        """Those of the hazard that a marker's default model has no room for."""
        trajectory = self.trajectories[index]
        return (
            []
            if self.stated[trajectory.formula.response]
            else self.default_marker.omitted(self._usable(trajectory.rows))
        )

    def random_splines(self, index: int) -> list[Node]:
        """The richer random parts that a marker's default model could have."""
        return list(self.default_marker.random_splines(self._usable(self.trajectories[index].rows)))

    def with_random_part(self, index: int, random: Node) -> "Study":
        """The same study with another random part in one marker's default model."""
        response, usable = list(self.stated)[index], self._usable(self.trajectories[index].rows)
        learnt = _no_constants() | {"response_constants": self.learnt["markers"][index]["response_constants"]}
        changed = copy.copy(self)
        changed.trajectories, changed.learnt = (
            list(self.trajectories),
            self.learnt | {"markers": list(self.learnt["markers"])},
        )
        changed.trajectories[index] = self._trajectory(self._default(response, usable, random), usable, learnt)
        changed.learnt["markers"][index] = learnt
        return changed

    def _usable(self, rows: Ints) -> Flags:
        usable = np.zeros(len(self.cohort.samples), dtype=bool)
        usable[rows] = True
        return usable

    def _factor_maker(self, fitting: bool) -> FactorMaker:
        """Splines of time in the hazard get their knots from the event times."""
        cohort = self.cohort
        if fitting:
            subject = np.flatnonzero(cohort.cause)
            time = cohort.exit[subject]
            self.learnt["typical_time"] = float(
                blurred_quantiles(cohort.exit if len(time) < FEWEST else time, np.array([0.5]))[0]
            )
        else:  # Any one time in follow-up will name the columns.
            subject, typical_time = np.argmin(cohort.entry, keepdims=True), self.learnt["typical_time"]
            time = np.where(
                cohort.entry[subject] < typical_time, typical_time, cohort.entry[subject] + typical_time / 1e6
            )
        typical = time_scope(time, replace(subject_scope(self.cohort), entry=self.cohort.entry), subject)
        return FactorMaker(self.cohort, typical, self.learnt["constants"], self.span)

    def _add_marker(self, response: Node, learnt: Learnt, fitting: bool) -> None:
        name, cohort, stated = label(response), self.cohort, self.stated[response]
        if mentions(response, FEATURE):
            values: Floats = np.zeros(len(cohort.samples))
        else:
            values = response_values(response, cohort, learnt["response_constants"])
        predictors = stated.predictors if stated else []
        usable, left_out = usable_samples(cohort, name, ~np.isnan(values), predictors, self.options.washout)
        if fitting and not usable.any():
            raise UnfitError(f"{name} has no usable sample.", "all_missing")
        trajectory = self._trajectory(stated or self._default(response, usable), usable, learnt)
        self.trajectories.append(trajectory)
        self.responses.append(values[trajectory.rows])
        self.left_out += left_out

    def _default(self, response: Node, usable: Flags, random: Node | None = None) -> MarkerFormula:
        text = self.default_marker.formula(response, usable, random)
        return replace(marker_formula(text, Vocabulary.of(self.cohort), self.cohort.columns.id), text=text)

    def _trajectory(self, marker: MarkerFormula, usable: Flags, learnt: Learnt) -> Trajectory:
        return Trajectory(marker, self.cohort, usable, learnt, self.span, self.options.covariance == "diagonal")


def stated_markers(formula: HazardFormula, cohort: Cohort, options: JointOptions) -> dict[Node, MarkerFormula | None]:
    """Each marker that a link reads, in the order in which the links are written, with its model if one is stated."""
    stated: dict[Node, MarkerFormula | None] = dict.fromkeys(link.marker for link in latent_links(formula))
    if len(stated) > MAX_MARKERS:
        raise LagmarkError(
            f"The model has {len(stated):,} markers; the limit is {MAX_MARKERS}. "
            "Scan them one at a time, and fit the best together with features=hits.top(10)."
        )
    for text in options.markers:
        marker = marker_formula(text, Vocabulary.of(cohort), cohort.columns.id)
        if marker.response not in stated:
            raise LagmarkError(
                f"markers= has a model for {label(marker.response)}, but the hazard reads "
                f"{', '.join(map(label, stated))}. Write the marker the same way in both."
            )
        if stated[marker.response]:
            raise LagmarkError(f"markers= has two models for {label(marker.response)}.")
        stated[marker.response] = marker
    return stated


def model_columns(formula: HazardFormula, stated: Mapping[Node, MarkerFormula | None]) -> Sequence[str]:
    """A default model adds none to the hazard's."""
    predictors = [name for marker in stated.values() if marker for name in marker.predictors]
    return list(dict.fromkeys([*formula.columns, *predictors]))


def _no_constants() -> Learnt:
    return {"response_constants": {}, "constants": {}}
