"""The negative log partial likelihood, with a gradient that costs one pass over the design."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.cox.partial.blocks import Block
from lagmark.models.cox.partial.likelihood import RiskSets

_COLUMNS_AT_ONCE, _ROWS_AT_ONCE = 32, 2048
_DAMPING = 1e-5  # Keeps a Hessian positive definite, in spite of single precision and of repeated columns.


@dataclass(frozen=True)
class Loss:
    """`block` gives the rows and has no columns. These are `x` (columns, rows), centred and standardised.

    Reading `x` is most of the work, so it is held in single precision, which rounds each value to seven digits.
    Linear predictors and risk-set sums are in double precision.
    """

    block: Block
    x: Floats
    ties: str

    def on(self, columns: Ints) -> "Loss":
        """The loss with only these columns, which are in order."""
        return self if len(columns) == len(self.x) else replace(self, x=self.x[columns])

    def at(self, beta: Floats) -> "Evaluation":
        return Evaluation(self, beta, self.predictor(beta))

    def predictor(self, beta: Floats) -> Floats:
        return (beta.astype(np.float32) @ self.x).astype(float)

    def gradient(self, residual: Floats) -> Floats:
        """The gradient in every column, wherever the rows have these residuals."""
        return -(self.x @ residual.astype(np.float32)).astype(float)


def risk_sets(block: Block, eta: Floats, ties: str) -> RiskSets:
    """The risk sets of a linear predictor, which takes the place of the block's own columns' effects."""
    offset = eta if block.offset is None else eta + block.offset
    return RiskSets(replace(block, offset=offset), np.zeros(len(block.x)), ties)


class Evaluation:
    """The loss at β. Its derivatives are computed on demand, as a rejected step needs none."""

    def __init__(self, loss: Loss, beta: Floats, eta: Floats) -> None:
        self._loss, self.beta, self._eta = loss, beta, eta
        self._sets = risk_sets(loss.block, eta, loss.ties)
        self.value = -float(self._sets.event_logliks.sum())

    def moved_to(self, beta: Floats) -> "Evaluation":
        """Rounding then scales with the step, so that a short step's small gain is not lost in it."""
        return Evaluation(self._loss, beta, self._eta + self._loss.predictor(beta - self.beta))

    @cached_property
    def _expected(self) -> Floats:
        weight = self._loss.block.weight
        return self._sets.expected() if weight is None else self._sets.expected() * weight

    @cached_property
    def residual(self) -> Floats:
        """Each row's weighted martingale residual: the derivative of the log-likelihood in its η."""
        block, residual = self._loss.block, -self._expected
        residual[block.ranges.events] += block.event_weight
        return residual

    @cached_property
    def gradient(self) -> Floats:
        return self._loss.gradient(self.residual)

    def hessian(self) -> Floats:
        x, root = self._loss.x, np.sqrt(np.maximum(self._expected, 0.0)).astype(np.float32)
        squares = np.zeros((len(x), len(x)))
        for low in range(0, len(root), _ROWS_AT_ONCE):
            weighted = x[:, low : low + _ROWS_AT_ONCE] * root[low : low + _ROWS_AT_ONCE]
            squares += weighted @ weighted.T
        squares[np.diag_indices(len(x))] *= 1 + _DAMPING
        means = np.hstack([self._means(x[low : low + _COLUMNS_AT_ONCE]) for low in range(0, len(x), _COLUMNS_AT_ONCE)])
        means *= np.sqrt(self._loss.block.tie_weight)[:, None]
        return squares - means.T @ means

    def _means(self, x: Floats) -> Floats:
        """x̄_e (events, len(x))."""
        return risk_sets(replace(self._loss.block, x=x.astype(float)), self._eta, self._loss.ties).mean
