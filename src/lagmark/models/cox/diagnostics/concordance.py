"""Harrell's concordance over the risk sets, with its infinitesimal-jackknife standard error."""

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.partial.blocks import Block
from lagmark.models.cox.partial.ranges import count_up_to
from lagmark.numerics.compiling import kernel, lean_piece


def concordance(fitted: FittedCox) -> pd.Series:
    """A pair is an event and another row in its risk set. Events at the same time do not compare."""
    n_groups = int(fitted.clusters.max()) + 1
    pairs, influence = np.zeros(3), np.zeros((2, n_groups))
    beta = np.zeros(len(fitted.design.effects))
    beta[fitted.estimate.kept] = fitted.estimate.beta
    for block in fitted.design.exact_blocks:
        weight = np.ones(block.x.shape[1]) if block.weight is None else block.weight
        slot, n_slots = _slots(block, beta)
        ranges = block.ranges
        rival_until = ranges.last.copy()
        rival_until[ranges.events] -= 1
        moves, bounds = _moves_by_time(ranges.first, rival_until, ranges.n_times)
        event_bounds = np.append(ranges.tie_starts, len(ranges.events))
        counts, by_row = _count_pairs(slot, n_slots, weight, moves, bounds, ranges.events, event_bounds)
        pairs += counts
        influence += [np.bincount(fitted.clusters[block.rows], weight * part, n_groups) for part in by_row.T]
    concordant, discordant, tied = pairs
    with np.errstate(invalid="ignore", divide="ignore"):
        somers = (concordant - discordant) / pairs.sum()
        std_error = np.linalg.norm(influence[0] - somers * influence[1]) / (2 * pairs.sum())
    names = ["concordance", "std_error", "concordant", "discordant", "tied"]
    return pd.Series([(1 + somers) / 2, std_error, concordant, discordant, tied], index=names, name="concordance")


def _slots(block: Block, beta: Floats) -> tuple[Ints, int]:
    """Rank η against the events' values alone: odd slots equal one of them, but for rounding; even ones lie between."""
    eta = beta @ block.x if block.offset is None else beta @ block.x + block.offset
    values = np.sort(eta[block.ranges.events])
    rounding = 1e-13 * (1 + np.abs(values))
    distinct = np.append(True, np.diff(values) > 2 * rounding[1:])
    edges = np.column_stack([(values - rounding)[distinct], (values + rounding)[np.roll(distinct, -1)]]).ravel()
    return count_up_to(edges, eta, 0.0), len(edges) + 1


@kernel
def _moves_by_time(first: Ints, last: Ints, n_times: int) -> tuple[Ints, Ints]:
    """moves[bounds[k] : bounds[k + 1]] are the rows that join at k, and as −1 − row those that have left by k."""
    bounds = np.zeros(n_times + 3, np.int64)
    for row in range(len(first)):
        if first[row] < last[row]:
            bounds[first[row] + 2] += 1
            bounds[last[row] + 2] += 1
    for k in range(1, len(bounds)):
        bounds[k] += bounds[k - 1]
    moves = np.empty(bounds[-1], np.int64)
    for row in range(len(first)):
        if first[row] < last[row]:
            moves[bounds[first[row] + 1]] = row
            bounds[first[row] + 1] += 1
            moves[bounds[last[row] + 1]] = -1 - row
            bounds[last[row] + 1] += 1
    return moves, bounds


@lean_piece
def _add(tree: Floats, slot: int, weight: float) -> None:
    """A Fenwick tree in tree[0, 1:], with the total in tree[0, 0] and each slot's own weight in tree[1]."""
    tree[0, 0] += weight
    tree[1, slot] += weight
    node = slot + 1
    while node < tree.shape[1]:
        tree[0, node] += weight
        node += node & -node


@lean_piece
def _around(tree: Floats, slot: int) -> tuple[float, float, float]:
    """The weight below, above and in a slot."""
    below, node = 0.0, slot
    while node > 0:
        below += tree[0, node]
        node &= node - 1
    return below, tree[0, 0] - below - tree[1, slot], tree[1, slot]


@kernel
def _count_pairs(
    slot: Ints, n_slots: int, weight: Floats, moves: Ints, bounds: Ints, events: Ints, event_bounds: Ints
) -> tuple[Floats, Floats]:
    """The concordant, discordant and tied pairs, and for each row its (concordant − discordant, all) pairs.

    A row meets the events that pass between its joining and its leaving: the difference of two looks at their tree.
    """
    rivals, passed = np.zeros((2, n_slots + 1)), np.zeros((2, n_slots + 1))
    counts, by_row = np.zeros(3), np.zeros((len(slot), 2))
    for k in range(len(event_bounds)):
        for place in range(bounds[k], bounds[k + 1]):
            row, sign = (moves[place], 1.0) if moves[place] >= 0 else (-1 - moves[place], -1.0)
            _add(rivals, slot[row], sign * weight[row])
            below, above, level = _around(passed, slot[row])
            by_row[row, 0] -= sign * (above - below)
            by_row[row, 1] -= sign * (above + below + level)
        for place in range(event_bounds[k], event_bounds[min(k + 1, len(event_bounds) - 1)]):
            row = events[place]
            below, above, level = _around(rivals, slot[row])
            counts[0] += weight[row] * below
            counts[1] += weight[row] * above
            counts[2] += weight[row] * level
            by_row[row, 0] += below - above
            by_row[row, 1] += above + below + level
            _add(passed, slot[row], weight[row])
    return counts, by_row
