"""The right-hand side of a formula as a list of terms, each a product of factors, as in R."""

from collections.abc import Collection, Hashable, Sequence

from lagmark.errors import LagmarkError, did_you_mean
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
