"""Predictions for a cohort: only what was known by each landmark reaches the model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats
from lagmark.cohort import Cohort, time_tolerance
from lagmark.errors import LagmarkError
from lagmark.numerics.distributions import Z_95
from lagmark.prediction.batches import in_batches, known_by
from lagmark.prediction.ranges import outside_ranges
from lagmark.prediction.request import Times, read_landmarks, read_within, require_few_rows
from lagmark.prediction.setting import Setting
from lagmark.records.forecast import Forecaster, Paths, Risks, Windows
from lagmark.records.result import Result

_FURTHEST = 1_000  # times the fitted follow-up: beyond it a horizon is a mistake of units


class Estimates(NamedTuple):
    """Values with their 95% limits, (subjects, horizons, causes or markers), and notes (subjects, horizons)."""

    value: Floats
    low: Floats
    high: Floats
    note: np.ndarray


@dataclass(frozen=True)
class Predictor:
    """`result` is the fit as reported. The forecaster's own may be a refit, with more causes or other knots."""

    result: Result
    forecaster: Forecaster
    setting: Setting

    @property
    def causes(self) -> list[str]:
        """Those whose risks are given."""
        return list(self.forecaster.causes) if self.setting.cause is None else [self.setting.cause]

    @property
    def notes(self) -> tuple[str, ...]:
        """How the risks come about."""
        notes = list(self.forecaster.notes)
        if self.setting.censored_causes:
            notes.append(
                f"The fit took {', '.join(self.setting.censored_causes)} for censoring, so these are risks in a world "
                "without it, and overstate the real ones. Fit every cause for the cumulative incidence."
            )
        elif len(self.forecaster.causes) > 1:
            notes.append("Each risk is a cumulative incidence: the chance that this cause comes first, by the horizon.")
        return tuple(notes)

    def risk_table(self, cohort: Cohort, landmark: Times | None, within: Times | None) -> pd.DataFrame:
        cohort = self.setting.adopt(cohort)
        names = "horizon", "cause", "risk"
        return self._table(cohort, landmark, within, self.risks, self.causes, names)

    def path_table(self, cohort: Cohort, landmark: Times | None, within: Times | None) -> pd.DataFrame:
        cohort = self.setting.adopt(cohort)
        return self._table(cohort, landmark, within, self.paths, self._markers(cohort), ("time", "marker", "value"))

    def risks(self, cohort: Cohort, landmark: Floats, within: Floats) -> Estimates:
        """The limits are symmetric in log(−log(1 − risk)), which keeps them between 0 and 1."""
        causes, fitted = self.causes, list(self.forecaster.causes)
        hazard, error, refused, outside, flagged = self._gather(
            cohort, landmark, within, self.forecaster.risks, len(fitted)
        )
        hazard, error = (part[..., [fitted.index(cause) for cause in causes]] for part in (hazard, error))
        overflowed = np.isnan(hazard).any(axis=2) & ~refused[:, None]
        flagged["the hazard is too extreme to compute: check the units of the results"] = overflowed
        for cause, unseen in zip(causes, np.moveaxis(hazard == 0, 2, 0), strict=True):
            empty = unseen & (within > 0) & ~outside[:, None]  # An extreme value also makes a hazard 0.
            flagged[f"the fit saw no {cause} in this window, so its risk is 0 with no interval"] = empty
        factor = np.exp(np.minimum(Z_95 * error / np.maximum(hazard, 1e-200), 400.0))
        risk, low, high = -np.expm1(-np.array([hazard, hazard / factor, hazard * factor]))
        return Estimates(risk, low, high, _joined_notes(flagged, risk.shape[:2]))

    def paths(self, cohort: Cohort, landmark: Floats, within: Floats) -> Estimates:
        width = len(self._markers(cohort))
        value, sd, _, _, flagged = self._gather(cohort, landmark, within, self.forecaster.paths, width)
        return Estimates(value, value - Z_95 * sd, value + Z_95 * sd, _joined_notes(flagged, value.shape[:2]))

    def _markers(self, cohort: Cohort) -> list[str]:
        return list(self.forecaster.measured(cohort.keep_samples(np.zeros(len(cohort.samples), dtype=bool))))

    def landmarks(self, cohort: Cohort, given: Times | None) -> Floats:
        """(subjects, landmarks). A landmark model has its own, and takes no other."""
        own = self.forecaster.landmark
        if given is None and own is None:
            raise LagmarkError("Give landmark=: a time, the name of a subject column, or 'last' for each last visit.")
        times = read_landmarks(own if given is None else given, cohort, self.forecaster.origin)
        if own is not None and not np.allclose(times, own, rtol=1e-9, atol=0):
            raise LagmarkError(f"This model was fitted at the landmark {own:g} and predicts from no other. Refit it.")
        return times

    def _table(
        self,
        cohort: Cohort,
        landmark: Times | None,
        within: Times | None,
        estimate: Callable[[Cohort, Floats, Floats], Estimates],
        labels: list[str],
        names: tuple[str, str, str],
    ) -> pd.DataFrame:
        """A row for each subject, landmark, horizon and label, in that order."""
        landmarks, lengths = self.landmarks(cohort, landmark), read_within(within, cohort.time_unit)
        require_few_rows(landmarks.size * len(lengths) * len(labels))
        found = [estimate(cohort, each, lengths) for each in landmarks.T]
        value, low, high, note = (np.stack(parts, axis=1) for parts in zip(*found, strict=True))

        def flat(array: np.ndarray) -> np.ndarray:
            return np.broadcast_to(array, value.shape).flatten()

        start, (time, kind, what) = landmarks[:, :, None, None], names
        columns = {
            "id": cohort.ids.repeat(value[0].size),
            "landmark": flat(start),
            time: flat(start + lengths[:, None]),
        }
        columns |= {kind: flat(np.array(labels, dtype=object)), what: value.ravel()}
        columns |= {f"{what}_low": low.ravel(), f"{what}_high": high.ravel()}
        return pd.DataFrame(columns | {"within": flat(lengths[:, None]), "note": flat(note[..., None])}, copy=False)

    def _gather(
        self,
        cohort: Cohort,
        landmark: Floats,
        within: Floats,
        forecast: Callable[[Cohort, Windows], Risks | Paths],
        width: int,
    ) -> tuple[Floats, Floats, Flags, Flags, dict[str, Flags]]:
        """Values and spreads (subjects, horizons, width); who is refused and so has NaN; who is outside the fitted
        ranges; and where each note holds."""
        horizon, tolerance = landmark[:, None] + within, self._tolerance(cohort)
        self._refuse_far(horizon)
        refusals = self._screen(cohort, landmark, tolerance)
        cautions: dict[str, Flags] = {}
        landmark = np.maximum(landmark, self.forecaster.origin)
        known, windows = known_by(cohort, landmark, tolerance), Windows(landmark, within, tolerance)
        value, spread = np.full((2, *horizon.shape, width), np.nan)
        for batch, found in in_batches(self.forecaster, forecast, known, windows, ~_any(refusals)):
            value[batch], spread[batch], remarks = found
            for everyone, some in ((refusals, remarks.refusals), (cautions, remarks.cautions)):
                for sentence, flags in some.items():
                    everyone.setdefault(sentence, np.zeros(len(landmark), dtype=bool))[batch] = flags
        refused = _any(refusals)
        value[refused] = spread[refused] = np.nan
        cautions = {sentence: flags & ~refused for sentence, flags in cautions.items()}
        outside = outside_ranges(self.setting.ranges, known)
        cautions |= outside
        cautions["follow-up had ended by the landmark"] = cohort.has_outcome & (cohort.exit <= landmark + tolerance)
        flagged = {sentence: flags[:, None] for sentence, flags in (refusals | cautions).items()}
        end = self.setting.last_time
        flagged[f"the horizon is past the model's follow-up, which ends at {end:g}"] = horizon > end + tolerance
        return value, spread, refused, _any(outside) | np.zeros_like(refused), flagged

    def _tolerance(self, cohort: Cohort) -> float:
        return max(cohort.tolerance, time_tolerance(np.array([self.setting.last_time])))

    def _refuse_far(self, horizon: Floats) -> None:
        if (horizon > _FURTHEST * self.setting.last_time).any():
            raise LagmarkError(
                f"The horizon {np.nanmax(horizon):g} is over {_FURTHEST:,} times the model's follow-up, which ends at "
                f"{self.setting.last_time:g}. Give landmark= and within= on the cohort's time scale."
            )

    def _screen(self, cohort: Cohort, landmark: Floats, tolerance: float) -> dict[str, Flags]:
        """The reasons, known before the model is asked, for which a subject has no prediction."""
        origin = self.forecaster.origin
        refusals = {
            "the landmark is missing": np.isnan(landmark),
            f"the landmark is before the model's origin, {origin:g}": landmark < origin - tolerance,
        }
        for name in self.forecaster.columns(cohort):
            if cohort.role(name) == "subject":
                refusals[f"{name} is missing"] = pd.isna(cohort.labels(name).array)
        return refusals


def _any(flags: Mapping[str, Flags]) -> Flags:
    return np.any(list(flags.values()), axis=0)


def _joined_notes(flagged: Mapping[str, Flags], shape: tuple[int, ...]) -> np.ndarray:
    """For each cell, the sentences that are true of it."""
    notes, code = [""], np.zeros(shape, dtype=np.int64)
    for sentence, flags in flagged.items():
        if flags.any():
            where = np.broadcast_to(flags, shape)
            before, place = np.unique(code[where], return_inverse=True)
            code[where] = len(notes) + place
            notes += [f"{notes[each]}; {sentence}".removeprefix("; ") for each in before]
    return np.array(notes, dtype=object)[code]
