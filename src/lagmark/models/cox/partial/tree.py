"""Risk-set sums without subtraction, for risk scores too extreme for running sums: O(rows × log times).

A segment tree holds set k at leaf K + k, and node n has the children 2n and 2n + 1. A row's range is the union of
a few nodes. Each node's scale is the least shift c_k beneath it, so that no exponential exceeds 1.
"""

import math

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.cox.partial.ranges import Ranges
from lagmark.numerics.compiling import kernel, piece

_MOST_NODES = 128


class TreeSums:
    """The shift c_k is the largest η in risk set k."""

    def __init__(self, ranges: Ranges, eta: Floats, weight: Floats | None) -> None:
        self._rows = eta, ranges.first, ranges.last
        self._weight = np.ones(len(eta)) if weight is None else weight
        self._scale = _scales(*self._rows, ranges.n_times)
        self.shift = self._scale[ranges.n_times :]

    def over_rows(self, values: Floats) -> Floats:
        return _push_down(*self._rows, self._scale, self._weight, values)[len(self.shift) :]

    def over_times(self, increments: Floats) -> Floats:
        return _pull_up(*self._rows, self._scale, np.concatenate((np.zeros(len(increments)), increments)))


@piece
def _cover(first: int, last: int, n_times: int, nodes: Ints) -> int:
    """Write the nodes that make up first ≤ k < last, and return their number."""
    low, high, count = first + n_times, last + n_times, 0
    while low < high:
        if low & 1:
            nodes[count] = low
            count += 1
        if high & 1:
            nodes[count] = high - 1
            count += 1
        low, high = (low + 1) >> 1, high >> 1
    return count


@kernel
def _scales(eta: Floats, first: Ints, last: Ints, n_times: int) -> Floats:
    scale, nodes = np.full(2 * n_times, -np.inf), np.empty(_MOST_NODES, np.int64)
    for row in range(len(eta)):
        for place in range(_cover(first[row], last[row], n_times, nodes)):
            scale[nodes[place]] = max(scale[nodes[place]], eta[row])
    for node in range(2, 2 * n_times):
        scale[node] = max(scale[node], scale[node >> 1])
    for node in range(n_times - 1, 0, -1):
        scale[node] = min(scale[2 * node], scale[2 * node + 1])
    return scale


@kernel
def _push_down(eta: Floats, first: Ints, last: Ints, scale: Floats, weight: Floats, values: Floats) -> Floats:
    table, nodes = np.zeros((len(scale), len(values) + 1)), np.empty(_MOST_NODES, np.int64)
    for row in range(len(eta)):
        for place in range(_cover(first[row], last[row], len(scale) // 2, nodes)):
            node = nodes[place]
            risk = weight[row] * math.exp(eta[row] - scale[node])
            table[node, 0] += risk
            for column in range(len(values)):
                table[node, column + 1] += risk * values[column, row]
    for node in range(2, len(scale)):
        ratio = math.exp(scale[node >> 1] - scale[node])
        for column in range(table.shape[1]):
            table[node, column] += ratio * table[node >> 1, column]
    return table


@kernel
def _pull_up(eta: Floats, first: Ints, last: Ints, scale: Floats, table: Floats) -> Floats:
    for node in range(len(scale) - 1, 1, -1):
        table[node >> 1] += math.exp(scale[node >> 1] - scale[node]) * table[node]
    totals, nodes = np.zeros(len(eta)), np.empty(_MOST_NODES, np.int64)
    for row in range(len(eta)):
        for place in range(_cover(first[row], last[row], len(scale) // 2, nodes)):
            totals[row] += math.exp(eta[row] - scale[nodes[place]]) * table[nodes[place]]
    return totals
