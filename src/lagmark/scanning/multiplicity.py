"""Corrections for many tests. A missing p-value is no test: it stays missing and is not counted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from lagmark.arrays import Floats


def benjamini_hochberg(p: Floats) -> Floats:
    order = np.argsort(p)[: _count(p)]
    stepped = p[order] * len(order) / np.arange(1, len(order) + 1)
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(stepped[::-1])[::-1]
    return q


def bonferroni(p: Floats) -> Floats:
    return np.minimum(p * _count(p), 1.0)


def inflation(p: Floats) -> float:
    """The median test statistic over its expectation under the null, both as χ² on one degree of freedom."""
    return float(special.chdtri(1, np.nanmedian(p)) / special.chdtri(1, 0.5)) if _count(p) else float("nan")


def _count(p: Floats) -> int:
    return int(np.count_nonzero(~np.isnan(p)))


class Adjustment(NamedTuple):
    title: str
    apply: Callable[[Floats], Floats]


ADJUSTMENTS = {
    "bh": Adjustment("Benjamini-Hochberg false discovery rate", benjamini_hochberg),
    "bonferroni": Adjustment("Bonferroni family-wise error rate", bonferroni),
}
