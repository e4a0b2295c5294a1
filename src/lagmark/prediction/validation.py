"""Which fit predicts whom: the fit itself, or one that never saw the subject."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Flags, Ints
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, UnfitError
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.setting import outcome_key

IN_SAMPLE, PARTLY_IN_SAMPLE, NEW_DATA = "in-sample", "partly in-sample", "new data"
_SAME_PEOPLE = 0.8  # The share of events that agree, id for id, above which equal ids are no coincidence.


class Validation(NamedTuple):
    """Each predictor with the subjects that it is to predict. `label` names the design and `meaning` explains it."""

    label: str
    meaning: str
    parts: list[tuple[Predictor, Flags]]


def held_out(predictor: Predictor, cohort: Cohort, training: Cohort | None) -> Validation:
    """The fit as it is, labelled by whether it has seen these subjects."""
    parts = [(predictor, np.ones(cohort.n_subjects, dtype=bool))]
    optimistic = "so these figures are optimistic. Cross-validate with folds=, or use new subjects."
    seen = 0 if training is None else _count_shared(cohort, training)
    if seen == cohort.n_subjects or outcome_key(cohort) == predictor.setting.outcome_key:
        return Validation(IN_SAMPLE, f"The model was fitted to these same subjects, {optimistic}", parts)
    if seen:
        return Validation(PARTLY_IN_SAMPLE, f"The model was fitted to {seen:,} of these subjects, {optimistic}", parts)
    if training is None:
        unsure = "This model holds no ids, so it cannot tell whether some of these subjects were among those fitted."
        return Validation(NEW_DATA if predictor.setting.outcome_key else "not known to be new data", unsure, parts)
    return Validation(NEW_DATA, "The model was not fitted to these subjects.", parts)


def _count_shared(cohort: Cohort, training: Cohort) -> int:
    """Two studies may both number their subjects from 1, so the outcomes must agree too."""
    place = training.ids.astype(str).get_indexer(cohort.ids.astype(str))
    shared = np.flatnonzero(place >= 0)
    agree = np.isclose(cohort.exit[shared], training.exit[place[shared]], rtol=1e-4)
    events = training.cause[place[shared]] > 0
    return len(shared) if events.any() and agree[events].mean() >= _SAME_PEOPLE else 0


@dataclass(frozen=True)
class CrossValidation:
    refit: Callable[[Cohort], Predictor]
    cohort: Cohort
    folds: int
    seed: int

    def __post_init__(self) -> None:
        if not isinstance(self.folds, Integral) or not 2 <= self.folds <= self.cohort.n_subjects:
            raise LagmarkError(f"folds={self.folds!r} must be a whole number from 2 to the number of subjects.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise LagmarkError(f"seed={self.seed!r} must be a whole number, 0 or more.")

    def validation(self) -> Validation:
        parts = list(self._parts())
        meaning = (
            f"Each subject was predicted by a fit to the other {self.folds - 1} folds, with every constant learnt "
            f"again (seed {self.seed}). A marker or a lag chosen on all the data still looks too good."
        )
        if unsettled := sum(not predictor.forecaster.result.converged for predictor, _ in parts):
            meaning += f" {unsettled} of the fits did not converge."
        return Validation(f"{self.folds}-fold cross-validation", meaning, parts)

    def _parts(self) -> Iterator[tuple[Predictor, Flags]]:
        fold = assign_folds(self.cohort.cause, self.folds, self.seed)
        for index in range(self.folds):
            try:
                yield self.refit(self.cohort.take(fold != index)), fold == index
            except UnfitError as error:
                raise UnfitError(
                    f"Without fold {index + 1} the model cannot be fitted. {error}", error.status
                ) from error


def assign_folds(cause: Ints, folds: int, seed: int) -> Ints:
    """Subjects dealt out at random within each cause, so that every fold has its share of events."""
    shuffled = np.random.default_rng(seed).permutation(len(cause))
    fold = np.empty(len(cause), dtype=np.int64)
    fold[shuffled[np.argsort(cause[shuffled], kind="stable")]] = np.arange(len(cause)) % folds
    return fold
