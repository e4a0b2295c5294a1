"""A model's risks beside what happened, for each landmark, horizon and cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, first_few
from lagmark.prediction.censoring import Outcomes
from lagmark.prediction.metrics import Metric, observed_risk, score, tied_risks
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.request import Times, is_personal, read_fixed_landmarks, read_within, require_few_rows
from lagmark.prediction.validation import Validation

_MOST_GROUPS = 10
_EVENTS_A_GROUP = 10


@dataclass(frozen=True)
class Trial:
    """One window and cause: the risks of those at risk at the landmark, and their follow-up.

    `event` holds the model's number for each subject's cause, or 0, and `code` is this cause's.
    """

    landmark: float
    horizon: float
    cause: str
    code: int
    ids: pd.Index
    risk: Floats
    exit: Floats
    event: Ints
    tolerance: float
    notes: tuple[str, ...]

    @property
    def key(self) -> dict[str, Any]:
        return {"landmark": self.landmark, "horizon": self.horizon, "cause": self.cause}

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.exit, self.event, self.horizon, self.tolerance)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return score(self.risk, self.outcomes, self.code)

    @property
    def n_events(self) -> int:
        return int(np.count_nonzero(self.outcomes.status == self.code))

    @property
    def note(self) -> str:
        if not len(self.risk):
            return "; ".join(["nobody at risk at the landmark has a prediction", *self.notes])
        if not self.outcomes.followed:
            return "; ".join(
                [f"the horizon is past this cohort's follow-up, which ends at {self.exit.max():g}", *self.notes]
            )
        return "; ".join([*["no event in the window"] * (self.n_events == 0), *self.notes])

    def take(self, chosen: Flags | Ints) -> "Trial":
        return replace(
            self, ids=self.ids[chosen], risk=self.risk[chosen], exit=self.exit[chosen], event=self.event[chosen]
        )

    def calibration(self) -> Iterator[dict[str, Any]]:
        """Predicted and observed risk in groups by quantile of risk. Equal risks stay together."""
        if not self.outcomes.followed:
            return
        count = int(np.clip(self.n_events // _EVENTS_A_GROUP, 2, _MOST_GROUPS))
        group = np.searchsorted(np.quantile(self.risk, np.arange(1, count) / count), self.risk)
        for number, each in enumerate(np.unique(group), start=1):
            members = self.take(group == each)
            observed = zip(
                ("observed", "observed_low", "observed_high"), observed_risk(members.outcomes, self.code), strict=True
            )
            counts = {"group": number, "n_at_risk": len(members.risk), "n_events": members.n_events}
            yield self.key | counts | {"expected": members.risk.mean()} | dict(observed)


class Assessment(NamedTuple):
    """`notes` say how the risks were made and validated."""

    formula: str
    validation: str
    notes: tuple[str, ...]
    trials: list[Trial]


def assess(
    predictor: Predictor, validation: Validation, cohort: Cohort, landmark: Times | None, within: Times | None
) -> Assessment:
    landmarks, lengths = _landmarks(predictor, cohort, landmark), read_within(within, cohort.time_unit)
    if lengths[0] == 0:
        raise LagmarkError("within=0 leaves no window to judge. Give a positive length of time.")
    causes = predictor.causes
    require_few_rows(cohort.n_subjects * len(landmarks) * len(lengths) * len(causes))
    event, trials = _event_codes(cohort, causes, competing=predictor.setting.cause is not None), []
    for start in landmarks:
        at_risk = (cohort.entry <= start + cohort.tolerance) & (cohort.exit > start + cohort.tolerance)
        risk = _risks(validation, cohort, at_risk, start, lengths, causes)
        for (place, cause), _ in np.ndenumerate(risk[0]):
            horizon, used = start + lengths[place], ~np.isnan(risk[:, place, cause])
            notes = _notes(predictor, horizon - cohort.tolerance, int(np.count_nonzero(at_risk & ~used)))
            follow_up = cohort.ids, _without_false_differences(risk[:, place, cause], validation), cohort.exit, event
            trials.append(
                Trial(start, horizon, causes[cause], cause + 1, *follow_up, cohort.tolerance, notes).take(used)
            )
    notes = validation.meaning, *(note for note in predictor.notes if "95%" not in note)
    return Assessment(predictor.result.formula, validation.label, notes, trials)


def _landmarks(predictor: Predictor, cohort: Cohort, given: Times | None) -> Floats:
    if is_personal(given, cohort):
        raise LagmarkError(
            f"Accuracy needs the same landmark for everyone, not '{given}': a time such as the last visit depends on "
            "the outcome, and so gives it away."
        )
    if given is None and predictor.forecaster.landmark is None:
        raise LagmarkError("Give landmark=: the time, or a list of the times, from which risks are to be judged.")
    if given is not None:
        read_fixed_landmarks(given, cohort.time_unit, predictor.forecaster.origin)
    return predictor.landmarks(cohort, given)[0]


def _event_codes(cohort: Cohort, causes: Sequence[str], competing: bool) -> Ints:
    """The cohort's causes in the model's numbering. Any other censors, unless the model has them `competing`."""
    if len(causes) == len(cohort.causes) == 1:
        return cohort.cause
    if not set(causes) <= set(cohort.causes):
        raise LagmarkError(
            f"The model predicts {first_few(causes)}, but this cohort's causes are {first_few(cohort.causes)}. "
            "Give it the same event_values= as the cohort that was fitted."
        )
    other = len(causes) + 1 if competing else 0
    return np.array([0, *(causes.index(name) + 1 if name in causes else other for name in cohort.causes)])[cohort.cause]


def _risks(
    validation: Validation, cohort: Cohort, at_risk: Flags, landmark: float, lengths: Floats, causes: Sequence[str]
) -> Floats:
    """(subjects, horizons, causes), NaN for those who are not at risk or cannot be predicted."""
    risk = np.full((cohort.n_subjects, len(lengths), len(causes)), np.nan)
    for predictor, members in validation.parts:
        if (chosen := members & at_risk).any():
            found = predictor.risks(cohort.take(chosen), np.full(chosen.sum(), landmark), lengths).value
            own = predictor.causes
            risk[chosen] = found if len(causes) == 1 else found[..., [own.index(name) for name in causes]]
    return risk


def _without_false_differences(risk: Floats, validation: Validation) -> Floats:
    """Rounding does not rank subjects. Nor do the folds, if each fold's fit gives everyone in it the same risk."""
    risk, known = risk.copy(), ~np.isnan(risk)
    risk[known] = tied_risks(risk[known], validation.parts[0][0].forecaster.precision)
    if known.any() and all(len(np.unique(risk[members & known])) <= 1 for _, members in validation.parts):
        risk[known] = risk[known].mean()
    return risk


def _notes(predictor: Predictor, horizon: float, unpredicted: int) -> tuple[str, ...]:
    end = predictor.setting.last_time
    stated = {
        f"the horizon is past the model's follow-up, which ends at {end:g}": horizon > end,
        f"{unpredicted:,} at risk are left out for want of a prediction": unpredicted > 0,
    }
    return tuple(sentence for sentence, true in stated.items() if true)


def paired(first: Trial, second: Trial) -> tuple[Trial, Trial]:
    """Two trials of one window on the subjects that both predict."""
    first, second = first.take(first.ids.isin(second.ids)), second.take(second.ids.isin(first.ids))
    same = np.array_equal(first.exit, second.exit) and np.array_equal(first.event > 0, second.event > 0)
    if not same or not first.ids.equals(second.ids):
        raise LagmarkError(
            "The two models were judged on different outcomes. Give accuracy() the same cohort for both."
        )
    return first, second
