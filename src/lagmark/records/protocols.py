"""What the study of lags and scans need of an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.coverage import Coverage
from lagmark.cohort.steps import Steps
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.links import Link
from lagmark.records.result import Result

_NAN = float("nan")
ROBUST_TESTS = (
    "Standard errors are robust (sandwich), and each likelihood ratio is divided by its design effect: the robust "
    "variance over the model's."
)


class SubjectTerms(NamedTuple):
    """The log hazard less the baseline, for n subjects each at a time: `x` (n, effects) and the offset.

    `x` follows `result.effects`, and is NaN where a term has no value. A latent link is at its posterior mean, and
    `latent_variance` (n, causes) is what that leaves unknown of each cause's log hazard.
    """

    x: Floats
    offset: Floats
    stratum: Ints
    latent_variance: Floats


class Fitted(Protocol):
    """A fitted model with its data. Subjects are places in `cohort`, which is None for a ready-made table."""

    @property
    def cohort(self) -> Cohort | None: ...

    @property
    def result(self) -> Result: ...

    @property
    def formula(self) -> HazardFormula: ...

    def refit(self, formula: HazardFormula, *, alongside: Sequence[HazardFormula] = ()) -> Self:
        """Fit the same terms with other lags or early rules, from this fit's estimates, constants and options.

        Only follow-up that the formulas in `alongside` can use too is kept, so that all the likelihoods compare.
        """

    def for_lag_profile(self, links: Sequence[Link]) -> "Fitted":
        """This fit or, where default marker models are too stiff to hold these links' lag, one with richer ones."""

    def refit_within(self, follow_up: Sequence[Steps]) -> Self:
        """The same model on only the follow-up where all these steps have a value."""

    def events(self) -> tuple[Ints, Floats]:
        """The subject and the time of each event that the fit used."""

    def coverage(self, link: Link) -> Coverage:
        """The samples that inform a link."""

    def latent_sd(self, link: Link, subject: Ints, time: Floats) -> Floats:
        """The posterior standard deviation of the link's marker at these times; NaN if nothing is latent."""

    def terms_at(self, subject: Ints, time: Floats) -> SubjectTerms: ...

    def time_breaks(self) -> tuple[float, float, Sequence[float]]:
        """The first and last event time, and the times at which a function of time in the hazard may jump."""

    def time_profiles(self, time: Floats) -> list[tuple[str, Floats | None]]:
        """For each of `result.effects`, its name without functions of time, and their product if it has any."""


@dataclass(frozen=True)
class FeatureFit:
    """One feature at one lag, for one cause. The estimate is its first term's, and the test covers all its terms.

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


def design_effect(model_vcov: Floats, vcov: Floats, tested: Sequence[int]) -> float:
    """The mean ratio of the reported variance to the model's own, over the tested coefficients."""
    block = np.ix_(tested, tested)
    return float(np.linalg.lstsq(model_vcov[block], vcov[block])[0].trace()) / len(tested)


class Scanner(Protocol):
    """A model prepared once for many features. It pickles without feature values, and threads may share it."""

    @property
    def block_size(self) -> int:
        """How many features it takes best at once."""

    @property
    def causes(self) -> Sequence[str]: ...

    @property
    def conventions(self) -> dict[str, str]: ...

    @property
    def resolved(self) -> dict[str, Any]:
        """All that decides a fit besides the formula and the data, in plain values, with no default left unsaid."""

    def fit_block(self, names: Sequence[str], values: Floats) -> list[list[FeatureFit]]:
        """For each feature of `values` (features, samples), its fit under each formula and then each cause."""

    def fit_one(self, cohort: Cohort, name: str, formula_index: int) -> Fitted:
        """The full fit behind one feature's rows at one lag."""
