"""The closed list of functions that a formula may use, and the check that it uses nothing else."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from lagmark.errors import LagmarkError, did_you_mean
from lagmark.formula.parser import bind
from lagmark.formula.syntax import ID, Call, Node, label, render

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "I": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "asinh": np.arcsinh,
}
PAIRWISE: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "pmin": np.minimum,
    "pmax": np.maximum,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*ELEMENTWISE, "scale", "center"), ("x",)),
    **dict.fromkeys((*PAIRWISE, *COMPARISONS), ("x", "y")),
    **dict.fromkeys(("C", "factor"), ("x", "ref")),
    "cut": ("x", "breaks"),
    "ns": ("x", "df", "knots", "bounds"),
    "bs": ("x", "df", "knots", "bounds", "degree"),
    "poly": ("x", "degree", "raw"),
}
# What R's survival package has in its formulas, and what stands for it here.
_IN_PLACE_OF = {
    "cluster": "Give cluster= as an option instead.",
    "frailty": "There are no frailties; for robust errors give cluster=.",
    "tt": "Write a product with a function of time, as in x + x:log(time).",
    **dict.fromkeys(("pspline", "rcs", "nsk", "cr"), "For a spline use ns(x, df=3)."),
}


def operands(call: Call) -> list[Node]:
    """The arguments that hold data; the rest are settings."""
    return [value for name, value in bind(call, PARAMETERS[call.function]).items() if name in ("x", "y")]


def check_expression(node: Node, columns: Collection[str], outer: Collection[str] = ()) -> None:
    """Refuse anything but columns, arithmetic and listed functions. `outer` are functions that only start a term."""
    if node == ID:
        raise LagmarkError("`id` belongs in random effects, as in (time | id). For a column called id, use backticks.")
    if not isinstance(node, Call):
        return
    if node.function in outer:
        raise LagmarkError(
            f"{node.function}() cannot stand inside another function or arithmetic. "
            "Put the transform inside it, as in value(log(bili), lag=1), and join terms with + or :."
        )
    if node.function not in PARAMETERS:
        if not node.function[0].isalpha() and node.function[0] != "_":
            raise LagmarkError(f"'{render(node)}' is not allowed here: '{node.function}' is not arithmetic.")
        known = [name for name in (*outer, *PARAMETERS) if name[0].isalpha()]
        mend = _IN_PLACE_OF.get(node.function) or did_you_mean(node.function, known)
        raise LagmarkError(f"'{node.function}' is not a formula function. {mend}")
    inputs = operands(node)
    if node.function == "-" and (joined := "-".join(map(label, inputs))) in columns and len(inputs) == 2:
        if not all(label(side) in columns for side in inputs):
            raise LagmarkError(f"Write the column '{joined}' in backticks: `{joined}`.")
    elif node.function != "-" and len(inputs) < PARAMETERS[node.function].count("y") + 1:
        raise LagmarkError(f"{node.function}() needs two arguments.")
    for operand in inputs:
        check_expression(operand, columns, outer)
