"""Expressions to design columns. Constants such as means, knots and levels are learnt once and then reused."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats
from lagmark.errors import LagmarkError, UnfitError, did_you_mean, first_few
from lagmark.formula.bases import basis
from lagmark.formula.functions import COMPARISONS, ELEMENTWISE, PAIRWISE, PARAMETERS, operands
from lagmark.formula.parser import bind, literal, number_list
from lagmark.formula.scopes import Scope
from lagmark.formula.syntax import Call, Column, Keyword, Literal, Node, label, render

MAX_LEVELS = 1_000
MAX_COLUMNS = 10_000  # of one term
MAX_CELLS = 1_000_000_000  # of one design: 8 GB

Learnt = dict[str, Any]  # Plain lists by expression, so that it is stored as JSON.


@dataclass(frozen=True)
class Columns:
    """Design columns (k, rows), NaN where an input is missing. `units` says what a step of 1 in each means."""

    values: Floats
    names: tuple[str, ...]
    units: tuple[str, ...]


def evaluate(node: Node, scope: Scope, learnt: Learnt, every_level: bool = False) -> Columns:
    """The columns of one factor. Constants that `learnt` lacks are learnt from this scope and added to it."""
    name = label(node)
    if isinstance(node, Call) and node.function in ("ns", "bs", "poly"):
        x = numbers(operands(node)[0], scope, learnt)
        values = basis(node, x, lambda rule: _learn(node, x, scope, learnt, rule))
        names = tuple(f"{name}[{index + 1}]" for index in range(len(values)))
        return Columns(values, names, ("per 1 of this basis function",) * len(names))
    value = _value(node, scope, learnt)
    if f"levels {render(node)}" in learnt and isinstance(node, Column) and pd.isna(value).all():
        value = _as_categories(value)  # A column with no value at all has no type of its own.
    if isinstance(value, pd.Categorical):
        return _indicators(node, value, learnt, every_level)
    return Columns(np.broadcast_to(value, (1, scope.size)), (name,), (f"per 1 of {name}",))


def numbers(node: Node, scope: Scope, learnt: Learnt) -> Floats:
    """One numeric column (rows,)."""
    return np.broadcast_to(_number(node, scope, learnt), (scope.size,))


def categories(node: Node, scope: Scope, learnt: Learnt) -> pd.Categorical:
    """An expression as groups, labelled by text. In a column of groups, 99 or F.1 is a label like any other."""
    value = _typed(node, scope.lookup(node), scope) if isinstance(node, Column) else _value(node, scope, learnt)
    return value if isinstance(value, pd.Categorical) else _as_categories(np.broadcast_to(value, (scope.size,)))


def level_codes(node: Node, value: pd.Categorical, learnt: Learnt) -> tuple[list[str], Any]:
    """The learnt levels and each row's position among them, −1 where missing. An unseen level is refused."""
    present = [str(level) for level in value.remove_unused_categories().categories]
    levels = learnt.setdefault(f"levels {render(node)}", present)
    if unseen := sorted(set(present) - set(levels)):
        raise LagmarkError(f"{label(node)} has levels that the fit never saw: {first_few(unseen)}.")
    return levels, value.set_categories(levels).codes


def interact(factors: Iterable[Columns]) -> Columns:
    """Every product of one column from each factor; the first factor varies fastest."""
    product, *others = factors
    for other in others:
        require_room(
            len(product.names) * len(other.names), product.values.shape[1], f"The product with {other.names[0]}"
        )
        values = np.concatenate(other.values[:, None] * product.values)
        names = tuple(f"{left}:{right}" for right in other.names for left in product.names)
        product = Columns(values, names, ("per 1 of this product",) * len(names))
    return product


def require_room(columns: int, rows: int, what: str, most_columns: int = MAX_COLUMNS) -> None:
    """Refuse a design that is past the limits, before it is made."""
    mend = "Put categories with many levels in strata(), and scan() a wide panel first."
    if columns > most_columns:
        raise LagmarkError(f"{what} needs {columns:,} columns; the limit is {most_columns:,}. {mend}")
    if columns * rows > MAX_CELLS:
        raise LagmarkError(f"{what} needs {columns:,} × {rows:,} cells; the limit is {MAX_CELLS:,} cells. {mend}")


def _value(node: Node, scope: Scope, learnt: Learnt) -> Any:
    """Floats, one float, or a Categorical."""
    if isinstance(node, Literal):
        if isinstance(node.value, str):
            raise LagmarkError(f"{render(node)} is text, not a column. A column name goes in backticks.")
        return node.value
    if isinstance(node, Column | Keyword):
        column = scope.lookup(node)
        if isinstance(node, Column):
            scope.require_quantity(node.name)
        return _typed(node, column, scope)
    if node.function in COMPARISONS:
        return _compare(node, scope, learnt)
    if node.function in ("C", "factor", "cut"):
        return _grouped(node, scope, learnt)
    inputs = [_number(operand, scope, learnt) for operand in operands(node)]
    if node.function in ("scale", "center"):
        mean, sd = _learn(node, inputs[0], scope, learnt, lambda seen: [seen.mean(), seen.std(ddof=1)])
        return (inputs[0] - mean) / (sd if node.function == "scale" else 1.0)
    function = np.negative if node.function == "-" and len(inputs) == 1 else (ELEMENTWISE | PAIRWISE).get(node.function)
    if function is None:
        raise LagmarkError(f"{render(node)} makes several columns, so it cannot stand inside another function.")
    with np.errstate(all="ignore"):
        result = function(*inputs)
    if not np.isfinite(result).all():
        _refuse_rows(node, ~np.isfinite(result) & ~np.isnan(sum(inputs)), scope)
    return result


def _number(node: Node, scope: Scope, learnt: Learnt) -> Any:
    value = _value(node, scope, learnt)
    if isinstance(value, pd.Categorical):
        raise LagmarkError(f"{label(node)} holds categories ({first_few(value.categories)}) where numbers are needed.")
    return value


def _typed(node: Node, column: Any, scope: Scope) -> Any:
    if column.dtype.kind in "mM":
        raise LagmarkError(f"{label(node)} holds dates or durations. Convert it to numbers to use it in a formula.")
    if column.dtype.kind not in "biuf":
        if column.dtype != object or pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer"):
            return _as_categories(column)
        column = pd.Series(column).astype("Float64")
    values = (
        np.asarray(column, float) if isinstance(column.dtype, np.dtype) else column.to_numpy(float, na_value=np.nan)
    )
    _refuse_rows(node, np.isinf(values), scope)
    return values


def _refuse_rows(node: Node, invalid: Flags, scope: Scope) -> None:
    if np.any(invalid):
        rows = np.flatnonzero(np.broadcast_to(invalid, (scope.size,)))
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        raise UnfitError(
            f"{label(node)} is undefined or infinite for {first_few(map(scope.describe, rows[:5]))}{more}. "
            "Correct those values or use another transform, such as log(x + 1).",
            "invalid_values",
        )


def _level_name(level: object) -> str:
    return render(Literal(float(level))) if isinstance(level, float | np.floating) else str(level)


def _as_categories(column: Any) -> pd.Categorical:
    groups = pd.Categorical(column)
    return groups.rename_categories([_level_name(level) for level in groups.categories])


def _grouped(call: Call, scope: Scope, learnt: Learnt) -> pd.Categorical:
    bound = bind(call, PARAMETERS[call.function])
    if call.function != "cut":
        return categories(bound["x"], scope, learnt)
    breaks = number_list(bound.get("breaks", call), "The breaks of cut()")
    ends = ["-inf", *map(_level_name, breaks), "inf"]
    values = numbers(bound["x"], scope, learnt)
    # Pieces are (a, b], and a value that equals a break but for rounding belongs to the piece that the break ends.
    codes = np.searchsorted(np.add(breaks, 1e-12 * np.abs(breaks)), values)
    levels = [f"{low} to {high}" for low, high in pairwise(ends)]
    return pd.Categorical.from_codes(np.where(np.isnan(values), -1, codes), levels)


def _compare(call: Call, scope: Scope, learnt: Learnt) -> Floats:
    left, right = call.arguments
    if isinstance(right, Literal) and isinstance(right.value, str) and call.function in ("==", "!="):
        groups = categories(left, scope, learnt)
        if right.value not in learnt.setdefault(f"levels {render(call)}", list(groups.categories)):
            raise LagmarkError(
                f"{label(left)} is never {render(right)}. {did_you_mean(right.value, groups.categories)}"
            )
        truth = COMPARISONS[call.function](np.asarray(groups, object), right.value)
        return np.where(groups.codes < 0, np.nan, truth)
    a, b = _number(left, scope, learnt), _number(right, scope, learnt)
    return np.where(np.isnan(a + b), np.nan, COMPARISONS[call.function](a, b))


def _indicators(node: Node, value: pd.Categorical, learnt: Learnt, every_level: bool) -> Columns:
    levels, codes = level_codes(node, value, learnt)
    name = label(node)
    if len(levels) > MAX_LEVELS:
        raise LagmarkError(
            f"{name} has {len(levels):,} categories ({first_few(levels, 3)}); the limit is {MAX_LEVELS:,}. "
            "If it should be numeric, correct its text cells; otherwise use strata()."
        )
    if len(levels) < 2:
        raise UnfitError(f"{name} is constant, so its effect cannot be estimated. Leave it out.", "constant")
    require_room(len(levels), len(codes), name)
    reference = _reference_level(node, levels)
    kept = [index for index, level in enumerate(levels) if every_level or level != reference]
    values = np.where(codes < 0, np.nan, codes == np.array(kept)[:, None])
    units = tuple(f"for {levels[index]} against {reference}" for index in kept)
    return Columns(values, tuple(f"{name}[{levels[index]}]" for index in kept), units)


def _reference_level(node: Node, levels: list[str]) -> str:
    chosen = bind(node, PARAMETERS[node.function]).get("ref") if isinstance(node, Call) else None
    reference = levels[0] if chosen is None else _level_name(literal(chosen, "ref="))
    if reference not in levels:
        raise LagmarkError(f"{label(node)}: '{reference}' is not a level. {did_you_mean(reference, levels)}")
    return reference


def _learn(call: Call, values: Floats, scope: Scope, learnt: Learnt, rule: Callable[[Floats], Any]) -> list[float]:
    key = render(call)
    if key not in learnt:
        seen = scope.typical(np.broadcast_to(values, (scope.size,)))
        if len(seen) < 2 or seen.min() == seen.max():
            raise UnfitError(f"{key} cannot be set up: its input is constant or missing.", "constant")
        learnt[key] = [float(constant) for constant in rule(seen)]
    return list(learnt[key])
