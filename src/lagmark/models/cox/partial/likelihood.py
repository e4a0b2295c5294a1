"""The partial likelihood and its derivatives. The symbols are those of docs/methods-cox.md."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.cox.partial.blocks import Block
from lagmark.models.cox.partial.sums import (
    MAX_CANCELLATION,
    InterpolatedSums,
    RunningSums,
    Sums,
    TooCoarseError,
    weighted_squares,
)
from lagmark.models.cox.partial.tree import TreeSums
from lagmark.numerics.compiling import kernel
from lagmark.numerics.newton import Point

TIES = ("efron", "breslow")
_DIRECT_CELLS = 20_000_000  # the most work spent on summing risk sets one by one


class RiskSets:
    """A block's risk sets at β. Each event e has its `denominator`, `mean` x̄_e (events, p) and hazard `jump`."""

    def __init__(self, block: Block, beta: Floats, ties: str) -> None:
        self.block, ranges = block, block.ranges
        self.eta = beta @ block.x if block.offset is None else beta @ block.x + block.offset
        self.sums, self.totals = _sums(block, self.eta)
        self.fraction = ranges.efron_fractions(ties)
        self.event_log_risk = self.eta[ranges.events] - self.sums.shift[ranges.event_time]
        self.event_risk = np.exp(self.event_log_risk)
        self.denominator, self.mean = _event_means(
            self.totals,
            ranges.event_time,
            self.fraction,
            block.event_weight * self.event_risk,
            block.event_x,
        )
        self.jump = block.tie_weight / self.denominator

    @property
    def event_logliks(self) -> Floats:
        return self.block.event_weight * self.event_log_risk - self.block.tie_weight * np.log(self.denominator)

    def expected(self, factor: Floats | float = 1.0) -> Floats:
        """(rows,): Σ_e exp(η_i) dΛ_e factor_e over the events for which row i is at risk."""
        ranges, jumps = self.block.ranges, self.jump * factor
        totals = self.sums.over_times(ranges.over_ties(jumps))
        if self.fraction.any():
            totals[ranges.events] -= self.event_risk * ranges.over_ties(self.fraction * jumps)[ranges.event_time]
        return totals

    def score(self, factor: Floats | float = 1.0) -> Floats:
        """Σ_e factor_e w_e (x_e − x̄_e), for a factor that tied events share."""
        block = self.block
        return (block.event_weight * factor) @ block.event_x - (block.tie_weight * factor) @ self.mean

    def information(self, factor: Floats | float = 1.0) -> Floats:
        """Σ_e factor_e w̄_e V_e, V_e being the covariance of x in the risk set."""
        information = self._by_subtraction(factor)
        if not isinstance(self.sums, TreeSums):
            return information
        # A set that one far outlier dominates has x̄x̄′ so large that nothing survives its subtraction.
        squares = self.block.tie_weight[:, None] * self.mean**2
        resolved = np.maximum(np.abs(information.diagonal()), 1e-15 * squares.sum(axis=0))
        far = (squares > MAX_CANCELLATION * resolved).any(axis=1)
        if not 0 < far.sum() * (len(self.eta) + 10_000) <= _DIRECT_CELLS:
            return information
        scale = self.block.tie_weight * factor
        return self._by_subtraction(factor * ~far) + sum(scale[e] * self._covariance(e) for e in np.flatnonzero(far))

    def _by_subtraction(self, factor: Floats | float) -> Floats:
        block, expected = self.block, self.expected(factor)
        if block.weight is not None:
            expected *= block.weight
        return weighted_squares(block.x, expected) - (self.mean.T * (block.tie_weight * factor)) @ self.mean

    def _covariance(self, event: Any) -> Floats:
        """V_e from its definition."""
        block, ranges, k = self.block, self.block.ranges, self.block.ranges.event_time[event]
        share = np.ones(len(self.eta)) if block.weight is None else block.weight.copy()
        share[ranges.events[ranges.event_time == k]] *= 1 - self.fraction[event]
        members = np.flatnonzero((ranges.first <= k) & (k < ranges.last))
        share = share[members] * np.exp(self.eta[members] - self.sums.shift[k]) / self.denominator[event]
        deviation = block.x[:, members] - self.mean[event][:, None]
        return (deviation * share) @ deviation.T


def _sums(block: Block, eta: Floats) -> tuple[Sums, Floats]:
    """The fastest way to sum that is accurate at this η, and each risk set's (S⁰, S¹)."""
    ranges, event_weight = block.ranges, block.ranges.over_ties(block.event_weight)
    if block.interpolation:
        smooth = InterpolatedSums(block.interpolation, eta, block.weight, event_weight, len(ranges.events))
        return smooth, smooth.over_rows(block.x)
    running = RunningSums(ranges, eta, block.weight)
    totals = running.over_rows(block.x)
    if running.accurate(totals[:, 0], event_weight):
        return running, totals
    tree = TreeSums(ranges, eta, block.weight)
    return tree, tree.over_rows(block.x)


@kernel
def _event_means(totals: Floats, time: Ints, fraction: Floats, risk: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Each event's denominator and mean: its risk set's totals, less the share f_e of the tied events' own."""
    denominator, mean, tied = np.empty(len(time)), np.empty(x.shape), np.zeros(x.shape[1] + 1)
    for event in range(len(time)):
        k = time[event]
        if fraction[event] > 0 and fraction[event - 1] == 0:
            for column in range(len(tied)):
                tied[column] = 0.0
            other = event - 1
            while other < len(time) and time[other] == k:
                tied[0] += risk[other]
                for column in range(x.shape[1]):
                    tied[column + 1] += risk[other] * x[other, column]
                other += 1
        denominator[event] = totals[k, 0] - fraction[event] * tied[0]
        for column in range(x.shape[1]):
            mean[event, column] = (totals[k, column + 1] - fraction[event] * tied[column + 1]) / denominator[event]
    return denominator, mean


def risk_sets(blocks: Iterable[Block], beta: Floats, ties: str) -> Iterator[RiskSets]:
    """The risk sets at β, a block at a time. One that is too long to interpolate over is split."""
    for block in blocks:
        try:
            yield RiskSets(block, beta, ties)
            continue
        except TooCoarseError:
            assert block.interpolation
        yield from risk_sets(block.interpolation.split(), beta, ties)


def partial_likelihood(blocks: Iterable[Block], beta: Floats, ties: str) -> Point:
    loglik, score, information = 0.0, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    with np.errstate(all="ignore"):  # Newton's method backs away from a point that is not finite.
        for sets in risk_sets(blocks, beta, ties):
            loglik += float(sets.event_logliks.sum())
            score += sets.score()
            information += sets.information()
    return Point(beta, loglik, score, information)
