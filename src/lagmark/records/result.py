"""What a fit found. A result holds no subject's data, apart from the first few ids of its exclusions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.cohort.exclusions import Exclusion
from lagmark.disclosure import FEWEST
from lagmark.numerics.distributions import Z_95, chi_square_p, two_sided_p


@dataclass(frozen=True)
class Effect:
    """One coefficient of the log hazard, and the unit behind its hazard ratio.

    `term` is the formula term that it belongs to. `sd` is the column's standard deviation and `sd_of` says over
    what; both are given for markers. A nuisance effect is a link's own value for a marker constant at 1.
    """

    name: str
    term: str
    unit: str
    role: Literal["marker", "covariate", "nuisance"]
    sd: float = float("nan")
    sd_of: str = ""
    cause: str = ""


@dataclass(frozen=True)
class Parameter:
    """An estimate outside the hazard terms, such as a variance or a coefficient of the baseline hazard."""

    group: str
    name: str
    estimate: float
    std_error: float


@dataclass(frozen=True)
class ChiSquare:
    name: str
    chisq: float
    df: int

    @property
    def p_value(self) -> float:
        return float(chi_square_p(self.chisq, self.df))


@dataclass(frozen=True)
class Result:
    """`estimate` and `vcov` follow `effects`. Fits with the same `data_key` have likelihoods that compare.

    `conventions` maps a heading ("Intervals", "Ties", "Lag", ...) to a sentence, for summaries and reports.
    Notes never hold ids.
    """

    estimator: Literal["cox", "joint"]
    formula: str
    effects: tuple[Effect, ...]
    estimate: Floats
    vcov: Floats
    loglik: float
    n_parameters: int
    converged: bool
    iterations: int
    n_subjects: int
    n_events: int
    n_samples: int
    data_key: str
    conventions: dict[str, str]
    time_unit: str | None = None
    markers: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    tests: tuple[ChiSquare, ...] = ()
    left_out: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    robust: bool = False  # whether `vcov` is a sandwich, so that likelihood ratios lose their χ² reference
    penalised: bool = False

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The sample size is the number of events for a partial likelihood and of subjects for a full one."""
        size = self.n_events if self.estimator == "cox" else self.n_subjects
        return float(np.log(size)) * self.n_parameters - 2 * self.loglik

    def positions(self, *roles: str) -> list[int]:
        return [index for index, effect in enumerate(self.effects) if effect.role in roles]

    def table(self, *roles: str) -> pd.DataFrame:
        """The effects with these roles, with Wald tests and 95% intervals."""
        chosen = self.positions(*roles)
        names = [self.effects[index].name for index in chosen]
        return wald_table(names, self.estimate[chosen], np.sqrt(self.vcov.diagonal()[chosen]))


def anonymous(exclusions: Sequence[Exclusion]) -> list[Exclusion]:
    """Without ids, and with NaN for person-time that may be the follow-up of only a few."""
    crowds = {each.reason for each in exclusions if each.what == "subjects" and each.count >= FEWEST}
    return [
        replace(each, ids=(), count=np.nan if each.what == "person-time" and each.reason not in crowds else each.count)
        for each in exclusions
    ]


def wald_table(names: list[str], estimate: Floats, std_error: Floats) -> pd.DataFrame:
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        z = estimate / std_error
        ratios = np.exp([estimate, estimate - Z_95 * std_error, estimate + Z_95 * std_error])
    values = np.column_stack([estimate, std_error, z, two_sided_p(z), *ratios])
    columns = ["estimate", "std_error", "z", "p_value", "hazard_ratio", "hr_low", "hr_high"]
    return pd.DataFrame(values, index=pd.Index(names, name="term"), columns=columns)
