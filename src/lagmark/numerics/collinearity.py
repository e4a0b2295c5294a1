"""Which columns repeat earlier ones, from their Gram matrix."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Floats

_RELATIVE_PIVOT = 1e-10


class Independence(NamedTuple):
    """`dependent` maps a column to its coefficients on all the columns, of which only `kept` ones are not 0."""

    kept: list[int]
    dependent: dict[int, Floats]


def independent_columns(gram: Floats, floor: Floats | float = 0.0, passive: Container[int] = ()) -> Independence:
    """Sweep the columns in order. One whose remaining sum of squares is at rounding level or `floor` is dependent.

    A `passive` column is tested like the others, but is not used to span later ones.
    """
    swept, limit = gram.astype(float), _RELATIVE_PIVOT * gram.diagonal() + floor
    kept: list[int] = []
    dependent: dict[int, Floats] = {}
    for column in range(len(gram)):
        pivot = swept[column, column]
        if not pivot > limit[column]:
            dependent[column] = np.zeros(len(gram))
            dependent[column][kept] = swept[kept, column]
        elif column not in passive:
            row = swept[column] / pivot
            swept -= swept[:, column, None] * row
            swept[column] = row
            kept.append(column)
    return Independence(kept, dependent)
