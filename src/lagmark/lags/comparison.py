"""Several fits to the same data, side by side."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from lagmark.errors import LagmarkError
from lagmark.formula.links import LINK_PARAMETERS
from lagmark.formula.parser import bind, parse
from lagmark.formula.syntax import Call, Column, Literal, Node, rewrite
from lagmark.formula.terms import expand
from lagmark.numerics.distributions import chi_square_p
from lagmark.records.result import Result

_DEFAULTS = {("lag", Literal(0.0)), ("early", Literal("carry")), ("early", Column("carry"))}


def comparison(results: Sequence[Result]) -> pd.DataFrame:
    if len(results) < 2:
        raise LagmarkError("Give at least two fits to compare.")
    for number, result in enumerate(results, start=1):
        _require_comparable(results[0], result, number)
    names = ("formula", "n_parameters", "loglik", "aic", "bic")
    table = pd.DataFrame([{name: getattr(result, name) for name in names} for result in results])
    table["delta_aic"], table["delta_bic"] = (table[name] - table[name].min() for name in ("aic", "bic"))
    tests = pd.DataFrame([_test(results, place) for place in range(len(results))])
    tests["against"], tests["df"] = tests["against"].astype("Int64"), tests["df"].astype("Int64")
    return table.join(tests).set_axis(pd.RangeIndex(1, len(results) + 1, name="fit"))


def _require_comparable(first: Result, other: Result, number: int) -> None:
    if not other.converged:
        raise LagmarkError(f"Fit {number} has not converged, so its likelihood is not a maximum.")
    if other.penalised:
        raise LagmarkError(f"Fit {number} is penalised, so AIC, BIC and likelihood-ratio tests do not apply to it.")
    if other.estimator != first.estimator:
        raise LagmarkError(
            "A Cox model's partial likelihood and a joint model's full one do not compare. "
            "Compare their predictions with accuracy()."
        )
    if other.data_key != first.data_key:
        same = "strata, weights and ties" if first.estimator == "cox" else "marker values, in the same units"
        sizes = [f"{each.n_subjects:,} subjects and {each.n_events:,} events" for each in (first, other)]
        raise LagmarkError(
            f"The likelihoods of fits 1 and {number} do not compare: they need the same subjects, follow-up, {same} "
            f"(fit 1 has {sizes[0]}; fit {number} has {sizes[1]}). To compare lags on common data, use lag_profile()."
        )


def _test(results: Sequence[Result], place: int) -> dict[str, object]:
    """A fit against the largest of the others that it contains."""
    larger = results[place]
    untested: dict[str, object] = dict.fromkeys(("against", "chisq", "df", "p_value"), np.nan)
    inside = [index for index, smaller in enumerate(results) if _is_nested(smaller, larger)]
    if not inside:
        return untested | {"note": ""}
    index = max(inside, key=lambda index: (results[index].n_parameters, -abs(index - place)))
    smaller = results[index]
    if any(each.robust for each in (smaller, larger)):
        return untested | {"note": "no likelihood-ratio test, since the errors are robust"}
    chisq, df = max(0.0, 2 * (larger.loglik - smaller.loglik)), larger.n_parameters - smaller.n_parameters
    variances = [
        {each.name for each in result.parameters if each.name.startswith("SD of")} for result in (smaller, larger)
    ]
    both = len(smaller.effects) < len(larger.effects) and len(smaller.parameters) < len(larger.parameters)
    remarks = {
        "conservative, since a variance is tested at 0": variances[0] != variances[1],
        "tests terms of the markers' models and of the hazard together": both,
    }
    note = "; ".join(remark for remark, holds in remarks.items() if holds)
    return {"against": index + 1, "chisq": chisq, "df": df, "p_value": float(chi_square_p(chisq, df)), "note": note}


def _is_nested(smaller: Result, larger: Result) -> bool:
    """By the terms as written, so a line within a spline is not recognised."""
    same_frame = all(
        smaller.conventions.get(key) == larger.conventions.get(key) for key in ("Baseline hazard", "Intervals")
    )
    (small_terms, small_offsets), (large_terms, large_offsets) = _terms(smaller), _terms(larger)
    parameters = [{(each.group, each.name) for each in result.parameters} for result in (smaller, larger)]
    return (
        smaller.n_parameters < larger.n_parameters
        and same_frame
        and small_offsets == large_offsets
        and small_terms <= large_terms
        and parameters[0] <= parameters[1]
        and bool(larger.positions("nuisance")) >= bool(smaller.positions("nuisance"))
    )


def _terms(result: Result) -> tuple[set[Hashable], set[Hashable]]:
    """The hazard's terms, and apart from them its strata and offsets."""
    node = parse(result.formula)
    right = node.arguments[1] if isinstance(node, Call) and node.function == "~" else node
    products = expand(rewrite(right, _plainest), ())[0]
    fixed = [each for each in products if isinstance(each[0], Call) and each[0].function in ("strata", "offset")]
    return {frozenset(each) for each in products if each not in fixed}, set(fixed)


def _plainest(node: Node) -> Node:
    """One spelling for each link: `bili` is value(bili), which is value(bili, lag=0)."""
    if not (isinstance(node, Call) and node.function in LINK_PARAMETERS):
        return node
    bound = bind(node, LINK_PARAMETERS[node.function])
    options = tuple(
        (name, bound[name]) for name in sorted(bound) if name != "m" and (name, bound[name]) not in _DEFAULTS
    )
    return Call(node.function, (bound["m"],), options) if options or node.function != "value" else bound["m"]
