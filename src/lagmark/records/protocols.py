"""What lag profiles and scans need of an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.formula.hazard import HazardFormula
from lagmark.records.result import Result

_NAN = float("nan")


class Fitted(Protocol):
    """A model fitted to a cohort."""

    @property
    def result(self) -> Result: ...

    @property
    def formula(self) -> HazardFormula: ...

    def refit(self, formula: HazardFormula, *, alongside: Sequence[HazardFormula] = ()) -> Self:
        """Fit the same terms with other lags or early rules, from this fit's estimates, constants and options.

        Only follow-up that the formulas in `alongside` can use too is kept, so that all the likelihoods compare.
        """


@dataclass(frozen=True)
class FeatureFit:
    """One feature at one lag. The estimate is its first term's; the likelihood-ratio test covers all its terms.

    `status` is "ok" or names why there is no test. `sd` is the standard deviation behind the standardised effect.
    """

    status: str
    note: str = ""
    estimate: float = _NAN
    std_error: float = _NAN
    sd: float = _NAN
    chisq: float = _NAN
    df: int = 1
    n_samples: int = 0
    n_subjects: int = 0
    n_events: int = 0


class Scanner(Protocol):
    """A model prepared once for many features. It pickles without feature values, and threads may share it."""

    @property
    def conventions(self) -> dict[str, str]: ...

    def fit_block(self, names: Sequence[str], values: Floats) -> list[list[FeatureFit]]:
        """For each feature of `values` (features, samples), its fit under each formula."""

    def fit_one(self, cohort: Cohort, name: str, formula_index: int) -> Fitted:
        """The full fit behind one row of the scan."""
