"""Which columns of a design can be estimated, judged from the information at β = 0."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.errors import UnfitError, first_few
from lagmark.models.cox.partial.blocks import Block, mapped
from lagmark.models.cox.partial.likelihood import partial_likelihood
from lagmark.numerics.collinearity import independent_columns
from lagmark.numerics.newton import Point


@dataclass(frozen=True)
class Basis:
    """Well-conditioned columns shear @ x[kept], their likelihood at 0, and the rounding noise in its diagonal."""

    kept: Ints
    shear: Floats
    blocks: Iterable[Block]
    zero: Point
    noise: Floats
    n_events: float


def identified(blocks: Iterable[Block], names: Sequence[str], nuisance: Flags, ties: str) -> Basis:
    """Drop the nuisance terms that others span, and refuse any other dependence."""
    columns, identity = np.arange(len(names)), np.eye(len(names))
    literal = _basis(blocks, columns, identity, ties)
    if not literal.zero.finite:
        worst = first_few(names[column] for column in columns[~np.isfinite(literal.zero.information.diagonal())])
        raise UnfitError(f"The values of {worst or 'the offset'} are too large. Rescale them.", "invalid_values")
    free = np.array(_independent(literal, columns[nuisance]), dtype=np.int64)
    if len(free):
        # Where the marker's zero lies far away, its column is nearly a multiple of the nuisance term's.
        information, kept = literal.zero.information, np.union1d(columns[~nuisance], free).astype(np.int64)
        shear = identity.copy()
        shear[np.ix_(columns[~nuisance], free)] = -np.linalg.solve(
            information[np.ix_(free, free)], information[free][:, ~nuisance]
        ).T
        noise = 1e-12 * literal.noise[kept]
        sheared = _basis(mapped(blocks, shear[kept]), kept, shear[np.ix_(kept, kept)], ties, noise)
        if len(_independent(sheared, np.argsort(~nuisance[kept], kind="stable"))) == len(kept):
            return sheared
    kept = np.array(sorted(_independent(literal, np.argsort(nuisance, kind="stable"))), dtype=np.int64)
    if len(lost := np.setdiff1d(columns[~nuisance], kept)):
        raise _dependence(literal, int(lost[0]), kept[kept < lost[0]], names)
    if len(kept) == len(names):
        return literal
    return _basis(mapped(blocks, identity[kept]), kept, np.eye(len(kept)), ties)


def _basis(blocks: Iterable[Block], kept: Ints, shear: Floats, ties: str, noise: Floats | float = 0.0) -> Basis:
    squares, level, n_events = np.zeros(len(kept)), np.zeros(len(kept)), 0.0

    def measured() -> Iterable[Block]:
        nonlocal squares, level, n_events
        for block in blocks:
            squares = squares + block.event_weight @ block.event_x**2
            level = np.maximum(level, np.abs(block.centre).max(axis=1))
            n_events += float(block.event_weight.sum())
            yield block

    zero = partial_likelihood(measured(), np.zeros(len(kept)), ties)
    return Basis(kept, shear, blocks, zero, noise + 1e-11 * squares + 1e-26 * n_events * level**2, n_events)


def _independent(basis: Basis, order: Ints) -> list[int]:
    """The columns, taken in this order, that the earlier ones do not span."""
    found = independent_columns(basis.zero.information[np.ix_(order, order)], basis.noise[order])
    return [int(order[place]) for place in found.kept]


def _dependence(basis: Basis, column: int, earlier: Ints, names: Sequence[str]) -> UnfitError:
    information, name = basis.zero.information, names[column]
    if information[column, column] <= basis.noise[column]:
        return UnfitError(
            f"{name} is constant among those at risk at every event, so its effect cannot be estimated. Leave it out.",
            "constant",
        )
    shares = np.linalg.solve(information[np.ix_(earlier, earlier)], information[earlier, column])
    shares *= np.sqrt(information.diagonal()[earlier] / information[column, column])
    partners = first_few(names[other] for other in earlier[np.abs(shares) > 1e-4])
    return UnfitError(f"{name} is collinear with {partners} among those at risk. Leave one of them out.", "collinear")
