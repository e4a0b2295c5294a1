"""A made-up subject with central values, whose markers never change.

Where terms change with time, the hazard at x = 0 can leap by orders of magnitude within a period, since the baseline
makes up for a covariate's zero. This subject's hazard does not, so it is the one that is pooled.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.disclosure import blurred_quantiles
from lagmark.formula.evaluate import categories
from lagmark.formula.parser import parse
from lagmark.formula.scopes import Scope, sample_scope
from lagmark.formula.syntax import Call, Column, columns_in, walk
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.model import HeldModel


@dataclass(frozen=True)
class Typical:
    """Values by column. A model whose terms do not change with time needs none."""

    covariates: dict[str, Any] = field(default_factory=dict)
    markers: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, fitted: FittedCox) -> "Typical":
        terms, formula, cohort, found = fitted.design.terms, fitted.formula, fitted.cohort, cls()
        if not (terms.smooth or terms.breaks or any(link.brings_nuisance for link in formula.links)):
            return found
        calls = [node for node in walk(parse(formula.text)) if isinstance(node, Call)]
        coded = {name for call in calls if call.function in ("C", "factor") for name in columns_in(call)}
        for name in formula.columns:
            if cohort is not None and cohort.role(name) == "assay":
                found.markers[name] = _central(sample_scope(cohort), name, slice(None), name in coded)
            else:
                found.covariates[name] = _central(fitted.source.scope, name, fitted.design.kept, name in coded)
        return found

    def __bool__(self) -> bool:
        return bool(self.covariates or self.markers)

    @cached_property
    def _cohort(self) -> Cohort:
        def table(values: dict[str, Any]) -> pd.DataFrame:
            cells = {name: pd.Categorical([x]) if isinstance(x, str) else [x] for name, x in values.items()}
            return pd.DataFrame({"_id": [1], **cells})

        assays = table(self.markers).assign(_time=0.0)
        return Cohort(table(self.covariates), assays, id="_id", time="_time", exit=None, event=None)

    def terms_at(self, model: HeldModel, time: Floats) -> tuple[Floats, Floats]:
        """This subject's x (times, effects) and offset."""
        distinct, place = np.unique(time, return_inverse=True)
        subject = np.zeros(len(distinct), dtype=np.int64)
        rows = _Unstratified(**vars(model)).design(self._cohort, distinct, subject, np.zeros(1))
        return rows.x[place], rows.offset[place]


class _Unstratified(HeldModel):
    """Central values need not make up a stratum that the fit saw."""

    def _places(self, codes: Ints, labels: list[str]) -> Ints:
        return codes


def _central(scope: Scope, name: str, rows: Any, coded: bool) -> float | str:
    """The commonest category, or the middle of a column of numbers."""
    column = pd.Series(scope.column(name)).iloc[rows].dropna()
    if column.dtype.kind not in "biuf":
        return str(pd.Series(categories(Column(name), scope, {})[rows]).mode().iloc[0])
    return float(column.mode().iloc[0] if coded else blurred_quantiles(column.to_numpy(float), np.array([0.5]))[0])
