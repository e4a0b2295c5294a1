"""What the picture of one subject's prediction shows, landmark by landmark."""

from typing import TYPE_CHECKING

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, first_few
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.request import Times, read_within

if TYPE_CHECKING:
    from lagmark.plots.prediction import View

_MOST_VISITS = 6
_MOST_PANELS = 24
_MOST_MARKERS = 4
_POINTS = 81


def subject_views(
    predictor: Predictor, cohort: Cohort, id: object, landmark: Times | None, within: float | str | None
) -> list["View"]:
    subject = cohort.take(np.array([_position(cohort, id)]))
    if landmark is None and predictor.forecaster.landmark is None:
        landmarks = _visits(predictor, subject)
    else:
        landmarks = predictor.landmarks(subject, landmark)[0]
    if np.isnan(landmarks).any() or len(landmarks) > _MOST_PANELS:
        raise LagmarkError(f"The picture needs from 1 to {_MOST_PANELS} landmarks for id {subject.ids[0]}.")
    if within is not None:
        lengths = np.full(len(landmarks), read_within(within, cohort.time_unit)[-1])
    elif (lengths := predictor.setting.last_time - landmarks).min() <= 0:
        raise LagmarkError(
            f"The landmark {landmarks[-1]:g} is not before the end of the model's follow-up: give within=."
        )
    views = [_view(predictor, subject, *window) for window in zip(landmarks, lengths, strict=True)]
    if all(np.isnan(curve.value).all() for view in views for curve in view.risks.values()):
        raise LagmarkError(f"There is no prediction for id {subject.ids[0]}: {views[-1].note}.")
    return views


def _position(cohort: Cohort, id: object) -> int:
    if id is None and cohort.n_subjects == 1:
        return 0
    found = np.flatnonzero((cohort.ids == id) | (cohort.ids.astype(str) == str(id)) if np.isscalar(id) else False)
    if not len(found):
        raise LagmarkError(f"The picture needs the id of one subject, not {id!r}. The ids are {first_few(cohort.ids)}.")
    return int(found[0])


def _visits(predictor: Predictor, subject: Cohort) -> Floats:
    """The times at which new results came, thinned evenly, with the first and the last kept."""
    start = max(predictor.forecaster.origin, subject.entry[0])
    times = np.unique(np.maximum(subject.samples.available, start))
    times = times[times < min(predictor.setting.last_time, subject.exit[0])]
    if not len(times):
        return np.array([start])
    return times[np.unique(np.linspace(0, len(times) - 1, _MOST_VISITS).round().astype(int))]


def _view(predictor: Predictor, subject: Cohort, landmark: float, length: float) -> "View":
    from lagmark.plots.prediction import Curve, View

    at, ahead = np.array([landmark]), np.linspace(0.0, length, _POINTS)
    known = subject.keep_samples(subject.samples.available <= landmark + subject.tolerance)
    steps = np.add.outer(known.samples.available, [-1e-6 * (landmark + length), 0.0]).ravel()
    first = known.samples.time[0] if len(known.samples) else landmark
    # On the age scale a trajectory begins with the subject, and not with the youngest of the cohort.
    origin, entry = predictor.forecaster.origin, subject.entry[0]
    begins = max(origin, min(first, entry or first, landmark)) if origin or entry else origin
    back = np.concatenate([np.linspace(begins, landmark, _POINTS), steps]) - landmark
    offsets = np.union1d(np.clip(back, begins - landmark, 0.0), ahead)
    risks, paths = predictor.risks(subject, at, ahead), predictor.paths(subject, at, offsets)
    measured = dict(list(predictor.forecaster.measured(known).items())[:_MOST_MARKERS])
    return View(
        title=f"id {subject.ids[0]}",
        landmark=landmark,
        sample_time=known.samples.time,
        samples=measured,
        paths={name: Curve(landmark + offsets, *(x[0, :, k] for x in paths[:3])) for k, name in enumerate(measured)},
        risks={
            cause: Curve(landmark + ahead, *(x[0, :, k] for x in risks[:3])) for k, cause in enumerate(predictor.causes)
        },
        note=risks.note[0, -1],
    )
