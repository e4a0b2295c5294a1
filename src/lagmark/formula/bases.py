"""The functions that make several columns of one number: ns(), bs() and poly()."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from lagmark.arrays import Floats
from lagmark.disclosure import blurred_quantiles, blurred_range
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.functions import PARAMETERS
from lagmark.formula.parser import bind, number_list, parse, whole_number
from lagmark.formula.syntax import Call, Literal, Node, render, walk
from lagmark.numerics.splines import bspline_basis, natural_basis, quantile_knots

MAX_DF = 30

Learn = Callable[[Callable[[Floats], Any]], list[float]]  # the stored constants, or those that a rule finds

_BLURRED = ContextVar("blurred knots", default=False)


@contextmanager
def blurred_knots() -> Iterator[None]:
    """Fits made inside put no knot at one person's value. Others have R's knots, at quantiles and extremes."""
    token = _BLURRED.set(True)
    try:
        yield
    finally:
        _BLURRED.reset(token)


def learns_knots(formula: str) -> bool:
    """Whether some spline takes a knot or a bound from the data."""
    splines = [node for node in walk(parse(formula)) if isinstance(node, Call) and node.function in ("ns", "bs")]
    return any(not {"knots", "bounds"} <= bind(call, PARAMETERS[call.function]).keys() for call in splines)


def basis(call: Call, values: Floats, learn: Learn) -> Floats:
    """The columns (k, rows)."""
    bound = bind(call, PARAMETERS[call.function])
    default_degree = Literal(2.0 if call.function == "poly" else 3.0)
    degree = whole_number(bound.get("degree", default_degree), f"The degree of {call.function}()", 1, 5)
    if call.function != "poly":
        knots = np.array(learn(lambda seen: _knots(call.function, bound, degree, seen)))
        return natural_basis(values, knots) if call.function == "ns" else bspline_basis(values, knots, degree)[1:]
    if whole_number(bound.get("raw", Literal(0.0)), "raw= (True or False)", 0, 1):
        return values ** np.arange(1, degree + 1)[:, None]
    centre, spread, *weights = learn(lambda seen: _orthogonalised(call, seen, degree))
    return np.reshape(weights, (degree, -1)) @ ((values - centre) / spread) ** np.arange(degree + 1)[:, None]


def _orthogonalised(call: Call, seen: Floats, degree: int) -> list[float]:
    """A centre and a spread, then the weights on powers that give uncorrelated columns of variance 1."""
    if len(np.unique(seen)) <= degree:
        raise UnfitError(f"{render(call)} needs more than {degree} different values. Lower its degree.", "collinear")
    powers = ((seen - seen.mean()) / seen.std())[:, None] ** np.arange(degree + 1)
    triangle = np.asarray(np.linalg.qr(powers / np.sqrt(len(seen)), mode="r"))
    return [seen.mean(), seen.std(), *(np.linalg.inv(triangle) * np.sign(triangle.diagonal())).T[1:].ravel()]


def _knots(function: str, bound: dict[str, Node], degree: int, seen: Floats) -> Floats:
    learnt_bounds = blurred_range(seen) if _BLURRED.get() else (seen.min(), seen.max())
    bounds = number_list(bound["bounds"], "bounds=") if "bounds" in bound else list(learnt_bounds)
    if len(bounds) != 2 or ("df" in bound and "knots" in bound):
        raise LagmarkError(f"{function}() takes df= or knots=, not both, and bounds= as [low, high].")
    if "knots" in bound:
        interior = np.array(number_list(bound["knots"], "knots="))
        if interior[0] <= bounds[0] or interior[-1] >= bounds[1]:
            limits = f"{bounds[0]:g} and {bounds[1]:g}" if "bounds" in bound else "the least and the greatest value"
            raise LagmarkError(f"The knots of {function}() must lie between {limits}.")
    else:
        least = 1 if function == "ns" else degree
        df = whole_number(bound.get("df", Literal(float(max(3, least)))), f"The df of {function}()", least, MAX_DF)
        interior = quantile_knots(np.clip(seen, *bounds), df - least)[1:-1]
        if _BLURRED.get():
            blurred = blurred_quantiles(np.clip(seen, *bounds), np.linspace(0, 1, df - least + 2)[1:-1])
            interior = np.unique(
                blurred[(blurred > max(bounds[0], seen.min())) & (blurred < min(bounds[1], seen.max()))]
            )
    return np.concatenate([bounds[:1], interior, bounds[1:]])
