"""What a fit offers for new subjects: risks, trajectories, their accuracy, and a file that keeps the model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from lagmark.api.predict_accuracy import Accuracy
from lagmark.cohort import Cohort
from lagmark.disclosure import FEWEST
from lagmark.errors import LagmarkError, UnfitError, known_options
from lagmark.formula.bases import blurred_knots, learns_knots
from lagmark.prediction.assessment import assess
from lagmark.prediction.picture import subject_views
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.request import Times
from lagmark.prediction.validation import CrossValidation, held_out
from lagmark.records.protocols import Fitted
from lagmark.storage.files import write_content
from lagmark.storage.results import stored_result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AnyFitted = TypeVar("AnyFitted", bound=Fitted)


def fit_for_prediction(fitted: AnyFitted, cause: str | None, refit: Callable[[], AnyFitted]) -> AnyFitted:
    """The fit itself or, if need be, a refit: an incidence needs every cause, and a file must hold nobody's value."""
    result = fitted.result
    if cause is None and not any(map(learns_knots, [result.formula, *result.markers * (result.estimator == "joint")])):
        return fitted
    try:
        with blurred_knots():
            refitted = refit()
        if fitted.result.converged and not refitted.result.converged:
            raise UnfitError("The fit did not converge.", "not_converged")
    except UnfitError as error:
        if cause is None:
            raise UnfitError(
                f"Prediction refits the splines with knots at nobody's value. {error}", error.status
            ) from error
        raise UnfitError(
            f"The risk of {cause} depends on the competing causes too, and the model cannot be fitted to them. {error} "
            "Use fewer terms, or join rare causes with event_values=.",
            error.status,
        ) from error
    return refitted


class Predicts(ABC):
    """The methods that Cox, landmark, joint and loaded models share."""

    @property
    @abstractmethod
    def _predictor(self) -> Predictor: ...

    @property
    @abstractmethod
    def _training(self) -> Cohort | None:
        """The cohort that was fitted, if it is at hand."""

    @abstractmethod
    def _refitted(self, cohort: Cohort) -> Predictor:
        """The same model fitted to these subjects, with every constant learnt again."""

    @known_options
    def predict(self, cohort: Cohort, landmark: Times | None = None, within: Times | None = None) -> pd.DataFrame:
        """The risk of each cause in (landmark, landmark + within], given survival and the results known by then.

        A Cox model holds each marker at its last known value; see `prediction_notes`.

        Args:
            cohort: The subjects. They need no outcome: `Cohort(subjects, assays, exit=None, event=None)`.
            landmark: A time or a list of times; the name of a subject column; or "last", each subject's last visit.
            within: How far ahead to look: one length of time or a list.

        Returns:
            id, landmark, horizon (landmark + within), cause, risk, its 95% limits risk_low and risk_high, within,
            and a note. A subject who cannot be predicted has NaN, and the note says why.
        """
        table = self._predictor.risk_table(cohort, landmark, within)
        table.attrs["notes"] = self.prediction_notes
        return table

    @property
    def prediction_notes(self) -> tuple[str, ...]:
        """How this model's risks come about, in sentences."""
        return self._predictor.notes

    @known_options
    def forecast(self, cohort: Cohort, landmark: Times | None = None, within: Times | None = None) -> pd.DataFrame:
        """Each marker at landmark + within, from the results known by the landmark. Arguments are as in `predict`.

        Returns:
            id, landmark, time, marker, value, value_low, value_high, within and note. A joint model gives the latent
            trajectory with its 95% band; a Cox model gives the last known value, with no band.
        """
        return self._predictor.path_table(cohort, landmark, within)

    @known_options
    def plot_prediction(
        self, cohort: Cohort, id: object = None, landmark: Times | None = None, within: float | str | None = None
    ) -> "Figure":
        """One subject's samples and trajectory up to the landmark, and their risk with its band after it.

        Args:
            cohort: A cohort that holds the subject.
            id: The subject; it may be left out if there is only one.
            landmark: As in `predict`, with a panel for each. By default the subject's visits, up to 6 of them.
            within: How far ahead to look; by default to the end of the model's follow-up.
        """
        from lagmark.plots.prediction import plot_views

        cohort = self._predictor.setting.adopt(cohort)
        return plot_views(subject_views(self._predictor, cohort, id, landmark, within), cohort.time_unit)

    @known_options
    def accuracy(
        self,
        cohort: Cohort | None = None,
        landmark: Times | None = None,
        within: Times | None = None,
        *,
        folds: int | None = None,
        seed: int | None = None,
    ) -> Accuracy:
        """The AUC, Brier score and calibration of the risks in (landmark, landmark + within], allowing for censoring.

        Args:
            cohort: Subjects with outcomes; by default those that were fitted, which is labelled as in-sample.
            landmark: A time or a list of times.
            within: One length of time or a list.
            folds: Cross-validate: each of so many groups of subjects is predicted by a fit to the others.
            seed: Fixes the folds; by default 1. Models that are to be compared should share it.
        """
        cohort = self._training if cohort is None else cohort
        if cohort is None:
            raise LagmarkError("This model holds no cohort. Give accuracy() a Cohort with exit= and event=.")
        cohort = self._predictor.setting.adopt(cohort)
        if not cohort.has_outcome:
            raise LagmarkError("Accuracy needs the outcomes, and this cohort has none. Give exit= and event=.")
        if folds is None and seed is not None:
            raise LagmarkError("seed= fixes the folds of cross-validation. Give folds= too, or leave it out.")
        if folds is None:
            validation = held_out(self._predictor, cohort, self._training)
        else:
            validation = CrossValidation(self._refitted, cohort, folds, 1 if seed is None else seed).validation()
        return Accuracy(assess(self._predictor, validation, cohort, landmark, within))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the model to one file, which `lagmark.load` reads. It holds no id, and no subject's values or times."""
        predictor = self._predictor
        result, forecaster = predictor.result, predictor.forecaster
        if result.estimator == "cox" and result.n_events < FEWEST:
            raise LagmarkError(
                f"A Cox model of fewer than {FEWEST} events is not saved: the file would give away their times and "
                "covariates. Predict from the fit itself."
            )
        refit = None if forecaster.result is result else stored_result(forecaster.result)
        content = {"result": stored_result(result), "refit": refit, "setting": asdict(predictor.setting)}
        return write_content(content | {"model": forecaster.state()}, path)
