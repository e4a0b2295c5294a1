"""The functions of `time` in a Cox formula: those that only jump, and those that are smooth."""

from dataclasses import replace

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError
from lagmark.formula.evaluate import Columns, Learnt
from lagmark.formula.functions import PARAMETERS
from lagmark.formula.hazard import Factor, HazardFormula, Term
from lagmark.formula.kinks import ANYONE, find_kinks
from lagmark.formula.links import Link
from lagmark.formula.parser import bind, number_list
from lagmark.formula.syntax import TIME, Call, Literal, Node, columns_in, label, mentions


def time_breaks(node: Node) -> list[float] | None:
    """The times at which an expression jumps, or None if it also changes between them."""
    if not isinstance(node, Call):
        return None if node == TIME else []
    if node.function == "cut" and (bound := bind(node, PARAMETERS["cut"]))["x"] == TIME:
        return number_list(bound.get("breaks", node), "The breaks of cut()")
    if node.function in (">", "<=") and node.arguments[0] == TIME and isinstance(node.arguments[1], Literal):
        return number_list(node.arguments[1], "What time is compared with")
    parts = [time_breaks(child) for child in (*node.arguments, *(value for _, value in node.options))]
    return None if None in parts else [time for part in parts if part for time in part]


def is_time_only(factor: Factor) -> bool:
    return not isinstance(factor, Link) and not columns_in(factor)


def time_factors(formula: HazardFormula) -> list[Node]:
    """The factors, offsets and strata that mention time."""
    for node in formula.strata:
        if time_breaks(node) is None:
            raise LagmarkError(f"strata({label(node)}) changes all the time. Use periods: cut(time, [1, 5]).")
    factors = [factor for term in formula.terms for factor in term if not isinstance(factor, Link)]
    return [node for node in (*factors, *formula.offsets, *formula.strata) if mentions(node, TIME)]


def common_kinks(factors: list[Node], learnt: Learnt, span: tuple[float, float]) -> Floats:
    """The times, in order, at which a smooth function of time alone changes its form."""
    smooth = [node for node in factors if is_time_only(node) and time_breaks(node) is None]
    return np.sort([time for node in smooth for time in find_kinks(node, ANYONE, learnt, span)[1]])


def with_time_units(columns: Columns, factors: list[Columns], term: Term) -> Columns:
    """A product with a function of time is a time-varying coefficient, and its unit says so."""
    if len(term) != 2 or not any(map(is_time_only, term)):
        return columns
    pairs = [(left, right) for right in range(len(factors[1].names)) for left in range(len(factors[0].names))]
    clock = int(is_time_only(term[1]))
    units = (
        f"{factors[1 - clock].units[pair[1 - clock]]}, times {factors[clock].names[pair[clock]]}" for pair in pairs
    )
    return replace(columns, units=tuple(units))
