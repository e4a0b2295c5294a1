"""`lagmark.penalized_cox`: the elastic-net Cox model, for panels too wide for a plain fit."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from lagmark.api.penalized_result import PenalizedCoxFit
from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, known_options
from lagmark.io.cells import CellRules
from lagmark.io.names import as_list
from lagmark.models.cox.design import Options
from lagmark.models.cox.penalized.fit import FittedPath, Settings
from lagmark.models.cox.penalized.terms import read_request
from lagmark.models.cox.penalized.validation import check_folds
from lagmark.models.cox.source import IdOption

MAX_PENALTIES = 2_000


@known_options
def penalized_cox(
    formula: str,
    data: Any,
    *,
    l1_ratio: float = 1.0,
    features: Sequence[str] | None = None,
    unpenalized: Sequence[str] | None = None,
    penalties: float | Sequence[float] | None = None,
    n_penalties: int | None = None,
    min_ratio: float | None = None,
    standardize: bool = True,
    folds: int | str = 10,
    seed: int = 1,
    ties: str = "efron",
    weights: Any = None,
    id: IdOption = None,
    cause: str | None = None,
    event_values: Any = None,
    missing: Any = None,
    same_units: Sequence[str] | None = None,
) -> PenalizedCoxFit:
    """Fit a time-dependent Cox model along a path of elastic-net penalties.

    Args:
        formula: The hazard terms, such as "value(feature, lag=1) + age + strata(site)". Those that hold `feature`
            are penalised and the rest are adjusters. In a formula without `feature`, every term is penalised.
        data: A `Cohort`, or a ready-made table with "Surv(start, stop, event) ~" in the formula.
        l1_ratio: 1 for the lasso, 0 for ridge, or a mixture between them; glmnet's `alpha`.
        features: What `feature` stands for; by default all of a cohort's features.
        unpenalized: Further terms to leave out of the penalty, by name.
        penalties: The values of λ. By default they fall from the least at which no term is selected.
        n_penalties: The length of that default path; 100 unless given.
        min_ratio: Its last penalty over its first: 0.001, or 0.01 with more penalised columns than events.
        standardize: Whether the penalty is on coefficients per standard deviation. Results are per unit either way.
        folds: The number of cross-validation folds, or a column that gives each subject's fold.
        seed: The seed for dealing subjects into folds.
        ties: "efron" or "breslow".
        weights: The column of case weights; for a table, also an array.
        id: A table's subject column, which cross-validation needs; by default as in `cox`.
        cause: The competing cause to fit, if there are several.
        event_values: For a table, the values that mean an event, or a dict of competing causes.
        missing: For a table, its marks for a missing value, as in `Cohort`.
        same_units: For a table, the columns that are on one scale whatever their column of units says.
    """
    if not isinstance(l1_ratio, Real) or not 0 <= l1_ratio <= 1:
        raise LagmarkError(f"l1_ratio={l1_ratio!r} must be a number from 0 (ridge) to 1 (lasso).")
    if standardize not in (True, False):
        raise LagmarkError(f"standardize={standardize!r} must be True or False.")
    if penalties is not None and (n_penalties is not None or min_ratio is not None):
        raise LagmarkError("n_penalties= and min_ratio= shape the default path. Give them or penalties=, not both.")
    length = 100 if n_penalties is None else n_penalties
    _check_default_path(length, min_ratio)
    check_folds(folds, seed)
    strengths = None if penalties is None else _falling(penalties)
    settings = Settings(float(l1_ratio), standardize, strengths, length, min_ratio, folds, seed)
    options = Options(ties, weights)
    rules = CellRules.of(missing, same_units=same_units)
    request = read_request(
        formula,
        data,
        id=id,
        features=features,
        unpenalized=unpenalized,
        cause=cause,
        event_values=event_values,
        rules=rules,
    )
    if isinstance(folds, str):
        request.source.scope.column(folds)  # A misspelt name is refused now, not when the folds are first needed.
    return PenalizedCoxFit(formula, FittedPath(request, options, settings))


def _check_default_path(length: Any, min_ratio: Any) -> None:
    if not isinstance(length, Integral) or not 1 <= int(length) <= MAX_PENALTIES:
        raise LagmarkError(f"n_penalties={length!r} must be a whole number from 1 to {MAX_PENALTIES:,}.")
    if min_ratio is not None and not (isinstance(min_ratio, Real) and 0 < float(min_ratio) < 1):
        raise LagmarkError(f"min_ratio={min_ratio!r} must be a number between 0 and 1.")


def _falling(penalties: Any) -> Floats:
    given = as_list(penalties)
    valid = all(isinstance(each, Real) and 0 <= float(each) < np.inf for each in given)
    if not valid or not 1 <= len(given) <= MAX_PENALTIES:
        raise LagmarkError(f"penalties= takes from 1 to {MAX_PENALTIES:,} finite numbers, none of them negative.")
    return np.unique(np.array(given, dtype=float))[::-1].copy()
