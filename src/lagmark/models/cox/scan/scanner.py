"""One Cox model for each of many features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.hazard import HazardFormula, term_name
from lagmark.formula.syntax import Column, mentions
from lagmark.models.cox.describe import conventions
from lagmark.models.cox.design import Options
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.partial.blocks import mapped
from lagmark.models.cox.partial.estimate import estimate
from lagmark.models.cox.scan.block import fit_together
from lagmark.models.cox.scan.layout import Layout, lay_out, plain_link
from lagmark.models.cox.scan.values import marker_values
from lagmark.models.cox.source import Source, cohort_source
from lagmark.numerics.lanes import WIDTH
from lagmark.records.protocols import ROBUST_TESTS, FeatureFit, design_effect

_CELLS_IN_A_BLOCK = 1 << 21
_MOST_GROUPS = 16
# These faults' messages name subjects, and a scan's table is made to be passed on.
_NOTES = {
    "invalid_values": "a value is infinite, too large, or outside the range of its transform",
    "duplicates": "a subject has different results at one time; say how to combine them with Cohort(duplicates=)",
}


class CoxScanner:
    """Features are fitted many at once where the formula allows, and otherwise one by one, to the same result.

    `formulas` hold the keyword `feature` and differ only in its lag. The options are those of `lagmark.cox`.
    """

    def __init__(
        self,
        formulas: Sequence[HazardFormula],
        cohort: Cohort,
        ties: str = "efron",
        weights: str | None = None,
        cluster: str | None = None,
        invariant: bool = True,
        cause: str | None = None,
        max_iter: int = 100,
        robust: bool | None = None,
    ) -> None:
        self._formulas, self._cause = list(formulas), cause
        self.causes = cohort.causes if cause is None else (cause,)
        self._options = Options(ties, weights, cluster, invariant, max_iter, robust)
        source = _source(cohort, cause)
        # A fault of the adjusters or the options is the whole scan's, not each feature's.
        adjusted = FittedCox(formulas[0].without_feature(), source, replace(self._options, max_iter=Options.max_iter))
        self._robust = adjusted.result.robust
        options = {"ties": ties, "weights": weights, "cluster": cluster, "invariant": invariant, "max_iter": max_iter}
        self.resolved = {"options": options | {"robust": self._robust}}
        self.conventions = conventions(formulas[0], source, self._options)
        self.conventions |= {"Standard errors": ROBUST_TESTS} if self._robust else {}
        if len(formulas) > 1:
            del self.conventions["Lag"]
        self.columns = [cohort.spelling(name) for name in formulas[0].columns]
        self._cohort = cohort.without_features(self.columns)
        self._link = plain_link(formulas[0])
        together = self._link is not None and not self._robust and max_iter >= Options.max_iter
        self._layouts = [
            lay_out(formulas, self._cohort, self._options, each) if together else None for each in self.causes
        ]
        groups = np.clip(_CELLS_IN_A_BLOCK // (WIDTH * max(len(cohort.samples), 1)), 1, _MOST_GROUPS)
        self.block_size = WIDTH * int(groups) if all(self._layouts) else WIDTH // 4

    def fit_block(self, names: Sequence[str], values: Floats) -> list[list[FeatureFit]]:
        """For each feature of `values` (features, samples), its fit under each formula and then each cause."""
        found = [self._fit_together(layouts, names, values) for layouts in self._layouts]
        unsound = {
            name: FeatureFit(fault.status, str(fault))
            for name, fault in self._cohort.unsound_features(names, values).items()
        }
        return [
            [
                unsound.get(name) or of_cause[index][place] or self._fit_alone(name, values[place], index, cause)
                for index in range(len(self._formulas))
                for cause, of_cause in zip(self.causes, found, strict=True)
            ]
            for place, name in enumerate(names)
        ]

    def fit_one(self, cohort: Cohort, name: str, formula_index: int) -> FittedCox:
        """The full fit behind one feature's rows at one lag."""
        return self._fit(cohort, name, formula_index, self._cause)

    def _fit(self, cohort: Cohort, name: str, formula_index: int, cause: str | None) -> FittedCox:
        named = [formula.with_features([name]) for formula in self._formulas]
        return FittedCox(named[formula_index], _source(cohort, cause), self._options, alongside=named)

    def _fit_together(
        self, layouts: Sequence[Layout] | None, names: Sequence[str], values: Floats
    ) -> list[list[FeatureFit | None]]:
        """By formula and feature, the fit or None."""
        if self._link is None or layouts is None:
            return [[None] * len(names) for _ in self._formulas]
        values, columns = marker_values(self._link.marker, self._cohort, layouts[0], names, values)
        return [fit_together(layout, values, columns) for layout in layouts]

    def _fit_alone(self, name: str, values: Floats, formula_index: int, cause: str) -> FeatureFit:
        if np.isnan(values).all():
            return FeatureFit("all_missing", "the feature has no result")
        try:
            fitted = self._fit(self._cohort.with_features([name], values[None]), name, formula_index, cause)
            return _feature_fit(fitted, self._formulas[formula_index].without_feature(), name)
        except LagmarkError as error:
            status = error.status if isinstance(error, UnfitError) else "failed"
            return FeatureFit(status, _NOTES.get(status, str(error)))


def _source(cohort: Cohort, cause: str | None) -> Source:
    return cohort_source(cohort) if cause is None else cohort_source(cohort).for_cause(cause)


def _feature_fit(fitted: FittedCox, adjusters: HazardFormula, name: str) -> FeatureFit:
    result, others = fitted.result, set(map(term_name, adjusters.terms))
    counts = _samples_used(fitted, name), result.n_subjects, result.n_events
    tested = [place for place in result.positions("marker") if result.effects[place].term not in others]
    if not result.converged:
        return FeatureFit("not_converged", "", np.nan, np.nan, np.nan, np.nan, len(tested), *counts)
    first, gain = tested[0], max(2 * (result.loglik - _loglik_without(fitted, tested)), 0.0)
    chisq = gain / design_effect(fitted.estimate.vcov, result.vcov, tested)
    effect = float(result.estimate[first]), float(np.sqrt(result.vcov[first, first])), result.effects[first].sd
    return FeatureFit("ok", "", *effect, float(chisq), len(tested), *counts)


def _loglik_without(fitted: FittedCox, dropped: list[int]) -> float:
    """The maximum on the same rows without these columns. Nuisance terms stay."""
    effects = fitted.result.effects
    kept = np.delete(np.arange(len(effects)), dropped)
    blocks, names = mapped(fitted.blocks, np.eye(len(effects))[kept]), [effects[place].name for place in kept]
    return estimate(blocks, names, fitted.options.ties).loglik


def _samples_used(fitted: FittedCox, name: str) -> int:
    """The feature's samples that are in force at some time at risk."""
    design, markers = fitted.design, fitted.design.terms.markers
    links = [link for link in fitted.formula.links if mentions(link.marker, Column(name))]
    used = np.zeros(len(markers.visits) + 2, dtype=bool)  # The marks for no visit are −1 and −2.
    for link in links:
        used[markers.reading(link).used(design.points)] = True
    return int(used[:-2].sum() if markers.visits.sizes is None else markers.visits.sizes[used[:-2]].sum())
