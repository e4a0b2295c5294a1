"""Numbers as a paper prints them."""

import math
from typing import Any

import pandas as pd

ABSENT = "-"


def number(value: float, digits: int = 4) -> str:
    """So many significant digits, in plain notation unless that would be long."""
    if math.isnan(value):
        return ABSENT
    if value == 0 or math.isinf(value):
        return f"{value + 0:g}"
    magnitude = math.floor(math.log10(abs(value)))
    if not -5 < magnitude < 7:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - magnitude, 0)}f}"


def p_value(value: float) -> str:
    if value < 1e-300:
        return "<1e-300"
    return f"{value:.1e}" if value < 0.001 else number(value, 2)


def p_clause(value: float) -> str:
    """ "p = 0.03", for use in a sentence."""
    text = p_value(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def ratio(estimate: float, low: float, high: float) -> tuple[str, str]:
    """A hazard ratio and its interval, with digits enough to tell a ratio near 1 from its limits."""
    width = (high - low) / estimate if 0 < estimate < math.inf else math.nan
    digits = min(max(3, 2 - math.floor(math.log10(width))), 10) if 0 < width < math.inf else 3
    return number(estimate, digits), f"{number(low, digits)} to {number(high, digits)}"


def counted(count: float, plural: str) -> str:
    """ "1 subject", "1,945 samples"."""
    amount = f"{int(count):,}" if float(count).is_integer() else number(count)
    return f"{amount} {plural.removesuffix('s') if count == 1 else plural}"


def cell(value: Any, column: str = "") -> str:
    """One cell of a result table. The column's name tells a p-value from other numbers."""
    if value is None or value is pd.NA:
        return ABSENT
    if not isinstance(value, float):
        return str(value)
    if column in ("p_value", "q_value", "p", "q"):
        return p_value(value)
    if column in ("loglik", "aic", "bic") and math.isfinite(value):
        return f"{value:.2f}"
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else number(value)
