"""The partial likelihood and its derivatives. The symbols are those of docs/methods-cox.md."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.cox.blocks import Block
from lagmark.models.cox.sums import RunningSums, Sums
from lagmark.models.cox.tree import TreeSums
from lagmark.numerics.newton import Point

TIES = ("efron", "breslow")
_CELLS_IN_CACHE = 1 << 15


class RiskSets:
    """A block's risk sets at β. Under Efron's rule each tied event e has its own denominator and mean."""

    def __init__(self, block: Block, beta: Floats, ties: str) -> None:
        self.block, ranges = block, block.ranges
        self.eta = beta @ block.x if block.offset is None else beta @ block.x + block.offset
        running = RunningSums(ranges, self.eta, block.weight)
        self.sums: Sums = running
        self.totals = running.over_rows(block.x)
        if not running.accurate(self.totals[:, 0], ranges.over_ties(block.event_weight)):
            self.sums = TreeSums(ranges, self.eta, block.weight)
            self.totals = self.sums.over_rows(block.x)
        self.fraction = ranges.efron_fractions(ties)
        self.event_log_risk = self.eta[ranges.events] - self.sums.shift[ranges.event_time]
        self.event_risk = np.exp(self.event_log_risk)
        self.denominator = self._remaining(self.totals[:, :1], 1.0)[:, 0]
        self.jump = block.tie_weight / self.denominator

    def _remaining(self, totals: Floats, event_values: Floats | float) -> Floats:
        """(events, q): a risk set's totals less the share f_e of those of its tied events."""
        ranges = self.block.ranges
        if not self.fraction.any():
            return totals[ranges.event_time]
        tied = ranges.over_ties((self.block.event_weight * self.event_risk)[:, None] * event_values)
        return totals[ranges.event_time] - self.fraction[:, None] * tied[ranges.event_time]

    @cached_property
    def mean(self) -> Floats:
        """x̄_e (events, p)."""
        return self._remaining(self.totals[:, 1:], self.block.event_x) / self.denominator[:, None]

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
        block, expected = self.block, self.expected(factor)
        if block.weight is not None:
            expected *= block.weight
        return _weighted_squares(block.x, expected) - (self.mean.T * (block.tie_weight * factor)) @ self.mean


def _weighted_squares(x: Floats, weight: Floats) -> Floats:
    """x diag(weight) x′, in pieces that stay in the cache."""
    total, step = np.zeros((len(x), len(x))), max(_CELLS_IN_CACHE // max(len(x), 1), 512)
    for low in range(0, len(weight), step):
        piece = x[:, low : low + step]
        total += (piece * weight[low : low + step]) @ piece.T
    return total


def partial_likelihood(blocks: Iterable[Block], beta: Floats, ties: str) -> Point:
    loglik, score, information = 0.0, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    with np.errstate(all="ignore"):  # Newton's method backs away from a point that is not finite.
        for block in blocks:
            sets = RiskSets(block, beta, ties)
            loglik += float(sets.event_logliks.sum())
            score += sets.score()
            information += sets.information()
    return Point(beta, loglik, score, information)
