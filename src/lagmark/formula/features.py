"""The features for which the keyword `feature` stands."""

from collections.abc import Iterable
from typing import Any

from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError
from lagmark.formula.hazard import HazardFormula
from lagmark.io.names import as_list


def features_meant(formula: HazardFormula, cohort: Cohort, features: Any, also_used: Iterable[str] = ()) -> list[str]:
    """Those asked for, each once, or else the cohort's less the columns that the model uses; none with no keyword."""
    if not formula.has_feature:
        if features is not None:
            raise LagmarkError("features= needs the keyword `feature` in the formula, as in 'value(feature) + age'.")
        return []
    if features is None:
        used = set(map(cohort.spelling, (*formula.columns, *also_used)))
        names = [name for name in cohort.features if name not in used]
    else:
        names = list(dict.fromkeys(cohort.spelling(str(name)) for name in as_list(features)))
        if fixed := [name for name in names if cohort.role(name) == "subject"]:
            raise LagmarkError(f"features= names '{fixed[0]}', which is a subject column. Write it in the formula.")
    if not names:
        raise LagmarkError(
            "There is no feature for the keyword `feature` to stand for. Give the cohort numeric assays, or name some "
            "with features=."
        )
    return names
