"""The hazard ratio between two subjects at one time."""

import numpy as np
import pandas as pd

from lagmark.arrays import Ints
from lagmark.cohort import Cohort
from lagmark.cohort.lookup import places_of
from lagmark.errors import LagmarkError, first_few
from lagmark.lags.choice import cohort_of
from lagmark.records.forecast import delta_variance
from lagmark.records.protocols import Fitted, SubjectTerms
from lagmark.records.result import wald_table


def hazard_ratio(fitted: Fitted, first: object, second: object, time: float | str) -> pd.DataFrame:
    cohort, result = cohort_of(fitted, "A hazard ratio between subjects"), fitted.result
    subject, now = places_of(cohort, [first, second]), cohort.duration(time)
    if not cohort.entry.min() <= now <= cohort.exit.max() + cohort.tolerance:
        raise LagmarkError(f"time={time!r} is outside follow-up, {cohort.entry.min():g} to {cohort.exit.max():g}.")
    terms = fitted.terms_at(subject, np.full(2, now))
    _require_comparable(terms, cohort, subject, now)
    covariate = np.array([effect.role == "covariate" for effect in result.effects])
    causes = list(dict.fromkeys(effect.cause for effect in result.effects))
    tables = []
    for place, cause in enumerate(causes):
        difference = (terms.x[0] - terms.x[1]) * [effect.cause == cause for effect in result.effects]
        parts = np.array([difference * covariate, difference * ~covariate, difference])
        offset = (terms.offset[0] - terms.offset[1]) * np.array([1, 0, 1])
        latent = terms.latent_variance[:, place].sum() * (subject[0] != subject[1]) * np.array([0, 1, 1])
        std_error = np.sqrt(delta_variance(parts, result.vcov) + latent)
        names = [f"{cause}: " * bool(cause) + part for part in ("covariates", "markers", "total")]
        tables.append(wald_table(names, parts @ result.estimate + offset, std_error))
    return pd.concat(tables).drop(columns=["z", "p_value"]).rename_axis("part")


def _require_comparable(terms: SubjectTerms, cohort: Cohort, subject: Ints, time: float) -> None:
    if (unknown := np.isnan(terms.x).any(axis=1) | np.isnan(terms.offset)).any():
        raise LagmarkError(f"At time {time:g} a term has no value for id {first_few(cohort.ids[subject[unknown]])}.")
    if terms.stratum[0] != terms.stratum[1]:
        raise LagmarkError(
            f"Ids {first_few(cohort.ids[subject])} are in different strata, which have their own baseline hazards. "
            "The model's hazard ratios hold within a stratum."
        )
