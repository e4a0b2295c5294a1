"""The right-hand side of a formula as a list of terms, each a product of factors, as in R."""

import math
from collections.abc import Collection, Hashable, Sequence
from itertools import chain, combinations

from lagmark.errors import LagmarkError, did_you_mean
from lagmark.formula.parser import whole_number
from lagmark.formula.syntax import Call, Literal, Node, label, render

MAX_TERMS = 5_000

Product = tuple[Node, ...]
_INTERCEPT_MARKS: dict[Node, bool] = {Literal(1.0): True, Literal(0.0): False, Literal(-1.0): False}


def expand(node: Node, columns: Collection[str]) -> tuple[list[Product], bool]:
    """The distinct terms in the order written, and whether there is an intercept. `columns` serve the messages."""
    products = _products(node, columns)
    marks = [_INTERCEPT_MARKS[product[0]] for product in products if _is_intercept_mark(product)]
    distinct: dict[frozenset[Node], Product] = {}
    for product in products:
        if not _is_intercept_mark(product):
            distinct.setdefault(frozenset(product), product)
    return list(distinct.values()), all(marks)


def keeps_every_level(factor: Hashable, term: Sequence[Hashable], model: Collection[frozenset[Hashable]]) -> bool:
    """A category drops its reference level only if the model holds the term without it (the empty term: 1)."""
    return frozenset(term) - {factor} not in model


def _is_intercept_mark(product: Product) -> bool:
    return len(product) == 1 and product[0] in _INTERCEPT_MARKS


def _products(node: Node, columns: Collection[str]) -> list[Product]:
    if isinstance(node, Call) and node.function == "^" and (crossed := _crossing(node, columns)):
        return crossed
    if not isinstance(node, Call) or node.function not in ("+", "-", "*", ":"):
        return [(node,)]
    if node.function == "-":
        return _subtraction(node, columns)
    if node.function == "*" and any(isinstance(side, Literal) for side in node.arguments):
        return [(node,)]
    left, right = (_products(side, columns) for side in node.arguments)
    if (len(left) + len(right) if node.function == "+" else len(left) * len(right)) > MAX_TERMS:
        raise LagmarkError(f"The formula expands to more than {MAX_TERMS:,} terms.")
    if node.function == "+":
        return left + right
    crossed = [tuple(dict.fromkeys(a + b)) for a in left for b in right]
    return crossed if node.function == ":" else left + right + crossed


def _crossing(node: Call, columns: Collection[str]) -> list[Product]:
    """(a + b + c)^2 is every product of up to two of the terms. Any other power is arithmetic, and gives none."""
    base, power = node.arguments
    if not (isinstance(base, Call) and base.function == "+"):
        return []
    parts = _products(base, columns)
    if any(isinstance(factor, Literal) for part in parts for factor in part):
        return []
    orders = range(1, whole_number(power, f"The order of {render(node)} (for arithmetic, use I())", 1, 10) + 1)
    if sum(math.comb(len(parts), order) for order in orders) > MAX_TERMS:
        raise LagmarkError(f"The formula expands to more than {MAX_TERMS:,} terms.")
    return [tuple(dict.fromkeys(chain(*some))) for order in orders for some in combinations(parts, order)]


def _subtraction(node: Call, columns: Collection[str]) -> list[Product]:
    """Only `- 1` is a formula's subtraction. Anything else is arithmetic without I(), or a name such as IL-6."""
    if len(node.arguments) == 2:
        left, right = node.arguments
        last = _products(left, columns)[-1][-1]
        joined = f"{label(last)}-{label(right)}"
        if joined in columns:
            raise LagmarkError(f"Write the column '{joined}' in backticks: `{joined}`.")
        if right == Literal(1.0):
            return [*_products(left, columns), (Literal(0.0),)]
        raise LagmarkError(
            f"'{joined}' is not a term. For arithmetic write I({render(last)} - {render(right)}); "
            f"a column name with a hyphen goes in backticks. {did_you_mean(joined, columns)}"
        )
    raise LagmarkError(f"'{render(node)}' is not a term. For arithmetic write I({render(node)}).")
